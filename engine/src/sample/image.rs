//! `Image` fields: read the header, plan, decode only the region needed, run the plan.

use infeed_augment::{Chain, Input, Key, ops};
use infeed_codec::{Options, Request};
use infeed_tensor::{DType, Rect, Size};

use super::pixels::{PixelField, run};
use super::source::Decoding;
use super::workspace::{Buffers, Unfinished};
use super::{Sample, Workspace};
use crate::spec::ensure;
use crate::stats::Stage;
use crate::{Colorspace, Error, Image, Result};

pub(super) struct ImageReader {
    pub(super) field: PixelField,
    /// One for each of its features.
    pub(super) decodings: Vec<Decoding>,
}

impl ImageReader {
    pub(super) fn new(image: &Image, max_pixels: u64) -> Result<Self> {
        let is_stacked = image.feature.len() > 1;
        let channels = image.channels.or(image.shape.map(|[_, _, channels]| channels));
        let input = Input {
            size: image.shape.map(|[height, width, _]| Size::new(height, width)),
            channels: channels.unwrap_or(if is_stacked { image.feature.len() } else { 3 }),
        };
        let is_ycbcr = image.colorspace == Colorspace::Ycbcr;
        let dtype = image.dtype.or(is_ycbcr.then_some(DType::Float32));
        let field = PixelField::new(&image.feature, input, &image.ops, dtype, image.layout)?;
        let channels = field.channels_each();
        ensure(
            !(is_stacked && image.reduced_idct),
            "reduced_idct does not work on stacked features",
        )?;
        if is_ycbcr {
            check_ycbcr(image, &field)?;
        }
        let options = Options {
            channels,
            max_pixels,
            apply_exif_orientation: image.exif_orientation,
            keep_depth: field.chain.dtype() != DType::UInt8,
            ..Options::default()
        };
        let may_reduce = image.reduced_idct;
        let decoding = |feature| Decoding { feature, options, is_ycbcr, may_reduce };
        Ok(Self { field, decodings: image.feature.iter().cloned().map(decoding).collect() })
    }

    pub(super) fn least_scratch(&self) -> usize {
        // Planes, their interleaved form, and a progressive JPEG's coefficients of two bytes.
        let dtype = if self.decodings[0].is_ycbcr { DType::Float32 } else { DType::UInt8 };
        self.field.least_scratch(dtype, 4)
    }

    /// Fills `out`, and leaves the plan in `workspace` for the fields that follow this one.
    pub(super) fn read(
        &self,
        sample: &Sample,
        key: Key,
        workspace: &mut Workspace,
        out: &mut [u8],
    ) -> Result<(), Unfinished> {
        let (field, held) = (&self.field, workspace.held_bytes());
        let Workspace {
            buffers: Buffers { decoder, scratch, stack, plan, source_size, .. },
            reservation,
            stopwatch,
            new_seek_points,
        } = workspace;
        let (count, mut first) = (field.features.len(), None);
        for (index, decoding) in self.decodings.iter().enumerate() {
            let (name, source) = (&decoding.feature, decoding.open(sample, decoder)?);
            let (size, dtype) = (source.size(), source.dtype());
            self.check_form(name, (size, dtype), *first.get_or_insert((size, dtype)))?;
            if index == 0 {
                *source_size = size;
                field.chain.plan(size, key, plan).map_err(Error::data)?;
            }
            let reduction =
                if decoding.may_reduce { plan.reduce(source.max_reduction()) } else { 1 };

            let seekable = sample.seekable_position(name).filter(|_| source.uses_seek_points());
            // An earlier field of this sample may have made them.
            let made = new_seek_points.iter().rfind(|it| Some(it.0) == seekable).cloned();
            let points = made.as_ref().map(|it| &it.1[..]).or(sample.seek_points_of(seekable));
            let request = Request { region: plan.region(), reduction, seek_points: points };
            let for_source = |request: &Request| {
                let stacking =
                    if count > 1 { 2 * field.bytes_of(request.region.size(), dtype) } else { 0 };
                stacking + source.memory_needed(request)
            };
            reservation.cover(held, for_source(&request) + plan.memory_needed(dtype), || {
                for_source(&Request::new(Rect::whole(size))) + field.most_for_ops(size, dtype)
            })?;

            let decoded =
                source.decode(&request).map_err(|error| sample.in_feature(name, error))?;
            if let Some(seekable) = seekable {
                stopwatch.count_seek(points.is_some() && decoded.new_seek_points.is_none());
                new_seek_points.extend(decoded.new_seek_points.map(|it| (seekable, it.to_vec())));
            }
            let mut pixels = decoded.pixels;
            if count > 1 {
                stack.keep(pixels, index, count);
                if index + 1 < count {
                    continue;
                }
                pixels =
                    stack.join_kept(dtype, pixels.size(), pixels.channels(), count, scratch)?;
            }
            stopwatch.lap(Stage::Decode);
            run(plan, pixels, scratch, stopwatch, out)?;
        }
        Ok(())
    }

    fn check_form(
        &self,
        name: &str,
        (size, dtype): (Size, DType),
        first: (Size, DType),
    ) -> Result<()> {
        if let Some(stated) = self.field.stated_size.filter(|&stated| stated != size) {
            return Err(Error::data(format!(
                "the image is {size} but shape says {stated}; drop shape and add an op that fixes \
                 the size, such as Resize"
            )));
        }
        if (size, dtype) != first {
            return Err(Error::data(format!(
                "feature {name:?} is {size} {dtype} but {:?} is {} {}; stacked features must match",
                self.field.features[0], first.0, first.1,
            )));
        }
        Ok(())
    }
}

fn check_ycbcr(image: &Image, field: &PixelField) -> Result<()> {
    ensure(field.chain.dtype().is_float(), "YCbCr is not rounded, so it needs a float dtype")?;
    ensure(matches!(field.channels_each(), 1 | 3), "YCbCr has 1 or 3 channels")?;
    ensure(!image.reduced_idct, "reduced_idct would change YCbCr; turn one of them off")?;
    // The ops that need values from 0 to 1 are those that cannot follow `Normalize`.
    let unbounded = [&[ops::Normalize::new(0, 1).into()], &image.ops[..]].concat();
    let input = Input { size: field.stated_size, channels: field.channels };
    ensure(
        Chain::new(&unbounded, input, None, image.layout).is_ok(),
        "colour ops and policies need RGB; with YCbCr use only geometry and Normalize",
    )
}
