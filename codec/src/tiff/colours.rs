//! What a TIFF's bands mean, and how those that are not grey or RGB become so.

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use infeed_tensor::DType;
use tiff::tags::Tag;

use super::chunks::JPEG;
use super::directory::{Directory, Values};
use super::layout::Layout;
use super::{damaged, unsupported};
use crate::Error;

const YCBCR_RANGES: Tag = Tag::Unknown(532);

#[derive(Clone, Copy)]
pub(super) enum Colours<'a> {
    Grey,
    /// Grey in which 0 is white.
    Inverted,
    Rgb,
    /// All the reds, then the greens, then the blues, in 16 bits.
    Palette(Values<'a>),
    Cmyk,
    YCbCr,
}

impl<'a> Colours<'a> {
    pub(super) fn read(tags: &Directory<'a>, layout: &Layout) -> Result<Self, Error> {
        let is_short = matches!(layout.dtype, DType::UInt8 | DType::UInt16);
        let colours = match tags.number(Tag::PhotometricInterpretation) {
            Some(0) if is_short => Self::Inverted,
            Some(0 | 1 | 4) => Self::Grey,
            Some(2) => Self::Rgb,
            Some(3) if is_short => {
                let palette = tags.find(Tag::ColorMap).filter(|it| it.len() >= 3);
                Self::Palette(palette.ok_or_else(|| damaged("its palette is missing or cut off"))?)
            }
            Some(5) if is_short && layout.bits >= 8 && layout.bands >= 4 => Self::Cmyk,
            Some(6) if layout.bands == 1 => Self::Grey,
            Some(6) if is_short && layout.bits == 8 => {
                check_ycbcr(tags, layout)?;
                Self::YCbCr
            }
            Some(number) => {
                let name = match number {
                    3 => "a palette",
                    5 => "CMYK or other inks",
                    6 => "YCbCr",
                    8..=10 => "Lab colours",
                    _ => &format!("photometric interpretation {number}"),
                };
                return Err(unsupported(format_args!("{name} in {}", layout.dtype)));
            }
            None => return Err(unsupported("no tag that says what its colours are")),
        };
        if layout.bands < colours.bands() {
            return Err(damaged("it has fewer bands than its colours need"));
        }
        Ok(colours)
    }

    /// The bands that a colour takes, without alpha.
    pub(super) fn bands(self) -> usize {
        match self {
            Self::Grey | Self::Inverted | Self::Palette(_) => 1,
            Self::Rgb | Self::YCbCr => 3,
            Self::Cmyk => 4,
        }
    }
}

/// Only JPEG's kind of YCbCr is converted, and only the JPEG decoder fills in subsampled chroma.
fn check_ycbcr(tags: &Directory, layout: &Layout) -> Result<(), Error> {
    let is_jpeg = tags.number(Tag::Compression) == Some(JPEG);
    let is_full = tags.find(Tag::ChromaSubsampling).is_some_and(|it| it.iter().eq([1, 1]));
    if !(is_full || is_jpeg && layout.chunk_bands > 1) {
        return Err(unsupported("subsampled YCbCr outside a JPEG"));
    }
    let is_usual = |ranges: Values| {
        let whole = |at: usize| ranges.get(2 * at)?.checked_div(ranges.get(2 * at + 1)?);
        (0..6).map(whole).eq([0, 255, 128, 255, 128, 255].map(Some))
    };
    if !is_jpeg && !tags.find(YCBCR_RANGES).is_none_or(is_usual) {
        return Err(unsupported("YCbCr with a range of its own"));
    }
    Ok(())
}

/// `UInt8` or `UInt16`.
pub(super) trait Level: Pod + Into<u32> {
    const WHITE: u32;

    fn new(level: u32) -> Self;
}

impl Level for u8 {
    const WHITE: u32 = 255;

    fn new(level: u32) -> Self {
        level as Self
    }
}

impl Level for u16 {
    const WHITE: u32 = 65_535;

    fn new(level: u32) -> Self {
        level as Self
    }
}

/// Changes each pixel's first bands to grey or RGB, where they lie. Palettes are left alone.
pub(super) fn convert<T: Level>(colours: Colours, layout: &Layout, image: &mut [u8]) {
    let pixels = cast_slice_mut::<u8, T>(image).chunks_exact_mut(layout.bands);
    match colours {
        Colours::Inverted => {
            let white = (1 << layout.bits) - 1;
            pixels.for_each(|pixel| pixel[0] = T::new(white - pixel[0].into()));
        }
        Colours::Cmyk => pixels.for_each(|pixel| {
            let level = |value: T| value.into() as f32;
            let (white, light) = (T::WHITE as f32, 1.0 - level(pixel[3]) / T::WHITE as f32);
            for ink in &mut pixel[..3] {
                *ink = T::new(((white - level(*ink)) * light) as u32);
            }
            pixel.copy_within(4.., 3);
        }),
        Colours::YCbCr => pixels.for_each(|pixel| {
            // The factors are libjpeg's, in 16 fractional bits.
            let [y, b, r] = [0, 1, 2].map(|band| pixel[band].into() as i32);
            let (b, r) = (b - 128, r - 128);
            let changes = [91_881 * r, -22_554 * b - 46_802 * r, 116_130 * b];
            for (out, change) in pixel.iter_mut().zip(changes) {
                *out = T::new((y + ((change + 0x8000) >> 16)).clamp(0, 255) as u32);
            }
        }),
        Colours::Grey | Colours::Rgb | Colours::Palette(_) => {}
    }
}

/// Writes 8-bit RGB for each index, and the band after it if there are four `channels`.
pub(super) fn look_up<T: Level>(
    palette: Values,
    layout: &Layout,
    image: &[u8],
    channels: usize,
    out: &mut [u8],
) {
    let len = palette.len() / 3;
    let colour =
        |index| [0, 1, 2].map(|band| (palette.get(band * len + index).unwrap_or(0) >> 8) as u8);
    let colours: Vec<[u8; 3]> = (0..len.min(1 << layout.bits)).map(colour).collect();
    let pixels = cast_slice::<u8, T>(image).chunks_exact(layout.bands);
    for (pixel, out) in pixels.zip(out.chunks_exact_mut(channels)) {
        out[..3].copy_from_slice(colours.get(pixel[0].into() as usize).unwrap_or(&[0; 3]));
        if let Some(alpha) = out.get_mut(3) {
            *alpha = (pixel[1].into() * 255 / ((1 << layout.bits) - 1)) as u8;
        }
    }
}

/// Divides each pixel's colours by its last channel.
pub(super) fn unpremultiply(values: &mut [u8], dtype: DType, channels: usize) {
    fn divide<T: Pod + PartialEq>(values: &mut [u8], channels: usize, by: impl Fn(T, T) -> T) {
        for pixel in cast_slice_mut::<u8, T>(values).chunks_exact_mut(channels) {
            if let [colours @ .., alpha] = pixel
                && *alpha != T::zeroed()
            {
                colours.iter_mut().for_each(|colour| *colour = by(*colour, *alpha));
            }
        }
    }
    let integer = |colour: u32, alpha: u32, max: u32| (colour * max / alpha).min(max);
    match dtype {
        DType::UInt8 => divide(values, channels, |c: u8, a| integer(c.into(), a.into(), 255) as u8),
        DType::UInt16 => {
            divide(values, channels, |c: u16, a| integer(c.into(), a.into(), 65_535) as u16);
        }
        _ => divide(values, channels, |colour: f32, alpha| colour / alpha),
    }
}
