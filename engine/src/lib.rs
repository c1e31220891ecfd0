//! A pipeline's spec to ordered batches.
//!
//! Internal to infeed, with no stable API: depend on the `infeed` crate.

mod batch;
mod error;

pub use batch::{Batch, FieldShape};
pub use error::{Error, ErrorKind, Result};
