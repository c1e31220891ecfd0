//! `state.safetensors`.

use infeed_engine::Result;
use infeed_tensor::{Array, DType};
use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensors};

use crate::failure;

const DTYPES: [(DType, Dtype); 13] = [
    (DType::Bool, Dtype::BOOL),
    (DType::UInt8, Dtype::U8),
    (DType::UInt16, Dtype::U16),
    (DType::UInt32, Dtype::U32),
    (DType::UInt64, Dtype::U64),
    (DType::Int8, Dtype::I8),
    (DType::Int16, Dtype::I16),
    (DType::Int32, Dtype::I32),
    (DType::Int64, Dtype::I64),
    (DType::Float16, Dtype::F16),
    (DType::BFloat16, Dtype::BF16),
    (DType::Float32, Dtype::F32),
    (DType::Float64, Dtype::F64),
];

/// The tensors called `names`, in that order.
pub(super) fn decode(bytes: &[u8], names: &[String]) -> Result<Vec<(String, Array)>> {
    let file = SafeTensors::deserialize(bytes)
        .map_err(|error| failure(format!("it is not a whole safetensors file ({error})")))?;
    let read = |name: &String| {
        let view = file.tensor(name).map_err(|_| {
            let mut present = file.names();
            present.sort_unstable();
            failure(format!(
                "it has no tensor {name:?}, which the manifest names; it has {present:?}"
            ))
        })?;
        let dtype = DTYPES.iter().find(|(_, stored)| *stored == view.dtype());
        dtype
            .and_then(|&(dtype, _)| Array::from_bytes(dtype, view.shape(), view.data()))
            .map(|tensor| (name.clone(), tensor))
            .ok_or_else(|| failure(format!("cannot hold {name:?}, of type {:?}", view.dtype())))
    };
    names.iter().map(read).collect()
}

pub(super) fn encode(state: &[(String, Array)]) -> Result<Vec<u8>> {
    let mut views = Vec::new();
    for (name, tensor) in state {
        let dtype = DTYPES.iter().find(|(dtype, _)| *dtype == tensor.dtype());
        let &(_, dtype) = dtype.ok_or_else(|| failure(format!("cannot save {tensor:?}")))?;
        let view = TensorView::new(dtype, tensor.shape().to_vec(), tensor.as_bytes());
        views.push((name, view.map_err(failure)?));
    }
    safetensors::serialize(views, None).map_err(failure)
}
