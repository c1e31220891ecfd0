//! Pixels to pixels.
//!
//! Internal to infeed, with no stable API: depend on the `infeed` crate.

mod random;

pub use random::{Key, Rng};
