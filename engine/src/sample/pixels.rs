//! `Image` and `RawImage` fields: read the header, plan, decode the region, run the plan.

use infeed_augment::{Chain, Input, Key, Layout, Plan, Scratch};
use infeed_codec::{Options, Request};
use infeed_tensor::{DType, Pixels, Size};

use super::stack::Stack;
use super::tools::Shortfall;
use super::{Sample, Tools};
use crate::records::Features;
use crate::spec::ensure;
use crate::stats::{Stage, Stopwatch};
use crate::{Error, Image, RawImage, Result};

/// The size that the least memory cap allows for when the spec states none.
const USUAL_PHOTO: Size = Size::new(512, 512);

pub(super) struct PixelReader {
    /// One, or several whose channels are stacked.
    features: Vec<String>,
    stated_size: Option<Size>,
    channels: usize,
    storage: Storage,
    pub(super) chain: Chain,
}

enum Storage {
    Encoded { options: Options, reduced_idct: bool },
    Raw { dtype: DType, layout: Layout },
}

impl PixelReader {
    pub(super) fn encoded(image: &Image, max_pixels: u64) -> Result<Self> {
        let (stacked, stated_channels) = (image.feature.len(), image.shape.map(|[_, _, c]| c));
        let channels =
            image.channels.or(stated_channels).unwrap_or(if stacked > 1 { stacked } else { 3 });
        let each = channels_each(channels, &image.feature)?;
        ensure(
            each <= 4,
            format_args!(
                "an encoded image has 1 to 4 channels, not {each}; use RawImage, or stack several features"
            ),
        )?;
        let stated_size = image.shape.map(|[height, width, _]| Size::new(height, width));
        let input = Input { size: stated_size, channels };
        let chain =
            Chain::new(&image.ops, input, image.dtype, image.layout).map_err(Error::spec)?;
        let options = Options {
            channels: each,
            max_pixels,
            apply_exif_orientation: image.exif_orientation,
            keep_depth: chain.dtype() != DType::UInt8,
        };
        let storage = Storage::Encoded { options, reduced_idct: image.reduced_idct };
        Ok(Self { features: image.feature.clone(), stated_size, channels, storage, chain })
    }

    pub(super) fn raw(image: &RawImage) -> Result<Self> {
        let [height, width, channels] = image.shape;
        super::check_shape(&image.shape)?;
        channels_each(channels, &image.feature)?;
        let dtype = image.stored_dtype.unwrap_or(DType::UInt8);
        ensure(
            matches!(dtype, DType::UInt8 | DType::UInt16 | DType::Float32),
            format_args!("stored_dtype must be uint8, uint16 or float32, not {dtype}"),
        )?;
        let stated_size = Some(Size::new(height, width));
        let input = Input { size: stated_size, channels };
        let chain =
            Chain::new(&image.ops, input, image.dtype, image.layout).map_err(Error::spec)?;
        let storage = Storage::Raw { dtype, layout: image.stored_layout };
        Ok(Self { features: image.feature.clone(), stated_size, channels, storage, chain })
    }

    pub(super) fn encoded_features(&self) -> &[String] {
        if matches!(self.storage, Storage::Encoded { .. }) { &self.features } else { &[] }
    }

    /// An estimate: how much a sample really needs is known only from its header and its plan.
    pub(super) fn least_scratch(&self) -> usize {
        let size = self.stated_size.unwrap_or(USUAL_PHOTO);
        let (dtype, copies) = match self.storage {
            // Planes and their interleaved form, and coefficients for a progressive JPEG.
            Storage::Encoded { .. } => (DType::UInt8, 4),
            Storage::Raw { dtype, .. } => (dtype, 1),
        };
        let mut plan = Plan::default();
        let planned = (0..16).filter_map(|seed| {
            self.chain
                .plan(size, Key::new(seed), &mut plan)
                .ok()
                .map(|()| plan.memory_needed(dtype))
        });
        let source = size.area().saturating_mul(self.channels * dtype.size() * copies).min(1 << 46);
        source + 2 * planned.max().unwrap_or(0) + (1 << 20)
    }

    pub(super) fn check_features(&self, features: &Features) -> Result<()> {
        self.features.iter().try_for_each(|name| features.only_bytes(name).map(drop))
    }

    /// Fills `out`, and leaves the plan in `tools`.
    pub(super) fn read(
        &self,
        sample: &Sample,
        key: Key,
        tools: &mut Tools,
        out: &mut [u8],
    ) -> Result<()> {
        tools.stopwatch.lap(Stage::Parse);
        tools.with_room(|tools| match self.storage {
            Storage::Raw { dtype, layout } => self.read_raw(sample, key, dtype, layout, tools, out),
            Storage::Encoded { options, reduced_idct } => {
                self.read_encoded(sample, key, options, reduced_idct, tools, out)
            }
        })
    }

    fn read_encoded(
        &self,
        sample: &Sample,
        key: Key,
        options: Options,
        reduced_idct: bool,
        tools: &mut Tools,
        out: &mut [u8],
    ) -> Result<(), Shortfall> {
        let held = tools.held_bytes();
        let Tools { decoder, scratch, plan, stack, allowance, stopwatch } = tools;
        let is_stacked = self.features.len() > 1;
        let mut first = None;
        for (index, name) in self.features.iter().enumerate() {
            let in_feature = |error| {
                Error::data(error)
                    .at(format_args!("feature {:?}", sample.features.stored_name(name)))
            };
            let encoded =
                decoder.open(sample.features.only_bytes(name)?, options).map_err(in_feature)?;
            let (size, dtype) = (encoded.size(), encoded.dtype());
            self.check_size(name, (size, dtype), *first.get_or_insert((size, dtype)))?;
            let mut reduction = 1;
            if index == 0 {
                self.chain.plan(size, key, plan).map_err(Error::data)?;
                if reduced_idct && !is_stacked {
                    reduction = plan.reduce(encoded.max_reduction());
                }
            }
            let store = &sample.seek_stores[sample.features.stored_name(name)];
            let points =
                encoded.uses_seek_points().then(|| store.get(sample.id, sample.checksum)).flatten();
            let request =
                Request { region: plan.region(), reduction, seek_points: points.as_deref() };
            let stacked_bytes = if is_stacked {
                Stack::memory_needed(plan.region().size(), self.channels, dtype)
            } else {
                0
            };
            allowance.cover(
                held,
                encoded.memory_needed(&request) + plan.memory_needed(dtype) + stacked_bytes,
            )?;

            let seekable = encoded.uses_seek_points();
            let decoded = encoded.decode(&request).map_err(in_feature)?;
            match decoded.new_seek_points {
                Some(points) => store.put(sample.id, sample.checksum, points),
                None if points.is_some() => stopwatch.seek_hits += 1,
                None => {}
            }
            stopwatch.seek_misses +=
                u64::from(seekable && (points.is_none() || decoded.new_seek_points.is_some()));
            stopwatch.lap(Stage::Decode);
            if !is_stacked {
                return Ok(run(plan, decoded.pixels, scratch, stopwatch, out)?);
            }
            stack.insert(decoded.pixels, index * options.channels, self.channels);
        }
        Ok(run(plan, stack.pixels(), scratch, stopwatch, out)?)
    }

    fn read_raw(
        &self,
        sample: &Sample,
        key: Key,
        dtype: DType,
        layout: Layout,
        tools: &mut Tools,
        out: &mut [u8],
    ) -> Result<(), Shortfall> {
        let held = tools.held_bytes();
        let Tools { scratch, plan, stack, allowance, stopwatch, .. } = tools;
        let size = self.stated_size.expect("a raw image has a shape");
        self.chain.plan(size, key, plan).map_err(Error::data)?;
        let (region, each) = (plan.region(), self.channels / self.features.len());
        let plane_channels = if layout == Layout::ChannelsFirst { 1 } else { each };
        let is_stacked = plane_channels < self.channels;
        let stacked_bytes =
            if is_stacked { Stack::memory_needed(region.size(), self.channels, dtype) } else { 0 };
        allowance.cover(held, plan.memory_needed(dtype) + stacked_bytes)?;

        for (index, name) in self.features.iter().enumerate() {
            let bytes = sample.features.only_bytes(name)?;
            let expected = size.area() * each * dtype.size();
            if bytes.len() != expected {
                return Err(wrong_raw_length(name, bytes, expected, size, each, dtype).into());
            }
            let planes = bytes.chunks_exact(size.area() * plane_channels * dtype.size());
            for (number, plane) in planes.enumerate() {
                let pixels = Pixels::packed(plane, dtype, size, plane_channels).crop(region);
                if !is_stacked {
                    return Ok(run(plan, pixels, scratch, stopwatch, out)?);
                }
                stack.insert(pixels, index * each + number, self.channels);
            }
        }
        stopwatch.lap(Stage::Decode);
        Ok(run(plan, stack.pixels(), scratch, stopwatch, out)?)
    }

    fn check_size(
        &self,
        name: &str,
        (size, dtype): (Size, DType),
        first: (Size, DType),
    ) -> Result<()> {
        if let Some(stated) = self.stated_size.filter(|&stated| stated != size) {
            return Err(Error::data(format!(
                "the image is {size} but shape says {stated}; drop shape and add an op that fixes \
                 the size, such as Resize"
            )));
        }
        if (size, dtype) != first {
            return Err(Error::data(format!(
                "feature {name:?} is {size} {dtype} but {:?} is {} {}; stacked features must match",
                self.features[0], first.0, first.1,
            )));
        }
        Ok(())
    }
}

fn run(
    plan: &Plan,
    region: Pixels,
    scratch: &mut Scratch,
    stopwatch: &mut Stopwatch,
    out: &mut [u8],
) -> Result<()> {
    plan.run(region, scratch, out, &mut |pass| stopwatch.lap(Stage::Op(pass))).map_err(Error::data)
}

/// The channels that each of the stacked features gives.
fn channels_each(channels: usize, features: &[String]) -> Result<usize> {
    ensure(!features.is_empty(), "it needs the name of a feature")?;
    ensure(channels > 0, "channels must be at least 1")?;
    ensure(
        channels.is_multiple_of(features.len()),
        format_args!(
            "{} stacked features cannot give {channels} channels in equal shares",
            features.len()
        ),
    )?;
    Ok(channels / features.len())
}

fn wrong_raw_length(
    name: &str,
    bytes: &[u8],
    expected: usize,
    size: Size,
    channels: usize,
    dtype: DType,
) -> Error {
    let way_out = match infeed_codec::Format::of(bytes) {
        Some(format) => format!("it looks like a {format} file, so use Image"),
        None => "check shape and stored_dtype".into(),
    };
    Error::data(format!(
        "feature {name:?} holds {} bytes, but {size}x{channels} {dtype} takes {expected}; {way_out}",
        bytes.len(),
    ))
}
