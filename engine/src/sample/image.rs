//! `Image` fields: read the header, plan, decode only the region needed, run the plan.

use infeed_augment::{Chain, Fit, Input, Layout, Op, ops, patch_grid};
use infeed_codec::{Options, Request};
use infeed_tensor::{DType, Rect, Size};

use super::patches;
use super::pixels::{PixelField, Relations, run};
use super::source::{Decoding, Seeking};
use super::workspace::{Buffers, Unfinished};
use super::{Sample, Turn, Workspace};
use crate::spec::ensure;
use crate::{Colorspace, Error, Image, Patches, Result};

const MOST_PATCH_SIDE: usize = 1024;

pub(super) struct ImageReader {
    pub(super) field: PixelField,
    /// One for each of its features.
    pub(super) decodings: Vec<Decoding>,
    pub(super) patches: Option<Patches>,
}

impl ImageReader {
    pub(super) fn new(image: &Image, leader: Option<&PixelField>, max_pixels: u64) -> Result<Self> {
        let is_stacked = image.feature.len() > 1;
        let channels = image.channels.or(image.shape.map(|[_, _, channels]| channels));
        let input = Input {
            size: image.shape.map(|[height, width, _]| Size::new(height, width)),
            channels: channels.unwrap_or(if is_stacked { image.feature.len() } else { 3 }),
        };
        let is_ycbcr = image.colorspace == Colorspace::Ycbcr;
        let dtype = image.dtype.or(is_ycbcr.then_some(DType::Float32));
        let relations = Relations { views: image.views, leader, scale: image.scale };
        let fit = image.bucket.or(image.patches.map(Patches::fit));
        fit.map_or(Ok(()), |fit| check_fit(image, fit, Input { size: None, ..input }, dtype))?;
        let ops: Vec<_> = fit.map(Op::fit).into_iter().chain(image.ops.iter().cloned()).collect();
        let mut field =
            PixelField::new(&image.feature, input, &ops, (dtype, image.layout), relations)?;
        field.is_ycbcr = is_ycbcr;
        field.is_upright = image.exif_orientation || leader.is_some_and(|it| it.is_upright);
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
            apply_exif_orientation: field.is_upright,
            keep_depth: field.chain.dtype() != DType::UInt8,
            ..Options::default()
        };
        let may_reduce = image.reduced_idct;
        let decoding = |feature| Decoding { feature, options, is_ycbcr, may_reduce };
        let decodings = image.feature.iter().cloned().map(decoding).collect();
        Ok(Self { field, decodings, patches: image.patches })
    }

    /// The shape of one view.
    pub(super) fn shape(&self) -> Vec<usize> {
        match (self.patches, self.field.chain.shape()) {
            (Some(Patches { size, count, .. }), [.., channels]) => {
                vec![count, size * size * channels]
            }
            (None, shape) => shape.into(),
        }
    }

    pub(super) fn least_scratch(&self) -> usize {
        // Planes, their interleaved form, and a progressive JPEG's coefficients of two bytes.
        let dtype = if self.decodings[0].is_ycbcr { DType::Float32 } else { DType::UInt8 };
        self.field.least_scratch(dtype, 4)
    }

    /// Fills `out`, and leaves the plans in `workspace` for the fields that follow this one.
    pub(super) fn read(
        &self,
        samples: &[Sample],
        turn: Turn,
        workspace: &mut Workspace,
        out: &mut [u8],
    ) -> Result<(), Unfinished> {
        let (field, held) = (&self.field, workspace.held_bytes());
        let Workspace { buffers, reservation, stopwatch, new_seek_points, part } = workspace;
        let Buffers { decoder, scratch, canvases, stack, shared, plans, band, token_grid, .. } =
            buffers;
        let samples = &samples[..field.records(turn, plans)];
        // The slot's own record is noted below, which spares most images a second look at the header.
        for sample in &samples[1..] {
            *part = sample.part;
            let source = self.decodings[0].open(sample, decoder)?;
            field.note(sample, source.size(), source.dtype(), plans)?;
        }
        // The needs only ever grow, so an attempt that asks for more gets further the next time.
        let (count, mut for_earlier, mut for_ops) = (field.features.len(), 0, 0);
        for sample in samples {
            *part = sample.part;
            let (mut first, mut for_this) = (None, 0);
            for (index, decoding) in self.decodings.iter().enumerate() {
                let (name, source) = (&decoding.feature, decoding.open(sample, decoder)?);
                let (size, dtype) = (source.size(), source.dtype());
                self.check_form(name, (size, dtype), *first.get_or_insert((size, dtype)))?;
                if (sample.part, index) == (0, 0) {
                    field.note(sample, size, dtype, plans)?;
                    field.arrange(samples.len(), turn, plans, part)?;
                }
                let collage = field.collage(plans);
                let reduction = match decoding.may_reduce {
                    true => collage.reduce(sample.part, source.max_reduction()),
                    false => 1,
                };
                let region = collage.region(sample.part);
                let ready = shared.get(decoding, dtype, region).filter(|_| sample.part == 0);

                let seeking = Seeking::new(sample, name, &source, new_seek_points);
                let request = seeking.request(region, reduction);
                let for_source = |request: &Request| {
                    let stacking = if count > 1 {
                        2 * field.bytes_of(request.region.size(), dtype)
                    } else {
                        0
                    };
                    stacking + if ready.is_some() { 0 } else { source.memory_needed(request) }
                };
                let for_patches = self.patches.map_or(0, |_| out.len());
                for_this = (for_source(&request) + for_patches).max(for_this);
                for_ops = collage.memory_needed(sample.part, dtype).max(for_ops);
                reservation.cover(held, for_earlier + for_this + for_ops, || {
                    let whole = for_source(&Request::new(Rect::whole(size)));
                    samples.len() * whole + for_patches + field.most_for_ops(size, dtype)
                })?;

                let mut pixels = match ready {
                    Some(pixels) => pixels,
                    None => seeking.decode(source, &request, new_seek_points, stopwatch)?,
                };
                if count > 1 {
                    stack.keep(pixels, index, count);
                    if index + 1 < count {
                        continue;
                    }
                    pixels =
                        stack.join_kept(dtype, pixels.size(), pixels.channels(), count, scratch)?;
                }
                let region = (sample.part, pixels);
                let Some(Patches { size: side, count, .. }) = self.patches else {
                    run(collage, region, (scratch, canvases), stopwatch, out)?;
                    continue;
                };
                *token_grid = patch_grid(size, count);
                let patch_len = out.len() / count;
                let image = &mut out[..token_grid.area() * patch_len];
                run(collage, region, (scratch, canvases), stopwatch, image)?;
                patches::rearrange(*token_grid, (side, patch_len / side), band, out);
            }
            for_earlier += for_this;
        }
        Ok(())
    }

    fn check_form(
        &self,
        name: &str,
        (size, dtype): (Size, DType),
        first: (Size, DType),
    ) -> Result<()> {
        if (size, dtype) != first {
            return Err(Error::data(format!(
                "feature {name:?} is {size} {dtype} but {:?} is {} {}; stacked features must match",
                self.field.features[0], first.0, first.1,
            )));
        }
        Ok(())
    }
}

/// Checks the ops by themselves, which must keep whatever size the fit gives them.
fn check_fit(image: &Image, fit: Fit, input: Input, dtype: Option<DType>) -> Result<()> {
    let owner = image.patches.map_or("aspect_buckets", |_| "patches");
    let mut sizes = vec![fit.target.size()];
    if let Some(Patches { size, count, .. }) = image.patches {
        ensure(
            (1..=MOST_PATCH_SIDE).contains(&size) && count > 0,
            format_args!(
                "patches need a size from 1 to {MOST_PATCH_SIDE}, and a count of at least 1"
            ),
        )?;
        ensure(
            image.layout == Layout::ChannelsLast,
            "patches have their channels last; leave layout out",
        )?;
        sizes = vec![Size::new(size, 2 * size), Size::new(3 * size, 2 * size)];
    }
    ensure(
        image.follows.is_none(),
        format_args!("an image that follows another takes its size, so it cannot have {owner}"),
    )?;
    for size in sizes {
        let refusal = || {
            format!(
                "with {owner}, the image has its size before its ops, which must keep that; remove \
                 those that resize, crop, pad, turn or join"
            )
        };
        let input = Input { size: Some(size), ..input };
        let chain = Chain::new(&image.ops, input, dtype, Layout::ChannelsLast);
        let chain = chain.map_err(|error| Error::spec(format!("{error} ({})", refusal())))?;
        let is_kept = chain.shape()[..2] == [size.height, size.width];
        ensure(is_kept && chain.most_records() == 1, refusal())?;
    }
    Ok(())
}

fn check_ycbcr(image: &Image, field: &PixelField) -> Result<()> {
    ensure(field.chain.dtype().is_float(), "YCbCr is not rounded, so it needs a float dtype")?;
    ensure(matches!(field.channels_each(), 1 | 3), "YCbCr has 1 or 3 channels")?;
    ensure(!image.reduced_idct, "reduced_idct would change YCbCr; turn one of them off")?;
    // The ops that need values from 0 to 1 are those that cannot follow `Normalize`.
    let unbounded = [&[ops::Normalize::new(0, 1).into()], &image.ops[..]].concat();
    let fit = image.bucket.or(image.patches.map(Patches::fit));
    let input =
        Input { size: fit.map(|fit| fit.target.size()).or(field.input.size), ..field.input };
    ensure(
        Chain::new(&unbounded, input, None, image.layout).is_ok(),
        "colour ops, policies and mosaics need RGB; with YCbCr use only geometry and Normalize",
    )
}
