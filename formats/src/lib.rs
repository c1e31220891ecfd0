//! Storage to records and back.
//!
//! Internal to infeed, with no stable API: depend on the `infeed` crate.
