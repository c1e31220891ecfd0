//! What the sample cache keeps of a record: all the work on it that no random draw affects.

use std::sync::Arc;

use infeed_codec::Request;
use infeed_formats::names::UPRIGHT;
use infeed_tensor::{DType, Pixels, Rect, Size};

use super::source::Decoding;
use super::workspace::{Buffers, Unfinished};
use super::{Output, Recipe, STRING_OVERHEAD, Sample, Workspace};
use crate::Result;
use crate::stats::Stage;

pub(crate) enum CachedSample {
    Finished(FinishedSample),
    Decoded(DecodedSample),
}

/// A whole slot before any mixing, from a recipe with no random op.
pub(crate) struct FinishedSample {
    /// The slot's bytes in each tensor, end to end.
    tensors: Vec<u8>,
    /// Its values in each field of strings.
    strings: Vec<Vec<Vec<u8>>>,
}

/// A record whose images are decoded, for ops that draw anew each time.
pub(crate) struct DecodedSample {
    /// An `Example` of the features that are read as they are stored.
    pub(crate) payload: Vec<u8>,
    pub(crate) images: Vec<DecodedImage>,
    /// For those features that are JPEGs.
    pub(crate) seek_points: Vec<(usize, Vec<u8>)>,
}

pub(crate) struct DecodedImage {
    pub(super) decoding: Arc<Decoding>,
    bytes: Vec<u8>,
    dtype: DType,
    size: Size,
    channels: usize,
}

impl DecodedImage {
    pub(super) fn pixels(&self) -> Pixels<'_> {
        Pixels::packed(&self.bytes, self.dtype, self.size, self.channels)
    }
}

impl DecodedSample {
    pub(crate) fn held_bytes(&self) -> usize {
        let images = self.images.iter().map(|it| it.bytes.len() + size_of::<DecodedImage>());
        let seek_points = self.seek_points.iter().map(|(_, points)| points.len());
        self.payload.len() + images.chain(seek_points).sum::<usize>()
    }
}

impl Recipe {
    /// What a [`FinishedSample`] of the slot that was just filled would hold.
    pub(crate) fn finished_bytes(&self, out: &mut impl Output) -> usize {
        let tensors: usize = (0..self.shapes.len()).map(|index| out.tensor(index).len()).sum();
        let strings = self.string_fields().enumerate().map(|(index, (_, count))| {
            let last = out.strings(index).iter().rev().take(count);
            last.map(|string| string.len() + STRING_OVERHEAD).sum::<usize>()
        });
        tensors + strings.sum::<usize>()
    }

    /// Copies the slot that was just filled.
    pub(crate) fn copy_slot(&self, out: &mut impl Output) -> FinishedSample {
        let indices = 0..self.shapes.len();
        let mut tensors = Vec::with_capacity(indices.clone().map(|it| out.tensor(it).len()).sum());
        indices.for_each(|index| tensors.extend_from_slice(out.tensor(index)));
        let strings = self.string_fields().enumerate().map(|(index, (_, count))| {
            let all = out.strings(index);
            all[all.len() - count..].to_vec()
        });
        FinishedSample { tensors, strings: strings.collect() }
    }

    /// Fills a slot with a copy of another.
    pub(crate) fn fill_finished(&self, sample: &FinishedSample, out: &mut impl Output) {
        let mut rest = &sample.tensors[..];
        for index in 0..self.shapes.len() {
            let slot = out.tensor(index);
            slot.copy_from_slice(rest.split_off(..slot.len()).expect("slots have one size"));
        }
        for (index, strings) in sample.strings.iter().enumerate() {
            out.strings(index).extend_from_slice(strings);
        }
    }

    /// The bytes of a sample's images once they are decoded, from their headers.
    pub(crate) fn decoded_bytes(
        &self,
        sample: &Sample,
        workspace: &mut Workspace,
    ) -> Result<usize> {
        let bytes = self.cached_decodings.iter().map(|decoding| {
            let source = decoding.open(sample, &mut workspace.buffers.decoder)?;
            let pixel_len = decoding.options.channels * source.dtype().size();
            Ok(source.size().area() * pixel_len + size_of::<DecodedImage>())
        });
        bytes.sum()
    }

    /// Decodes all of each image, and drops the features that are then of no more use.
    pub(crate) fn decode(
        &self,
        sample: &Sample,
        workspace: &mut Workspace,
    ) -> Result<DecodedSample> {
        workspace.stopwatch.lap(Stage::Parse);
        let mut images = Vec::with_capacity(self.cached_decodings.len());
        for decoding in &self.cached_decodings {
            workspace.with_room(|workspace| {
                decode_whole(decoding, sample, workspace).map(|image| images.push(image))
            })?;
        }
        let stored = self.fields.iter().flat_map(|field| field.reader.features_read_as_stored());
        let for_ops = self.pixel_fields().flat_map(|field| &field.chain.needs().features);
        // Files that are still decoded at each use are turned as the record says.
        let kept = stored.clone().chain(for_ops).map(String::as_str).chain([UPRIGHT]);
        let payload = sample.features.subset(kept);
        let seekable: Vec<_> = stored.map(|name| sample.seekable_position(name)).collect();
        let is_needed = |it: &&(usize, Vec<u8>)| seekable.contains(&Some(it.0));
        let seek_points = sample.seek_points.iter().filter(is_needed).cloned().collect();
        Ok(DecodedSample { payload, images, seek_points })
    }
}

fn decode_whole(
    decoding: &Arc<Decoding>,
    sample: &Sample,
    workspace: &mut Workspace,
) -> Result<DecodedImage, Unfinished> {
    let (name, held) = (&decoding.feature, workspace.held_bytes());
    let Workspace { buffers: Buffers { decoder, .. }, reservation, stopwatch, .. } = workspace;
    let source = decoding.open(sample, decoder)?;
    let seek_points = sample.seek_points_of(sample.seekable_position(name));
    let request = Request { seek_points, ..Request::new(Rect::whole(source.size())) };
    let needed = source.memory_needed(&request);
    reservation.cover(held, needed, || needed)?;
    let pixels = source.decode(&request).map_err(|error| sample.in_feature(name, error))?.pixels;
    let (dtype, size, channels) = (pixels.dtype(), pixels.size(), pixels.channels());
    let bytes = pixels.to_vec();
    stopwatch.lap(Stage::Decode);
    Ok(DecodedImage { decoding: Arc::clone(decoding), bytes, dtype, size, channels })
}
