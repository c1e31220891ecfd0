//! Batches to a compiled step, through PJRT.
//!
//! Internal to infeed, with no stable API: depend on the `infeed` crate.
