//! Checking, resizing and encoding a sample's images.

use infeed_augment::ops::{CenterCrop, Interpolation, Resize};
use infeed_augment::{Chain, Input, Key, Layout, Op, Plan, Scratch, interleave};
use infeed_catalog::{Sample, Values};
use infeed_codec::{Decoder, Format, Options, Orientation, Request, encode_jpeg, encode_png};
use infeed_tensor::{DType, Pixels, Rect, Size};

use super::ConvertOptions;
use super::options::ImageFormat;
use super::placement::Placement;
use crate::raw::RawForm;
use crate::records::check_image;

const DEFAULT_QUALITY: u8 = 95;

/// Why an image cannot be converted.
pub type Fault = Box<dyn std::error::Error>;

/// What an image is to its sample.
#[derive(Clone, Copy)]
pub enum Role {
    Picture,
    /// Labels, which must not be blended, and which must first be turned as their picture was.
    Mask(Orientation),
}

/// What one thread keeps from image to image.
#[derive(Default)]
pub struct ImageConverter {
    decoder: Decoder,
    plan: Plan,
    scratch: Scratch,
    /// Of the widest type, so that it is aligned for any.
    pixels: Vec<u16>,
}

/// An image after [`ImageConverter::change`].
pub struct Changed {
    /// `None` if it needed no change.
    pub bytes: Option<Vec<u8>>,
    pub placement: Placement,
    pub channels: usize,
    pub dtype: DType,
}

impl ImageConverter {
    /// Makes sure that an image can be decoded, and gives its seek points if they are wanted.
    pub fn check(&mut self, bytes: &[u8], seek_points: bool) -> Result<Option<Vec<u8>>, Fault> {
        // Reading through a JPEG costs far more than copying it, and most damage is a lost end.
        if !seek_points && bytes.ends_with(b"\xff\xd9") && Format::of(bytes) == Some(Format::Jpeg) {
            self.decoder.open(bytes, Options::default())?;
            return Ok(None);
        }
        Ok(check_image(&mut self.decoder, bytes)?.filter(|_| seek_points))
    }

    pub fn change(
        &mut self,
        role: Role,
        bytes: &[u8],
        options: &ConvertOptions,
    ) -> Result<Changed, Fault> {
        if let Role::Mask(orientation) = role
            && !orientation.is_upright()
        {
            let turned = self.turn(bytes, orientation)?;
            let changed = self.change(Role::Mask(Orientation::default()), &turned, options)?;
            return Ok(Changed { bytes: changed.bytes.or(Some(turned)), ..changed });
        }
        let is_mask = matches!(role, Role::Mask(_));
        let stored = self.decoder.open(bytes, Options { labels: is_mask, ..Options::default() })?;
        let (stored_size, stored_channels) = (stored.size(), stored.stored_channels());
        let format = match options.format {
            Some(ImageFormat::Raw) => ImageFormat::Raw,
            _ if is_mask => ImageFormat::Png,
            Some(format) => format,
            None if matches!(options.channels, Some(2 | 4)) => ImageFormat::Png,
            None if options.quality.is_some() || stored.format() == Format::Jpeg => {
                ImageFormat::Jpeg
            }
            None => ImageFormat::Png,
        };
        drop(stored);
        let channels = options.channels.filter(|_| !is_mask).unwrap_or(match format {
            _ if is_mask => stored_channels,
            ImageFormat::Jpeg if stored_channels < 3 => 1,
            ImageFormat::Jpeg => 3,
            // Raw pixels cannot say how many channels they have, so all must have the same.
            ImageFormat::Raw if options.layout.stack.is_empty() => 3,
            ImageFormat::Raw => 1,
            ImageFormat::Png => stored_channels,
        });
        let decoding = Options {
            channels,
            labels: is_mask,
            apply_exif_orientation: true,
            keep_depth: format != ImageFormat::Jpeg,
            ..Options::default()
        };
        let encoded = self.decoder.open(bytes, decoding)?;
        let dtype = if encoded.dtype() == DType::UInt8 { DType::UInt8 } else { DType::UInt16 };

        let ops = ops_for(encoded.size(), is_mask, options);
        let input = Input { size: Some(encoded.size()), channels };
        let chain = Chain::new(&ops, input, Some(dtype), Layout::ChannelsLast)?;
        chain.plan(encoded.size(), Key::new(0), &mut self.plan)?;
        let size = Size::new(chain.shape()[0], chain.shape()[1]);
        let placement = Placement {
            stored: stored_size,
            upright: encoded.size(),
            orientation: encoded.orientation(),
            output: size,
            is_square: options.square,
        };
        if placement.is_unchanged() && !options.reencodes_all() {
            return Ok(Changed { bytes: None, placement, channels, dtype });
        }

        let reduction = self.plan.reduce(encoded.max_reduction());
        let decoded = encoded.decode(&Request { reduction, ..Request::new(self.plan.region()) })?;
        if !is_in_unit_range(decoded.pixels) {
            return Err(
                "its floats lie outside 0 to 1, and would be clipped; copy it unchanged".into()
            );
        }
        let len = size.area() * channels * dtype.size();
        self.pixels.resize(len.div_ceil(2), 0);
        let out = &mut bytemuck::cast_slice_mut(&mut self.pixels)[..len];
        self.plan.run(decoded.pixels, &mut self.scratch, out, &mut |_| {})?;
        let pixels = Pixels::packed(out, dtype, size, channels);
        let bytes = match format {
            ImageFormat::Jpeg => encode_jpeg(pixels, options.quality.unwrap_or(DEFAULT_QUALITY))?,
            ImageFormat::Png => encode_png(pixels)?,
            ImageFormat::Raw => out.to_vec(),
        };
        Ok(Changed { bytes: Some(bytes), placement, channels, dtype })
    }

    /// A mask as a PNG, turned by a tag that it does not have itself.
    fn turn(&mut self, bytes: &[u8], orientation: Orientation) -> Result<Vec<u8>, Fault> {
        let options = Options { labels: true, keep_depth: true, ..Options::default() };
        let channels = self.decoder.open(bytes, options)?.stored_channels();
        let image = self.decoder.open(bytes, Options { channels, ..options })?;
        let whole = Request::new(Rect::whole(image.size()));
        let pixels = image.decode(&whole)?.pixels;
        let (from, pixel_len) = (pixels.size(), channels * pixels.dtype().size());
        let to = orientation.upright_size(from);
        let mut turned = vec![0; to.area() * pixel_len];
        for (y, row) in pixels.rows().enumerate() {
            for (x, pixel) in row.chunks_exact(pixel_len).enumerate() {
                let centre =
                    [(x as f64 + 0.5) / from.width as f64, (y as f64 + 0.5) / from.height as f64];
                let [across, down] = orientation.upright_position(centre);
                let at = (down * to.height as f64) as usize * to.width
                    + (across * to.width as f64) as usize;
                turned[at * pixel_len..][..pixel_len].copy_from_slice(pixel);
            }
        }
        Ok(encode_png(Pixels::packed(&turned, pixels.dtype(), to, channels))?)
    }

    /// Raw images of one size and type as the channels of one.
    pub fn stack(&self, parts: &[Vec<u8>], each: &Changed) -> Result<Vec<u8>, Fault> {
        let size = each.placement.output;
        let mut stacked = vec![0_u16; (parts[0].len() * parts.len()).div_ceil(2)];
        let out = &mut bytemuck::cast_slice_mut(&mut stacked)[..parts[0].len() * parts.len()];
        let parts = parts.iter().map(|part| Pixels::packed(part, each.dtype, size, each.channels));
        interleave(parts, &self.scratch, out)?;
        Ok(out.to_vec())
    }
}

/// Replaces raw pixels with a PNG, and drops the shape that it makes needless.
pub fn encode_raw(sample: &mut Sample, name: &str) -> Result<(), Fault> {
    let Some(Values::Bytes(images)) = sample.features.get(name) else { return Ok(()) };
    let ints = |other: &str| match sample.features.get(other)? {
        Values::Ints(numbers) => Some(numbers.clone()),
        _ => None,
    };
    let encode = |bytes: &Vec<u8>| -> Result<_, Fault> {
        let form = RawForm::stated(name, bytes, ints).ok_or("its size does not fit its shape")?;
        Ok(encode_png(Pixels::packed(&form.unpack(bytes), form.dtype, form.size, form.channels))?)
    };
    let encoded = images.iter().map(encode).collect::<Result<_, _>>()?;
    sample.features.insert(name.into(), Values::Bytes(encoded));
    sample.features.remove(&format!("{name}_shape"));
    Ok(())
}

fn is_in_unit_range(pixels: Pixels) -> bool {
    let fits = |&bytes: &[u8; 4]| (0.0..=1.0).contains(&f32::from_ne_bytes(bytes));
    pixels.dtype() != DType::Float32 || pixels.rows().all(|row| row.as_chunks().0.iter().all(fits))
}

fn ops_for(size: Size, is_mask: bool, options: &ConvertOptions) -> Vec<Op> {
    let shorter = size.height.min(size.width);
    let side = options.resize.filter(|&side| side < shorter || options.square && side > shorter);
    let filter = if is_mask { Interpolation::Nearest } else { Interpolation::Bilinear };
    let crop = options.square.then(|| CenterCrop::new(shorter).into());
    crop.into_iter()
        .chain(side.map(|side| Resize::new(side).interpolation(filter).into()))
        .collect()
}

/// The usual extension for what `bytes` hold.
pub fn extension_for(bytes: &[u8]) -> String {
    match Format::of(bytes) {
        Some(Format::Jpeg) => "jpg".into(),
        Some(format) => format.name().to_lowercase(),
        None => "bin".into(),
    }
}
