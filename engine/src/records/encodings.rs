//! Refusing fields that would misread what TensorFlow Datasets stores in a way of its own.

use infeed_formats::{Encoding, Schema};
use infeed_tensor::DType;

use super::{Names, Records};
use crate::spec::FieldKind;
use crate::{Error, Result};

impl Records {
    /// Each of the leaves that declares any, with its shards' names for features.
    pub(crate) fn encodings(&self) -> Vec<(Schema, &Names)> {
        let declared = self.leaves.iter().filter_map(|shards| {
            Some((
                Schema::declared(&self.shards.shards()[shards.clone()])?,
                Names::of(&self.names, shards.start),
            ))
        });
        declared.filter(|(schema, _)| !schema.encodings.is_empty()).collect()
    }
}

pub(crate) fn check(field: &FieldKind, schema: &Schema, names: &Names) -> Result<()> {
    let features = match field {
        FieldKind::Image(image) => &image.feature[..],
        FieldKind::RawImage(image) => &image.feature,
        FieldKind::Int(int) => &int.0.feature,
        FieldKind::Float(float) => &float.0.feature,
        FieldKind::Mask(mask) => std::slice::from_ref(&mask.feature),
        FieldKind::Tensor(tensor) => std::slice::from_ref(&tensor.feature),
        _ => &[],
    };
    for feature in features.iter().map(|feature| names.stored_name(feature)) {
        let cause = match (schema.encodings.get(feature), field) {
            (None, _) => continue,
            (Some(Encoding::FloatImage), FieldKind::Image(it))
                if it.ops.is_empty() && it.shape.is_some_and(|it| it[2] == 4) && it.dtype.is_none_or(|it| it == DType::UInt8) =>
            {
                continue;
            }
            (Some(Encoding::Bytes(dtype)), FieldKind::RawImage(it)) if it.stored_dtype.unwrap_or(DType::UInt8).name() == dtype => continue,
            (Some(Encoding::Bytes(dtype)), FieldKind::Mask(it)) if it.raw && dtype == "uint8" => continue,
            (Some(Encoding::Uint64), FieldKind::Int(_)) => continue,
            (Some(Encoding::FloatImage), _) => "a float32 image, as the four bytes of a PNG's pixels; read it as \
                Image(shape=(height, width, 4)) with no ops, and view that as float32".into(),
            (Some(Encoding::Bytes(dtype)), _) => format!(
                "{dtype} values with the encoding \"bytes\"; read it as RawImage(stored_dtype={dtype:?}), or as Bytes"
            ),
            (Some(Encoding::Zlib(dtype)), _) => format!(
                "{dtype} values with the encoding \"zlib\"; read it as Bytes, and decompress it in map_samples"
            ),
            (Some(Encoding::Uint64), _) => "uint64 values as the int64 of the same bits; read it as Int, and view that as uint64".into(),
        };
        return Err(Error::spec(format!(
            "features.json says that feature {feature:?} holds {cause}"
        )));
    }
    Ok(())
}
