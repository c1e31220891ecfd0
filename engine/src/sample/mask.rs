//! `Mask` fields: one mask for an image, or one for each of its boxes.

use infeed_augment::{Layout, MaskFormat};
use infeed_codec::{Options, Request};
use infeed_formats::{Feature, FeatureKind};
use infeed_tensor::{DType, Pixels, Rect, Size};

use super::black_and_white::{Check, at_least};
use super::pixels::{Plans, run};
use super::source::{Decoding, Source};
use super::stored_pixels::RawForm;
use super::workspace::{Buffers, Unfinished};
use super::{Sample, Workspace};
use crate::records::Features;
use crate::spec::ensure;
use crate::{Error, Mask, Result};

pub(super) struct MaskReader {
    pub(super) feature: String,
    pub(super) dtype: DType,
    format: MaskFormat,
    /// `None` for a raw mask.
    pub(super) decoding: Option<Decoding>,
    channels: usize,
    threshold: Option<u8>,
    /// Where white would be ignored without the user's asking.
    black_and_white: Option<Check>,
    /// The count of the boxes that it follows, if it does.
    pub(super) boxes: Option<usize>,
}

/// The memory of one attempt at a field: what was held before, and the most that a mask has needed
/// for decoding and for its ops.
struct Needs {
    held: usize,
    most: [usize; 2],
}

impl MaskReader {
    pub(super) fn new(mask: &Mask, boxes: Option<usize>, max_pixels: u64) -> Result<Self> {
        let (dtype, channels) = (mask.dtype.unwrap_or(DType::UInt8), mask.channels.unwrap_or(1));
        ensure(mask.raw || channels > 0, "a mask needs at least 1 channel")?;
        let format =
            MaskFormat::new(dtype, mask.ignore_label(boxes.is_some())).map_err(Error::spec)?;
        let options = Options { channels, max_pixels, labels: true, ..Options::default() };
        let feature = mask.feature.clone();
        let decoding =
            Decoding { feature: feature.clone(), options, is_ycbcr: false, may_reduce: false };
        let decoding = (!mask.raw).then_some(decoding);
        let threshold = mask.threshold;
        let is_stated = mask.ignore.is_some() || threshold.is_some();
        let may_collide =
            !is_stated && boxes.is_none() && (channels == 1 || !mask.raw && channels == 3);
        let black_and_white = may_collide.then(Check::new);
        Ok(Self { feature, dtype, format, decoding, channels, threshold, black_and_white, boxes })
    }

    pub(super) fn shape(&self, size: Size) -> Vec<usize> {
        let channels = Some(self.channels).filter(|&c| c != 1);
        self.boxes.into_iter().chain([size.height, size.width]).chain(channels).collect()
    }

    /// What the sample cache may keep decoded.
    pub(super) fn whole_decoding(&self) -> Option<&Decoding> {
        self.decoding.as_ref().filter(|_| self.boxes.is_none())
    }

    pub(super) fn check_features(&self, features: &Features) -> Result<()> {
        match self.boxes {
            Some(_) => self.list(features).map(drop),
            None => features.only_bytes(&self.feature).map(drop),
        }
    }

    fn list<'a>(&self, features: &Features<'a>) -> Result<Feature<'a>> {
        let list = features.get_of_kind(&self.feature, &[FeatureKind::Bytes])?;
        list.ok_or_else(|| features.missing(&self.feature, "check the name"))
    }

    /// Takes the masks through the plans that their image left in `workspace`.
    pub(super) fn read(
        &self,
        samples: &[Sample],
        workspace: &mut Workspace,
        out: &mut [u8],
    ) -> Result<(), Unfinished> {
        let needs = &mut Needs { held: workspace.held_bytes(), most: [0; 2] };
        let follow = |only, Plans { lead, follower, .. }: &mut Plans| {
            lead.follow_with_mask(only, self.channels, self.format, follower);
        };
        let samples = &samples[..workspace.buffers.plans.lead.records()];
        let Some(count) = self.boxes else {
            follow(None, &mut workspace.buffers.plans);
            return samples.iter().try_for_each(|it| self.add(it, None, needs, workspace, out));
        };
        let mut rows = out.chunks_exact_mut(out.len() / count);
        for sample in samples {
            workspace.part = sample.part;
            let files = self.list(&sample.features)?;
            let kept = workspace.buffers.boxes_kept.of(sample.part).to_vec();
            if files.len() != kept.len() {
                let (name, masks, boxes) = (&self.feature, files.len(), kept.len());
                let cause =
                    format!("feature {name:?} holds {masks} masks, but there are {boxes} boxes");
                return Err(Error::data(format!("{cause}; store one for each")).into());
            }
            follow(Some(sample.part), &mut workspace.buffers.plans);
            for ((file, _), row) in files.bytes().zip(kept).filter(|it| it.1).zip(&mut rows) {
                self.add(sample, Some(file), needs, workspace, row)?;
            }
        }
        rows.for_each(|row| row.fill(0));
        Ok(())
    }

    /// Gives the collage a record's mask: its only one, or the one in `file`.
    fn add(
        &self,
        sample: &Sample,
        file: Option<&[u8]>,
        needs: &mut Needs,
        workspace: &mut Workspace,
        out: &mut [u8],
    ) -> Result<(), Unfinished> {
        let (name, channels) = (&self.feature, self.channels);
        let Workspace { buffers, reservation, stopwatch, part, .. } = workspace;
        let Buffers { decoder, scratch, canvases, plans, .. } = buffers;
        *part = sample.part;
        let (collage, size) = (&plans.follower, plans.lead.source_size(*part));
        let source = match (&self.decoding, file) {
            (Some(decoding), Some(file)) => decoding.open_file(file, sample, decoder)?,
            (Some(decoding), None) => decoding.open(sample, decoder)?,
            (None, file) => {
                let form =
                    RawForm { size, channels, layout: Layout::default(), stated_dtype: None };
                let bytes = file.map_or_else(|| sample.features.only_bytes(name), Ok)?;
                Source::Decoded(Pixels::packed(
                    form.check_bytes(name, bytes)?,
                    form.dtype(),
                    size,
                    channels,
                ))
            }
        };
        let stored = source.label_channels();
        if stored != channels {
            let cause =
                format!("the mask has {stored} channels, not {channels}; set channels={stored}");
            return Err(Error::data(cause).into());
        }
        if source.size() != size {
            let cause = format!("the mask is {} but its image is {size}", source.size());
            return Err(Error::data(format!("{cause}; store both at the same size")).into());
        }
        let request = Request::new(collage.region(*part));
        let [for_source, for_ops] = &mut needs.most;
        *for_source = source.memory_needed(&request).max(*for_source);
        let for_flags = self.threshold.map_or(0, |_| request.region.size().area() * channels);
        *for_ops = (collage.memory_needed(*part, source.dtype()) + for_flags).max(*for_ops);
        reservation.cover(needs.held, *for_source + *for_ops, || {
            // Another crop may need as much more as the mask is larger than this one.
            let times = size.area().div_ceil(request.region.size().area());
            source.memory_needed(&Request::new(Rect::whole(size))) + for_ops.saturating_mul(times)
        })?;
        let pixels =
            source.decode(&request).map_err(|error| sample.in_feature(name, error))?.pixels;
        if let Some(check) = &self.black_and_white {
            check.look_at(sample, name, self.decoding.as_ref());
        }
        let flags = self.threshold.map(|threshold| at_least(threshold, pixels)).transpose()?;
        let pixels = flags
            .as_ref()
            .map_or(pixels, |it| Pixels::packed(it, DType::UInt8, pixels.size(), channels));
        Ok(run(collage, (*part, pixels), (scratch, canvases), stopwatch, out)?)
    }
}
