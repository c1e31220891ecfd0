//! What a loader delivers.

use infeed_tensor::{DType, Tensor};

/// The name, element type and shape of one tensor of a batch. The first axis counts samples.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FieldShape {
    name: String,
    dtype: DType,
    shape: Vec<usize>,
}

impl FieldShape {
    /// Describes a tensor.
    pub fn new(name: impl Into<String>, dtype: DType, shape: impl Into<Vec<usize>>) -> Self {
        Self { name: name.into(), dtype, shape: shape.into() }
    }

    /// The field's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The element type.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// The size of each axis.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }
}

/// One host's share of one step's samples. Clones share the memory.
#[derive(Clone, Debug)]
pub struct Batch {
    tensors: Vec<(String, Tensor)>,
    valid: Vec<bool>,
}

impl Batch {
    /// A batch made by hand, to feed a step from another source. Every slot is valid.
    pub fn from_tensors(tensors: impl IntoIterator<Item = (impl Into<String>, Tensor)>) -> Self {
        let tensors: Vec<(String, Tensor)> =
            tensors.into_iter().map(|(name, tensor)| (name.into(), tensor)).collect();
        let slots = tensors.first().and_then(|(_, tensor)| tensor.shape().first().copied());
        Self { tensors, valid: vec![true; slots.unwrap_or(0)] }
    }

    /// The tensor of a field.
    pub fn tensor(&self, field: &str) -> Option<&Tensor> {
        self.tensors().find_map(|(name, tensor)| (name == field).then_some(tensor))
    }

    /// Every tensor with its field's name, in the pipeline's order.
    pub fn tensors(&self) -> impl Iterator<Item = (&str, &Tensor)> {
        self.tensors.iter().map(|(name, tensor)| (name.as_str(), tensor))
    }

    /// For each slot, whether it holds a sample rather than padding.
    pub fn valid(&self) -> &[bool] {
        &self.valid
    }
}
