//! Element types, shapes and pooled buffers.
//!
//! Internal to infeed, with no stable API: depend on the `infeed` crate.

mod allocator;
mod array;
mod buffer;
mod dtype;
mod pixels;
mod pool;

pub use allocator::{Allocator, return_freed_memory, trim_heap};
pub use array::Array;
pub use buffer::{ALIGNMENT, Buffer};
pub use dtype::{DType, Element};
pub use pixels::{Pixels, Rect, Size};
pub use pool::BufferPool;
