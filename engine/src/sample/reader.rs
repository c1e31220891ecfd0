//! Every kind of field behind one face.

use std::slice;

use infeed_augment::Key;
use infeed_tensor::DType;

use super::boxes::BoxReader;
use super::coefficients::CoefficientReader;
use super::image::ImageReader;
use super::mask::MaskReader;
use super::numbers::NumberReader;
use super::pixels::PixelField;
use super::raw_image::RawImageReader;
use super::serialized::TensorReader;
use super::source::Decoding;
use super::strings::StringReader;
use super::{Output, Sample, Workspace};
use crate::records::Features;
use crate::spec::{FieldKind, Limits, ensure};
use crate::stats::Stage;
use crate::{Dataset, Error, Result};

pub(super) const PARTNER_NEEDS_NUMBERS: &str =
    "it must follow a field that is an Int, Float, Tensor or RecordIndex";

pub(super) enum Reader {
    Image(ImageReader),
    RawImage(RawImageReader),
    Mask(MaskReader),
    Boxes(BoxReader),
    Numbers(NumberReader),
    Tensor(TensorReader),
    Strings(StringReader),
    Coefficients(CoefficientReader),
    JpegTables {
        channels: usize,
    },
    /// Filled once the slot's record is settled, with its index in this dataset or the pipeline's.
    RecordIndex(Option<Box<Dataset>>),
    /// Filled by the mix, as is the next.
    MixPartner {
        follows: String,
        dtype: DType,
        shape: Vec<usize>,
    },
    MixWeight,
}

impl Reader {
    /// Validates a field, given the reader of the one that it follows.
    ///
    /// Also returns the shape of a sample, and its type unless it holds strings.
    pub(super) fn new(
        field: &FieldKind,
        leader: Option<&Self>,
        limits: &Limits,
    ) -> Result<(Self, Option<DType>, Vec<usize>)> {
        let image_size = || {
            let pixels = leader
                .and_then(Self::pixels)
                .ok_or_else(|| Error::spec("it must follow an Image or a RawImage"));
            pixels.map(PixelField::output_size)
        };
        let box_count = || {
            ensure(
                leader.is_none_or(|leader| matches!(leader, Self::Boxes(_))),
                "it can follow only Boxes",
            )?;
            Ok(if let Some(Self::Boxes(boxes)) = leader { Some(boxes.count()) } else { None })
        };
        let reader = match field {
            FieldKind::Image(image) => {
                Self::Image(ImageReader::new(image, limits.max_image_pixels)?)
            }
            FieldKind::RawImage(image) => Self::RawImage(RawImageReader::new(image)?),
            FieldKind::Mask(mask) => Self::Mask(MaskReader::new(mask, limits.max_image_pixels)?),
            FieldKind::Boxes(boxes) => Self::Boxes(image_size().and(BoxReader::new(boxes))?),
            FieldKind::Int(int) => Self::Numbers(NumberReader::ints(&int.0, box_count()?)?),
            FieldKind::Float(float) => Self::Numbers(NumberReader::floats(&float.0, box_count()?)?),
            FieldKind::Tensor(tensor) => Self::Tensor(TensorReader::new(tensor)?),
            FieldKind::JpegCoefficients(spec) => {
                Self::Coefficients(CoefficientReader::new(spec, limits.max_image_pixels)?)
            }
            FieldKind::JpegTables(_) => match leader {
                Some(Self::Coefficients(leader)) => Self::JpegTables { channels: leader.channels },
                _ => return Err(Error::spec("it must follow JpegCoefficients")),
            },
            FieldKind::Bytes(bytes) => Self::Strings(StringReader::new(bytes, box_count()?)),
            FieldKind::RecordIndex(index) => {
                index.of.as_deref().map_or(Ok(()), Dataset::check)?;
                Self::RecordIndex(index.of.clone())
            }
            FieldKind::MixPartner(partner) => {
                let (dtype, shape) = match leader {
                    Some(Self::Numbers(numbers)) => (numbers.dtype(), numbers.shape()),
                    Some(Self::Tensor(tensor)) => (tensor.spec.dtype, tensor.spec.shape.clone()),
                    Some(Self::RecordIndex(_)) => (DType::Int64, Vec::new()),
                    _ => return Err(Error::spec(PARTNER_NEEDS_NUMBERS)),
                };
                Self::MixPartner { follows: partner.follows.clone(), dtype, shape }
            }
            FieldKind::MixWeight(_) => Self::MixWeight,
        };
        let (dtype, shape) = match &reader {
            Self::Image(ImageReader { field, .. })
            | Self::RawImage(RawImageReader { field, .. }) => {
                (Some(field.chain.dtype()), field.chain.shape().into())
            }
            Self::Mask(mask) => (Some(mask.dtype), mask.shape(image_size()?)),
            Self::Boxes(boxes) => (Some(DType::Float32), vec![boxes.count(), 4]),
            Self::Numbers(numbers) => (Some(numbers.dtype()), numbers.shape()),
            Self::Tensor(tensor) => (Some(tensor.spec.dtype), tensor.spec.shape.clone()),
            Self::Coefficients(reader) => (Some(DType::Int16), reader.shape()),
            Self::JpegTables { channels } => (Some(DType::UInt16), vec![*channels, 8, 8]),
            Self::Strings(strings) => (None, strings.shape().into()),
            Self::RecordIndex(_) => (Some(DType::Int64), Vec::new()),
            Self::MixPartner { dtype, shape, .. } => (Some(*dtype), shape.clone()),
            Self::MixWeight => (Some(DType::Float32), Vec::new()),
        };
        Ok((reader, dtype, shape))
    }

    pub(super) fn pixels(&self) -> Option<&PixelField> {
        match self {
            Self::Image(ImageReader { field, .. })
            | Self::RawImage(RawImageReader { field, .. }) => Some(field),
            _ => None,
        }
    }

    /// The features whose JPEGs are decoded through seek points.
    pub(super) fn seekable_features(&self) -> &[String] {
        match self {
            Self::Image(image) => &image.field.features,
            Self::Coefficients(reader) => slice::from_ref(&reader.feature),
            _ => &[],
        }
    }

    /// The images or the mask that it decodes.
    pub(super) fn decodings(&self) -> &[Decoding] {
        match self {
            Self::Image(image) => &image.decodings,
            Self::Mask(mask) => mask.decoding.as_slice(),
            _ => &[],
        }
    }

    /// The features that it still needs when the sample cache has decoded all that it can.
    pub(super) fn features_read_as_stored(&self) -> &[String] {
        match self {
            Self::Image(image) if image.decodings[0].may_reduce => &image.field.features,
            Self::RawImage(image) => &image.field.features,
            Self::Mask(mask) if mask.decoding.is_none() => slice::from_ref(&mask.feature),
            Self::Coefficients(reader) => slice::from_ref(&reader.feature),
            Self::Boxes(boxes) => &boxes.spec.feature,
            Self::Numbers(numbers) => &numbers.spec.feature,
            Self::Tensor(tensor) => slice::from_ref(&tensor.spec.feature),
            Self::Strings(strings) => slice::from_ref(&strings.spec.feature),
            Self::Image(_)
            | Self::Mask(_)
            | Self::JpegTables { .. }
            | Self::RecordIndex(_)
            | Self::MixPartner { .. }
            | Self::MixWeight => &[],
        }
    }

    pub(super) fn least_scratch(&self) -> usize {
        match self {
            Self::Image(image) => image.least_scratch(),
            Self::RawImage(image) => image.least_scratch(),
            Self::Coefficients(reader) => reader.least_scratch(),
            _ => 0,
        }
    }

    /// Checks that a record has the field's features, of the right kind, without decoding any.
    pub(super) fn check_features(&self, features: &Features) -> Result<()> {
        match self {
            Self::Image(ImageReader { field, .. })
            | Self::RawImage(RawImageReader { field, .. }) => field.check_features(features),
            Self::Mask(mask) => features.only_bytes(&mask.feature).map(drop),
            Self::Coefficients(reader) => features.only_bytes(&reader.feature).map(drop),
            Self::JpegTables { .. }
            | Self::RecordIndex(_)
            | Self::MixPartner { .. }
            | Self::MixWeight => Ok(()),
            Self::Boxes(boxes) => boxes.check_features(features),
            Self::Numbers(numbers) => numbers.check_features(features),
            Self::Tensor(tensor) => features.only_bytes(&tensor.spec.feature).map(drop),
            Self::Strings(strings) => strings.feature(features).map(drop),
        }
    }

    /// Fills the field's part of a slot, which is output number `index` of its kind.
    pub(super) fn read(
        &self,
        sample: &Sample,
        key: Key,
        workspace: &mut Workspace,
        out: &mut impl Output,
        index: usize,
    ) -> Result<()> {
        let features = &sample.features;
        if matches!(
            self,
            Self::Image(_) | Self::RawImage(_) | Self::Mask(_) | Self::Coefficients(_)
        ) {
            workspace.stopwatch.lap(Stage::Parse);
        }
        match self {
            Self::Image(image) => workspace
                .with_room(|workspace| image.read(sample, key, workspace, out.tensor(index))),
            Self::RawImage(image) => workspace
                .with_room(|workspace| image.read(sample, key, workspace, out.tensor(index))),
            Self::Mask(mask) => {
                workspace.with_room(|workspace| mask.read(sample, workspace, out.tensor(index)))
            }
            Self::Coefficients(reader) => {
                workspace.with_room(|workspace| reader.read(sample, workspace, out.tensor(index)))
            }
            Self::JpegTables { .. } => {
                out.tensor(index).copy_from_slice(&workspace.buffers.jpeg_tables);
                Ok(())
            }
            Self::Boxes(boxes) => boxes.read(features, &mut workspace.buffers, out.tensor(index)),
            Self::Numbers(numbers) => {
                numbers.read(features, &workspace.buffers.boxes_kept, out.tensor(index))
            }
            Self::RecordIndex(_) | Self::MixPartner { .. } | Self::MixWeight => Ok(()),
            Self::Tensor(tensor) => tensor.read(features, out.tensor(index)),
            Self::Strings(strings) => {
                strings.read(features, &workspace.buffers.boxes_kept, out.strings(index))
            }
        }
    }
}
