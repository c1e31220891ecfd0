//! Tools that work on whole datasets.
//!
//! Internal to infeed, with no stable API: depend on the `infeed` crate.

mod index;

pub use index::{IndexOptions, IndexReport, IndexedFeature, index};
