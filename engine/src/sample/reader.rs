//! Every kind of field behind one face.

use std::slice;

use infeed_augment::Key;
use infeed_tensor::{DType, Size};

use super::boxes::BoxReader;
use super::coefficients::CoefficientReader;
use super::image::ImageReader;
use super::keypoints::KeypointReader;
use super::mask::MaskReader;
use super::numbers::NumberReader;
use super::pixels::PixelField;
use super::raw_image::RawImageReader;
use super::serialized::TensorReader;
use super::source::Decoding;
use super::strings::StringReader;
use super::text::{self, TextReader};
use super::{Output, Sample, Turn, Workspace, geometry, patches};
use crate::records::Features;
use crate::spec::{FieldKind, Limits, ensure};
use crate::stats::Stage;
use crate::{Dataset, Error, Patches, Result};

pub(super) const PARTNER_NEEDS_NUMBERS: &str =
    "it must follow a field that is an Int, Float, Tensor or RecordIndex";

pub(super) enum Reader {
    Image(ImageReader),
    RawImage(RawImageReader),
    Mask(MaskReader),
    Boxes(BoxReader),
    Keypoints(KeypointReader),
    /// With the size at which its image comes out.
    Geometry(Size),
    Numbers(NumberReader),
    Tensor(TensorReader),
    Strings(StringReader),
    Text(TextReader),
    /// With the number of tokens, as is the next.
    TokenMask(usize),
    PatchCoordinates(usize),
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
        (limits, texts_before): (&Limits, usize),
    ) -> Result<(Self, Option<DType>, Vec<usize>)> {
        let boxes = if let Some(Self::Boxes(boxes)) = leader { Some(boxes) } else { None };
        let (rows, max_pixels) = (boxes.map(BoxReader::count), limits.max_image_pixels);
        let image = || Self::leading_image(leader);
        let image_size =
            || boxes.map_or_else(|| image().map(PixelField::output_size), |it| Ok(it.image));
        let single_image = |what: &str| {
            let is_single = image()?.chain.most_records() == 1;
            ensure(is_single, format_args!("its image is made of several records; {what}"))
        };
        let box_count = || {
            ensure(leader.is_none() || rows.is_some(), "it can follow only Boxes").map(|()| rows)
        };
        let patch_count = |refusal: &str| {
            leader.and_then(Self::patches).map(|it| it.count).ok_or_else(|| Error::spec(refusal))
        };
        let reader = match field {
            FieldKind::Image(spec) => Self::Image(ImageReader::new(
                spec,
                leader.map(|_| image()).transpose()?,
                max_pixels,
            )?),
            FieldKind::RawImage(spec) => {
                Self::RawImage(RawImageReader::new(spec, leader.map(|_| image()).transpose()?)?)
            }
            FieldKind::Mask(mask) => {
                ensure(
                    rows.is_some() || !image()?.chain.needs().blends,
                    "one mask cannot describe the two images of a MixUp; let it follow the boxes",
                )?;
                Self::Mask(MaskReader::new(mask, rows, max_pixels)?)
            }
            FieldKind::Boxes(spec) => Self::Boxes(BoxReader::new(spec, image()?.output_size())?),
            FieldKind::Keypoints(spec) => {
                rows.map_or_else(|| single_image("let it follow the boxes"), |_| Ok(()))?;
                Self::Keypoints(KeypointReader::new(spec, rows)?)
            }
            FieldKind::Geometry(_) => Self::Geometry(single_image("remove it").and(image_size())?),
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
            FieldKind::Text(spec) => {
                Self::Text(TextReader { spec: spec.clone(), number: texts_before })
            }
            FieldKind::TokenMask(_) => Self::TokenMask(match leader {
                Some(Self::Text(text)) => text.spec.length,
                _ => patch_count("it must follow a Text, or an Image with patches")?,
            }),
            FieldKind::PatchCoordinates(_) => {
                Self::PatchCoordinates(patch_count("it must follow an Image with patches")?)
            }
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
            Self::Image(image) => (Some(image.field.chain.dtype()), image.shape()),
            Self::RawImage(RawImageReader { field, .. }) => {
                (Some(field.chain.dtype()), field.chain.shape().into())
            }
            Self::Text(text) => (Some(DType::Int32), vec![text.spec.length]),
            Self::TokenMask(count) => (Some(DType::Bool), vec![*count]),
            Self::PatchCoordinates(count) => (Some(DType::Int32), vec![*count, 2]),
            Self::Mask(mask) => (Some(mask.dtype), mask.shape(image_size()?)),
            Self::Boxes(boxes) => (Some(DType::Float32), vec![boxes.count(), 4]),
            Self::Keypoints(keypoints) => (Some(DType::Float32), keypoints.shape()),
            Self::Geometry(_) => (Some(DType::Int32), vec![geometry::LEN]),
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

    /// The field that something follows, which must be an image with a geometry of its own.
    fn leading_image(leader: Option<&Self>) -> Result<&PixelField> {
        ensure(
            leader.and_then(Self::patches).is_none(),
            "only a TokenMask or PatchCoordinates can follow an image with patches",
        )?;
        let image = leader.and_then(Self::pixels);
        let image = image.ok_or_else(|| Error::spec("it must follow an Image or a RawImage"))?;
        ensure(image.scale.is_none(), "that image follows another; follow the other one")?;
        Ok(image)
    }

    /// Tells an image of boxes that follow it. Its ops look at the first such field, if at any.
    pub(super) fn offer_guide(&mut self, boxes: &BoxReader) {
        if let Self::Image(ImageReader { field, .. }) | Self::RawImage(RawImageReader { field, .. }) =
            self
            && field.chain.needs().boxes.is_some()
        {
            field.guide.get_or_insert_with(|| boxes.clone());
        }
    }

    pub(super) fn pixels(&self) -> Option<&PixelField> {
        match self {
            Self::Image(ImageReader { field, .. })
            | Self::RawImage(RawImageReader { field, .. }) => Some(field),
            _ => None,
        }
    }

    pub(super) fn patches(&self) -> Option<Patches> {
        if let Self::Image(image) = self { image.patches } else { None }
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
            Self::Mask(mask) => mask.whole_decoding().map_or(&[], slice::from_ref),
            _ => &[],
        }
    }

    /// The features that it still needs when the sample cache has decoded all that it can.
    pub(super) fn features_read_as_stored(&self) -> &[String] {
        match self {
            Self::Image(image) if image.decodings[0].may_reduce => &image.field.features,
            Self::RawImage(image) => &image.field.features,
            Self::Mask(mask) if mask.whole_decoding().is_none() => slice::from_ref(&mask.feature),
            Self::Coefficients(reader) => slice::from_ref(&reader.feature),
            Self::Boxes(boxes) => &boxes.spec.feature,
            Self::Keypoints(keypoints) => &keypoints.spec.feature,
            Self::Numbers(numbers) => &numbers.spec.feature,
            Self::Tensor(tensor) => slice::from_ref(&tensor.spec.feature),
            Self::Strings(strings) => slice::from_ref(&strings.spec.feature),
            Self::Text(text) => slice::from_ref(&text.spec.feature),
            Self::Image(_)
            | Self::Mask(_)
            | Self::TokenMask(_)
            | Self::PatchCoordinates(_)
            | Self::Geometry(_)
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
            Self::Text(_) => text::LEAST_SCRATCH,
            _ => 0,
        }
    }

    /// Checks that a record has the field's features, of the right kind, without decoding any.
    pub(super) fn check_features(&self, features: &Features) -> Result<()> {
        self.pixels().map_or(Ok(()), |field| field.check_op_features(features))?;
        match self {
            Self::Image(image) => {
                image.field.features.iter().try_for_each(|name| features.only_bytes(name).map(drop))
            }
            Self::RawImage(image) => image.check_features(features),
            Self::Mask(mask) => mask.check_features(features),
            Self::Keypoints(keypoints) => keypoints.check_features(features),
            Self::Coefficients(reader) => features.only_bytes(&reader.feature).map(drop),
            Self::Text(text) => text.bytes(features, Key::new(0)).map(drop),
            Self::Geometry(_)
            | Self::TokenMask(_)
            | Self::PatchCoordinates(_)
            | Self::JpegTables { .. }
            | Self::RecordIndex(_)
            | Self::MixPartner { .. }
            | Self::MixWeight => Ok(()),
            Self::Boxes(boxes) => boxes.check_features(features),
            Self::Numbers(numbers) => numbers.check_features(features),
            Self::Tensor(tensor) => features.only_bytes(&tensor.spec.feature).map(drop),
            Self::Strings(strings) => strings.feature(features).map(drop),
        }
    }

    /// Fills one view of the field's part of a slot, which is output number `index` of its kind.
    pub(super) fn read(
        &self,
        samples: &[Sample],
        turn: Turn,
        workspace: &mut Workspace,
        out: &mut impl Output,
        index: usize,
    ) -> Result<()> {
        let (own, features) = (&samples[0], &samples[0].features);
        let out = match self {
            Self::Strings(strings) => return strings.read(samples, workspace, out.strings(index)),
            _ => turn.part_of(out.tensor(index)),
        };
        if matches!(
            self,
            Self::Image(_) | Self::RawImage(_) | Self::Mask(_) | Self::Coefficients(_)
        ) {
            workspace.stopwatch.lap(Stage::Parse);
        }
        match self {
            Self::Image(image) => workspace.with_room(|it| image.read(samples, turn, it, out))?,
            Self::RawImage(image) => {
                workspace.with_room(|it| image.read(samples, turn, it, out))?
            }
            Self::Mask(mask) => workspace.with_room(|it| mask.read(samples, it, out))?,
            Self::Coefficients(reader) => workspace.with_room(|it| reader.read(own, it, out))?,
            Self::JpegTables { .. } => out.copy_from_slice(&workspace.buffers.jpeg_tables),
            Self::Boxes(boxes) => boxes.read(samples, workspace, out)?,
            Self::Keypoints(keypoints) => keypoints.read(samples, workspace, out)?,
            Self::Geometry(size) => geometry::write(&workspace.buffers.plans.lead, *size, out),
            // Each record pads all the rows after its own, and the next writes over that.
            Self::Numbers(numbers) if numbers.spec.follows.is_some() => {
                workspace.for_each_with_boxes(samples, |sample, buffers| {
                    let kept = &buffers.boxes_kept;
                    let start = kept.offset(sample.part, out.len());
                    numbers.read(&sample.features, kept.of(sample.part), &mut out[start..])
                })?;
            }
            Self::Numbers(numbers) => numbers.read(features, &[], out)?,
            Self::Tensor(tensor) => tensor.read(features, out)?,
            Self::Text(text) => text.read(own, turn.key, workspace, out)?,
            Self::TokenMask(_) => text::write_mask(workspace.buffers.token_grid, out),
            Self::PatchCoordinates(_) => {
                patches::write_coordinates(workspace.buffers.token_grid, out)
            }
            Self::Strings(_) | Self::RecordIndex(_) | Self::MixPartner { .. } | Self::MixWeight => {
            }
        }
        Ok(())
    }
}
