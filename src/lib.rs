//! The input pipeline that keeps accelerators busy.

pub use infeed_engine::{Batch, Error, ErrorKind, FieldShape, Result};
pub use infeed_tensor::{DType, Element, Tensor};
