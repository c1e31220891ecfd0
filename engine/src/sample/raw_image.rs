//! `RawImage` fields, whose pixels are read in place from the record.

use infeed_augment::{Input, Key, Layout};
use infeed_tensor::{DType, Pixels, Size};

use super::pixels::{PixelField, run};
use super::workspace::{Buffers, Unfinished};
use super::{Sample, Workspace};
use crate::records::Features;
use crate::spec::ensure;
use crate::stats::Stage;
use crate::{Error, RawImage, Result};

pub(super) struct RawImageReader {
    pub(super) field: PixelField,
    size: Size,
    dtype: DType,
    /// The channels that are stored interleaved: 1 when channels come first.
    plane_channels: usize,
}

impl RawImageReader {
    pub(super) fn new(image: &RawImage) -> Result<Self> {
        let [height, width, channels] = image.shape;
        let (size, dtype) = (Size::new(height, width), image.stored_dtype.unwrap_or(DType::UInt8));
        ensure(
            matches!(dtype, DType::UInt8 | DType::UInt16 | DType::Float32),
            format_args!("stored_dtype must be uint8, uint16 or float32, not {dtype}"),
        )?;
        let input = Input { size: Some(size), channels };
        let field = PixelField::new(&image.feature, input, &image.ops, image.dtype, image.layout)?;
        let plane_channels =
            if image.stored_layout == Layout::ChannelsFirst { 1 } else { field.channels_each() };
        Ok(Self { field, size, dtype, plane_channels })
    }

    fn is_planar(&self) -> bool {
        self.plane_channels < self.field.channels
    }

    pub(super) fn least_scratch(&self) -> usize {
        self.field.least_scratch(self.dtype, self.is_planar().into())
    }

    /// Fills `out`, and leaves the plan in `workspace` for the fields that follow this one.
    pub(super) fn read(
        &self,
        sample: &Sample,
        key: Key,
        workspace: &mut Workspace,
        out: &mut [u8],
    ) -> Result<(), Unfinished> {
        let (&Self { ref field, size, dtype, plane_channels }, held) =
            (self, workspace.held_bytes());
        let Workspace {
            buffers: Buffers { scratch, stack, plan, source_size, .. },
            reservation,
            stopwatch,
            ..
        } = workspace;
        *source_size = size;
        field.chain.plan(size, key, plan).map_err(Error::data)?;
        let region = plan.region();
        let stacking = if self.is_planar() { field.bytes_of(region.size(), dtype) } else { 0 };
        reservation.cover(held, plan.memory_needed(dtype) + stacking, || {
            field.most_for_ops(size, dtype) + field.bytes_of(size, dtype)
        })?;

        let stored = field
            .features
            .iter()
            .map(|name| raw_bytes(&sample.features, name, size, field.channels_each(), dtype));
        stored.clone().try_for_each(|bytes| bytes.map(drop))?;
        let planes = stored
            .flatten()
            .flat_map(|bytes| bytes.chunks_exact(size.area() * plane_channels * dtype.size()));
        let mut planes =
            planes.map(|plane| Pixels::packed(plane, dtype, size, plane_channels).crop(region));
        let pixels = match self.is_planar() {
            true => stack.join(planes, scratch)?,
            false => planes.next().expect("a field has at least one feature"),
        };
        stopwatch.lap(Stage::Decode);
        Ok(run(plan, pixels, scratch, stopwatch, out)?)
    }
}

/// A feature that holds exactly the pixels of an image.
pub(super) fn raw_bytes<'a>(
    features: &Features<'a>,
    name: &str,
    size: Size,
    channels: usize,
    dtype: DType,
) -> Result<&'a [u8]> {
    let (bytes, expected) = (features.only_bytes(name)?, size.area() * channels * dtype.size());
    if bytes.len() == expected {
        return Ok(bytes);
    }
    let way_out = match infeed_codec::Format::of(bytes) {
        Some(format) => {
            format!("it looks like a {format} file, so use Image, or a Mask that is not raw")
        }
        None => "check the shape and the stored type".into(),
    };
    Err(Error::data(format!(
        "feature {name:?} holds {} bytes, but {size}x{channels} {dtype} takes {expected}; {way_out}",
        bytes.len(),
    )))
}
