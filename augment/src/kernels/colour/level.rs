//! The two types that colours change in: bytes, and aligned floats from 0 to 1.

use std::ops::{Add, Sub};

use bytemuck::Pod;

#[cfg(target_arch = "x86_64")]
use super::avx2;
use super::portable;
use crate::kernels::value::Limits;
use crate::kernels::{Isa, twins};

pub(in crate::kernels) trait Level: Pod + PartialOrd {
    /// White.
    const FULL: f32;

    fn get(self) -> f32;
    /// Clips to the range. Bytes drop the fraction.
    fn clip(value: f32) -> Self;
    /// The nearest value that the type can hold.
    fn nearest(value: f64) -> f32;
    /// The smallest value that is not below `level` of 255.
    fn at_least(level: f32) -> Self;
    fn to_byte(self) -> u8;
    fn from_byte(byte: u8) -> Self;
    fn inverted(self) -> Self;
    fn posterized(self, bits: u32) -> Self;
    /// The sum, up to white.
    fn raised(self, by: Self) -> Self;
    fn sum(values: &[Self]) -> f64;
    /// Multiplies each value's distance from `centre`.
    fn stretch(isa: Isa, values: &mut [Self], centre: f32, factor: f32);
    /// The brightness of RGB pixels, by ITU-R 601.
    fn greys(isa: Isa, pixels: &[Self], out: &mut [Self]);
    /// Multiplies each value's distance from its RGB pixel's brightness.
    fn saturate(isa: Isa, pixels: &mut [Self], factor: f32);
    fn turn_hue(isa: Isa, pixels: &mut [Self], turn: f32);
    /// Applies [`gained`] to RGB pixels.
    fn gain(isa: Isa, pixels: &mut [Self], paling: f32, gain: f32);
}

/// Keeps black from dividing by zero.
pub(super) const LEAST_SPAN: f32 = 1e-12;

/// Divides a pixel's saturation by `paling` and multiplies its value by `gain`, up to `white`. The
/// hue stays, so each channel keeps its share of the way down from the largest.
#[inline(always)]
pub(super) fn gained([r, g, b]: [f32; 3], paling: f32, gain: f32, white: f32) -> [f32; 3] {
    let most = r.max(g).max(b);
    let chroma = most - r.min(g).min(b);
    let top = (most * gain).min(white);
    let slope = top / (most * paling).max(chroma).max(LEAST_SPAN);
    [r, g, b].map(|value| top - (most - value) * slope)
}

/// Keeps a pixel's largest and smallest value and moves it around the colour wheel. The hue is held
/// in sixths of a turn times the chroma, which saves a division. `shift` gives the turn in that unit.
#[inline(always)]
pub(super) fn turned<T>([r, g, b]: [T; 3], shift: impl Fn(T) -> T, abs: impl Fn(T) -> T) -> [T; 3]
where
    T: Copy + Default + PartialOrd + Add<Output = T> + Sub<Output = T>,
{
    let larger = |a: T, b: T| if a > b { a } else { b };
    let smaller = |a: T, b: T| if a < b { a } else { b };
    let most = larger(larger(r, g), b);
    let chroma = most - smaller(smaller(r, g), b);
    let (two, three) = (chroma + chroma, chroma + chroma + chroma);
    let from_green_or_blue = if most == g { b - r + two } else { r - g - two };
    let hue = if most == r { g - b } else { from_green_or_blue } + shift(chroma);
    // A channel is full within one sixth of its primary, and empty beyond two.
    let channel = |from_primary: T| {
        let distance = abs(three - abs(abs(from_primary) - three));
        most - smaller(larger(distance - chroma, T::default()), chroma)
    };
    [channel(hue), channel(hue - two), channel(hue + two)]
}

impl Level for u8 {
    const FULL: f32 = 255.0;

    #[inline(always)]
    fn get(self) -> f32 {
        self.into()
    }

    #[inline(always)]
    fn clip(value: f32) -> Self {
        Limits::new(0.0, 255.0).truncate(value).0 as u8
    }

    fn nearest(value: f64) -> f32 {
        value.round() as f32
    }

    fn at_least(level: f32) -> Self {
        level.ceil() as u8
    }

    #[inline(always)]
    fn to_byte(self) -> u8 {
        self
    }

    #[inline(always)]
    fn from_byte(byte: u8) -> Self {
        byte
    }

    #[inline(always)]
    fn inverted(self) -> Self {
        !self
    }

    #[inline(always)]
    fn posterized(self, bits: u32) -> Self {
        self & (0xff00_u32 >> bits) as u8
    }

    #[inline(always)]
    fn raised(self, by: Self) -> Self {
        self.saturating_add(by)
    }

    #[inline(always)]
    fn sum(values: &[Self]) -> f64 {
        let mut total = 0;
        for block in values.chunks(1 << 16) {
            total += u64::from(block.iter().map(|&value| u32::from(value)).sum::<u32>());
        }
        total as f64
    }

    #[inline(always)]
    fn stretch(isa: Isa, values: &mut [Self], centre: f32, factor: f32) {
        twins!(isa, stretch(values, centre, factor));
    }

    #[inline(always)]
    fn greys(isa: Isa, pixels: &[Self], out: &mut [Self]) {
        twins!(isa, greys(pixels, out));
    }

    #[inline(always)]
    fn saturate(isa: Isa, pixels: &mut [Self], factor: f32) {
        twins!(isa, saturate(pixels, factor));
    }

    #[inline(always)]
    fn turn_hue(isa: Isa, pixels: &mut [Self], turn: f32) {
        twins!(isa, turn_hue(pixels, (6.0 * turn * 4096.0).round() as i16));
    }

    #[inline(always)]
    fn gain(isa: Isa, pixels: &mut [Self], paling: f32, gain: f32) {
        twins!(isa, gain(pixels, paling, gain));
    }
}

#[inline(always)]
fn luma([r, g, b]: [f32; 3]) -> f32 {
    r * 0.299 + g * 0.587 + b * 0.114
}

impl Level for f32 {
    const FULL: f32 = 1.0;

    #[inline(always)]
    fn get(self) -> f32 {
        self
    }

    #[inline(always)]
    fn clip(value: f32) -> Self {
        value.clamp(0.0, 1.0)
    }

    fn nearest(value: f64) -> f32 {
        value as f32
    }

    fn at_least(level: f32) -> Self {
        level / 255.0
    }

    #[inline(always)]
    fn to_byte(self) -> u8 {
        u8::clip(self * 255.999)
    }

    #[inline(always)]
    fn from_byte(byte: u8) -> Self {
        f32::from(byte) / 255.0
    }

    #[inline(always)]
    fn inverted(self) -> Self {
        1.0 - self
    }

    #[inline(always)]
    fn posterized(self, bits: u32) -> Self {
        let levels = (1 << bits) as f32;
        Limits::new(0.0, levels - 1.0).truncate(self * levels).0 as f32 / levels
    }

    #[inline(always)]
    fn raised(self, by: Self) -> Self {
        Self::clip(self + by)
    }

    #[inline(always)]
    fn sum(values: &[Self]) -> f64 {
        let mut lanes = [0.0; 16];
        for block in values.chunks(lanes.len()) {
            lanes.iter_mut().zip(block).for_each(|(lane, &value)| *lane += f64::from(value));
        }
        lanes.iter().sum()
    }

    #[inline(always)]
    fn stretch(_: Isa, values: &mut [Self], centre: f32, factor: f32) {
        values
            .iter_mut()
            .for_each(|value| *value = Self::clip(centre + factor * (*value - centre)));
    }

    #[inline(always)]
    fn greys(_: Isa, pixels: &[Self], out: &mut [Self]) {
        out.iter_mut().zip(pixels.as_chunks().0).for_each(|(out, &rgb)| *out = luma(rgb));
    }

    #[inline(always)]
    fn saturate(isa: Isa, pixels: &mut [Self], factor: f32) {
        for pixel in pixels.as_chunks_mut().0 {
            let grey = luma(*pixel);
            Self::stretch(isa, pixel, grey, factor);
        }
    }

    #[inline(always)]
    fn turn_hue(_: Isa, pixels: &mut [Self], turn: f32) {
        for pixel in pixels.as_chunks_mut().0 {
            let [r, g, b] = turned(*pixel, |chroma| chroma * (6.0 * turn), f32::abs);
            *pixel = [Self::clip(r), Self::clip(g), Self::clip(b)];
        }
    }

    #[inline(always)]
    fn gain(_: Isa, pixels: &mut [Self], paling: f32, gain: f32) {
        for pixel in pixels.as_chunks_mut::<3>().0 {
            *pixel = gained(pixel.map(Self::clip), paling, gain, 1.0).map(Self::clip);
        }
    }
}
