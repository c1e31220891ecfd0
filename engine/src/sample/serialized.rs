//! `Tensor` fields: features that `tf.io.serialize_tensor` wrote.

use infeed_formats::{TensorProto, parse_tensor};

use super::cast::Number;
use super::rows::Rows;
use crate::records::Features;
use crate::spec::Tensor;
use crate::{Error, Result};

pub(super) struct TensorReader {
    pub(super) spec: Tensor,
    pad: Number,
}

impl TensorReader {
    pub(super) fn new(spec: &Tensor) -> Result<Self> {
        let pad = spec.pad.as_ref().map(|pad| Number::from_spec("pad", pad, Some(spec.dtype)));
        Ok(Self { spec: spec.clone(), pad: pad.transpose()?.unwrap_or(Number::Int(0)) })
    }

    pub(super) fn read(&self, features: &Features, out: &mut [u8]) -> Result<()> {
        let Tensor { feature: name, shape, dtype, truncate, .. } = &self.spec;
        let tensor = self.parse(features)?;
        let len = tensor.bytes.len() / tensor.dtype.size();
        let kept = Rows::Leading { shape, truncate: *truncate }.values_kept(name, len)?;
        let (filled, padding) = out.split_at_mut(kept * dtype.size());
        self.write(&tensor, filled)?;
        self.pad(padding)
    }

    /// Replaces `out` with all of a tensor of one axis, however long.
    pub(super) fn read_list(&self, features: &Features, out: &mut Vec<u8>) -> Result<()> {
        let tensor = self.parse(features)?;
        out.resize(tensor.shape[0] * self.spec.dtype.size(), 0);
        self.write(&tensor, out)
    }

    pub(super) fn pad(&self, cells: &mut [u8]) -> Result<()> {
        let dtype = self.spec.dtype;
        cells.chunks_exact_mut(dtype.size()).try_for_each(|cell| self.pad.write(dtype, cell))
    }

    /// The stored tensor, of which only the first axis may differ from the field's.
    pub(super) fn parse<'a>(&self, features: &Features<'a>) -> Result<TensorProto<'a>> {
        let Tensor { feature: name, shape, .. } = &self.spec;
        let in_feature = |cause: String| {
            Error::data(format!("feature {:?}: {cause}", features.stored_name(name)))
        };
        // A proto can ask for one value to be repeated any number of times.
        let proto = features.only_bytes(name)?;
        let max_bytes = size_of::<u64>() * proto.len().max(shape.iter().product());
        let tensor =
            parse_tensor(proto, max_bytes as u64).map_err(|error| in_feature(error.to_string()))?;
        if tensor.shape.len() != shape.len() || tensor.shape.get(1..) != shape.get(1..) {
            let cause = format!(
                "its shape is {:?}, and only the first axis may differ from {shape:?}",
                tensor.shape
            );
            return Err(in_feature(cause));
        }
        Ok(tensor)
    }

    /// Fills `out` with the leading values.
    fn write(&self, tensor: &TensorProto, out: &mut [u8]) -> Result<()> {
        if tensor.dtype != self.spec.dtype {
            return Number::cast_all(tensor, self.spec.dtype, out);
        }
        out.copy_from_slice(&tensor.bytes[..out.len()]);
        Ok(())
    }
}
