//! Element types, shapes and pooled buffers.
//!
//! Internal to infeed, with no stable API: depend on the `infeed` crate.

mod array;
mod buffer;
mod dtype;
mod pixels;
mod pool;
pub mod sync;

pub use array::Array;
pub use buffer::{ALIGNMENT, Buffer};
pub use dtype::{DType, Element};
pub use pixels::{Pixels, Rect, Size};
pub use pool::BufferPool;
