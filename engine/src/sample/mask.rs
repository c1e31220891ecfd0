//! `Mask` fields.

use infeed_augment::{MaskFormat, Plan};
use infeed_codec::{Options, Request};
use infeed_tensor::{DType, Pixels, Rect, Size};

use super::pixels::run;
use super::raw_image::raw_bytes;
use super::source::Decoding;
use super::workspace::{Buffers, Unfinished};
use super::{Sample, Workspace};
use crate::spec::ensure;
use crate::stats::Stage;
use crate::{Error, Mask, Result};

pub(super) struct MaskReader {
    pub(super) feature: String,
    pub(super) dtype: DType,
    format: MaskFormat,
    /// `None` for a raw mask.
    pub(super) decoding: Option<Decoding>,
    channels: usize,
}

impl MaskReader {
    pub(super) fn new(mask: &Mask, max_pixels: u64) -> Result<Self> {
        let (dtype, channels) = (mask.dtype.unwrap_or(DType::UInt8), mask.channels.unwrap_or(1));
        ensure(mask.raw || channels > 0, "a mask needs at least 1 channel")?;
        let format = MaskFormat::new(dtype, mask.ignore_label()).map_err(Error::spec)?;
        let options = Options { channels, max_pixels, labels: true, ..Options::default() };
        let feature = mask.feature.clone();
        let decoding =
            Decoding { feature: feature.clone(), options, is_ycbcr: false, may_reduce: false };
        Ok(Self { feature, dtype, format, decoding: (!mask.raw).then_some(decoding), channels })
    }

    pub(super) fn shape(&self, size: Size) -> Vec<usize> {
        [size.height, size.width]
            .into_iter()
            .chain(Some(self.channels).filter(|&c| c != 1))
            .collect()
    }

    /// Takes the mask through the plan that its image left in `workspace`.
    pub(super) fn read(
        &self,
        sample: &Sample,
        workspace: &mut Workspace,
        out: &mut [u8],
    ) -> Result<(), Unfinished> {
        let (name, channels, held) = (&self.feature, self.channels, workspace.held_bytes());
        let Workspace {
            buffers: Buffers { decoder, scratch, plan, mask_plan, source_size, .. },
            reservation,
            stopwatch,
            ..
        } = workspace;
        let follow = |size, mask_plan| {
            plan.follow_with_mask(size, channels, self.format, mask_plan).map_err(Error::data)
        };
        let pixels = if let Some(decoding) = &self.decoding {
            let source = decoding.open(sample, decoder)?;
            let stored = source.label_channels();
            if stored != channels {
                let cause = format!(
                    "the mask has {stored} channels, not {channels}; set channels={stored}"
                );
                return Err(Error::data(cause).into());
            }
            follow(source.size(), mask_plan)?;
            let request = Request::new(mask_plan.region());
            let for_ops = mask_plan.memory_needed(source.dtype());
            reservation.cover(held, source.memory_needed(&request) + for_ops, || {
                let whole = Request::new(Rect::whole(source.size()));
                source.memory_needed(&whole) + for_any_crop(for_ops, mask_plan, source.size())
            })?;
            source.decode(&request).map_err(|error| sample.in_feature(name, error))?.pixels
        } else {
            let bytes = raw_bytes(&sample.features, name, *source_size, channels, DType::UInt8)?;
            follow(*source_size, mask_plan)?;
            let for_ops = mask_plan.memory_needed(DType::UInt8);
            reservation.cover(held, for_ops, || for_any_crop(for_ops, mask_plan, *source_size))?;
            Pixels::packed(bytes, DType::UInt8, *source_size, channels).crop(mask_plan.region())
        };
        stopwatch.lap(Stage::Decode);
        Ok(run(mask_plan, pixels, scratch, stopwatch, out)?)
    }
}

/// What a plan that needs `bytes` for its region could need for all of a mask of this size.
fn for_any_crop(bytes: usize, plan: &Plan, size: Size) -> usize {
    bytes.saturating_mul(size.area().div_ceil(plan.region().size().area().max(1)))
}
