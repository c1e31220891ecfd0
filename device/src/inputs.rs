//! Matching a batch's fields to a step's inputs. Plugins check little more than sizes in bytes.

use infeed_engine::{Batch, Error, FieldShape, Result};
use infeed_tensor::{Array, DType};

use crate::hlo::list;
use crate::{at, failure};

/// The input that receives [`Batch::valid`], unless a field has this name.
pub(crate) const VALID: &str = "valid";

/// Fields as an error message lists them.
pub(crate) fn describe(fields: &[FieldShape]) -> String {
    let one =
        |field: &FieldShape| format!("{:?} {}{:?}", field.name(), field.dtype(), field.shape());
    if fields.is_empty() { "no fields".into() } else { list(fields.iter().map(one)) }
}

/// Checks that batches with these `fields` can supply every one of a step's `inputs`.
pub(crate) fn check(inputs: &[FieldShape], fields: &[FieldShape]) -> Result<()> {
    let samples = fields.first().and_then(|field| field.shape().first()).copied();
    let valid = FieldShape::new(VALID, DType::Bool, [samples.unwrap_or(0)]);
    for input in inputs {
        let name = input.name();
        let Some(field) = fields.iter().chain([&valid]).find(|field| field.name() == name) else {
            return Err(failure(format!(
                "it takes a field {name:?}, but the batch has {}; add or rename a field",
                describe(fields)
            )));
        };
        let narrows = (field.dtype(), input.dtype()) == (DType::Int64, DType::Int32);
        let way_out = if field.shape().get(1..) != input.shape().get(1..) {
            "the field's size or layout"
        } else if field.shape() != input.shape() {
            "the batch size"
        } else if field.dtype() != input.dtype() && !narrows {
            "the field's dtype"
        } else {
            continue;
        };
        return Err(failure(format!(
            "it takes {name:?} as {}{:?}, but the batch has {}{:?}; change {way_out}, or make the \
             step again for this pipeline",
            input.dtype(),
            input.shape(),
            field.dtype(),
            field.shape()
        )));
    }
    Ok(())
}

/// Names the step in front of an error from [`check`] or [`gather`].
pub(crate) fn misfit(origin: &str) -> impl FnOnce(Error) -> Error {
    move |error| at(format_args!("{origin} does not fit the batch"))(error)
}

/// Why a pipeline with aspect buckets cannot feed a step.
pub(crate) fn several_shapes() -> Error {
    Error::new(
        infeed_engine::ErrorKind::Spec,
        "a compiled step has one shape, but with aspect_buckets the batches have several; feed JAX \
         or PyTorch, which compile for each of the pipeline's possible_shapes, or keep one size",
    )
}

/// The tensor for each of a step's `inputs`.
pub(crate) fn gather(inputs: &[FieldShape], batch: &Batch) -> Result<Vec<Array>> {
    let shape_of = |(name, it): (&str, &Array)| FieldShape::new(name, it.dtype(), it.shape());
    check(inputs, &batch.arrays().map(shape_of).collect::<Vec<_>>())?;
    let tensor_for = |input: &FieldShape| match batch.array(input.name()) {
        Some(tensor) if tensor.dtype() == input.dtype() => Ok(tensor.clone()),
        Some(tensor) => narrow(input.name(), tensor),
        None => {
            let flags: Vec<u8> = batch.valid().iter().map(|&valid| valid.into()).collect();
            Array::from_bytes(DType::Bool, input.shape(), &flags).ok_or_else(no_memory)
        }
    };
    inputs.iter().map(tensor_for).collect()
}

/// Integer fields are `int64` by default, and JAX's steps take `int32`.
fn narrow(name: &str, tensor: &Array) -> Result<Array> {
    let fit = |&value: &i64| {
        i32::try_from(value).map_err(|_| {
            failure(format!(
                "it takes {name:?} as int32, which cannot hold the batch's {value}; make the step \
                 again with an int64 input"
            ))
        })
    };
    let values: Result<Vec<i32>> = tensor.as_slice().unwrap_or_default().iter().map(fit).collect();
    Array::from_slice(tensor.shape(), &values?).ok_or_else(no_memory)
}

fn no_memory() -> Error {
    failure("no host memory for an input")
}
