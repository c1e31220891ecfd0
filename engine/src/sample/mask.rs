//! `Mask` fields.

use std::sync::atomic::{AtomicU8, Ordering::Relaxed};

use infeed_augment::{MaskFormat, Plan};
use infeed_codec::{Decoder, Options, Request};
use infeed_runtime::warn;
use infeed_tensor::{DType, Pixels, Rect, Size};

use super::pixels::run;
use super::raw_image::raw_bytes;
use super::source::Decoding;
use super::workspace::{Buffers, Unfinished};
use super::{Sample, Workspace};
use crate::spec::ensure;
use crate::stats::Stage;
use crate::{Error, Mask, Result};

/// So many empty masks are passed over in the search for one that shows what their values mean.
const MOST_LOOKS: u8 = 16;

pub(super) struct MaskReader {
    pub(super) feature: String,
    pub(super) dtype: DType,
    format: MaskFormat,
    /// `None` for a raw mask.
    pub(super) decoding: Option<Decoding>,
    channels: usize,
    threshold: Option<u8>,
    /// How many more masks may be looked at to see whether they are black and white.
    looks_left: AtomicU8,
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
        let may_collide = mask.ignore.is_none() && mask.threshold.is_none() && channels == 1;
        let (threshold, looks_left) =
            (mask.threshold, if may_collide { MOST_LOOKS } else { 0 }.into());
        Ok(Self {
            feature,
            dtype,
            format,
            decoding: (!mask.raw).then_some(decoding),
            channels,
            threshold,
            looks_left,
        })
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
            let for_ops = self.memory_for_ops(mask_plan, source.dtype());
            reservation.cover(held, source.memory_needed(&request) + for_ops, || {
                let whole = Request::new(Rect::whole(source.size()));
                source.memory_needed(&whole) + for_any_crop(for_ops, mask_plan, source.size())
            })?;
            source.decode(&request).map_err(|error| sample.in_feature(name, error))?.pixels
        } else {
            let bytes = raw_bytes(&sample.features, name, *source_size, channels, DType::UInt8)?;
            follow(*source_size, mask_plan)?;
            let for_ops = self.memory_for_ops(mask_plan, DType::UInt8);
            reservation.cover(held, for_ops, || for_any_crop(for_ops, mask_plan, *source_size))?;
            Pixels::packed(bytes, DType::UInt8, *source_size, channels).crop(mask_plan.region())
        };
        self.warn_if_black_and_white(sample);
        let flags = self.threshold.map(|threshold| at_least(threshold, pixels)).transpose()?;
        let pixels = flags
            .as_ref()
            .map_or(pixels, |it| Pixels::packed(it, DType::UInt8, pixels.size(), channels));
        stopwatch.lap(Stage::Decode);
        Ok(run(mask_plan, pixels, scratch, stopwatch, out)?)
    }

    fn memory_for_ops(&self, plan: &Plan, dtype: DType) -> usize {
        plan.memory_needed(dtype)
            + self.threshold.map_or(0, |_| plan.region().size().area() * self.channels)
    }

    /// The white of such a mask would be taken for the label to ignore. A crop cannot show that,
    /// so this looks at the whole of the first mask that is not empty.
    fn warn_if_black_and_white(&self, sample: &Sample) {
        let left =
            if self.looks_left.load(Relaxed) == 0 { 0 } else { self.looks_left.swap(0, Relaxed) };
        let Some(bytes) =
            (left > 0).then(|| sample.features.only_bytes(&self.feature).ok()).flatten()
        else {
            return;
        };
        let mut decoder = Decoder::new();
        let decoded = self.decoding.as_ref().and_then(|decoding| {
            let image = decoder.open(bytes, decoding.options).ok()?;
            let whole = Request::new(Rect::whole(image.size()));
            image.decode(&whole).ok().map(|it| it.pixels.rows().collect::<Vec<_>>())
        });
        let labels = || {
            decoded
                .as_deref()
                .unwrap_or(std::slice::from_ref(&bytes))
                .iter()
                .flat_map(|row| *row)
                .filter(|&&it| it != 0)
        };
        if labels().next().is_none() {
            self.looks_left.store(left - 1, Relaxed);
        } else if labels().all(|&label| label == 255) {
            warn(&format!(
                "feature {:?} is black and white, but 255 is also the label of pixels to ignore; set \
                 threshold=128 to get 0 and 1, or state `ignore`",
                sample.features.stored_name(&self.feature)
            ));
        }
    }
}

/// What a plan that needs `bytes` for its region could need for all of a mask of this size.
fn for_any_crop(bytes: usize, plan: &Plan, size: Size) -> usize {
    bytes.saturating_mul(size.area().div_ceil(plan.region().size().area().max(1)))
}

fn at_least(threshold: u8, pixels: Pixels) -> Result<Vec<u8>> {
    if pixels.dtype() != DType::UInt8 {
        return Err(Error::data(format!(
            "threshold is for masks of 8 bits, not of {}; leave it out",
            pixels.dtype()
        )));
    }
    Ok(pixels.rows().flatten().map(|&value| u8::from(value >= threshold)).collect())
}
