//! The protocol buffers that records hold.

pub(crate) mod builder;
mod example;
mod tensor;
mod varints;
pub(crate) mod wire;

pub use builder::ExampleBuilder;
pub use example::{Example, ExampleError, Feature, FeatureKind};
pub use tensor::{TensorError, TensorProto, parse_tensor};
