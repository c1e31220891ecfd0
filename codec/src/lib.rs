//! Encoded bytes to pixels.
//!
//! Internal to infeed, with no stable API: depend on the `infeed` crate.
