//! The two types that colours change in: bytes, and aligned floats from 0 to 1.

use bytemuck::Pod;

#[cfg(target_arch = "x86_64")]
use super::avx2;
use super::portable;
use crate::kernels::value::truncate;
use crate::kernels::{Isa, twins};

pub(in crate::kernels) trait Level: Pod + PartialOrd {
    /// White.
    const FULL: f32;
    /// What makes [`clip`](Self::clip) give white for all of the top level's share of the range.
    const HEADROOM: f32;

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
    fn sum(values: &[Self]) -> f64;
    /// The brightness of a pixel by ITU-R 601, as the type would hold it.
    fn luma(rgb: [f32; 3]) -> f32;
    fn greys(isa: Isa, pixels: &[Self], out: &mut [Self]);
    /// Changes RGB pixels, and clips them.
    fn map_rgb(isa: Isa, pixels: &mut [Self], change: impl Fn([f32; 3]) -> [f32; 3]);
}

/// RGB bytes are spread into words, this many at a time, so that plain loops over them vectorise.
const BLOCK: usize = 256;

#[inline(always)]
fn unpacked(word: u32) -> [f32; 3] {
    let level = |shift: u32| (word >> shift & 255) as i32 as f32;
    [level(0), level(8), level(16)]
}

#[inline(always)]
fn byte(value: f32) -> u32 {
    truncate(value, 0.0, 255.0).0 as u32
}

impl Level for u8 {
    const FULL: f32 = 255.0;
    const HEADROOM: f32 = 255.999 / 255.0;

    #[inline(always)]
    fn get(self) -> f32 {
        self.into()
    }

    #[inline(always)]
    fn clip(value: f32) -> Self {
        byte(value) as u8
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
    fn sum(values: &[Self]) -> f64 {
        let mut total = 0;
        for block in values.chunks(1 << 16) {
            total += u64::from(block.iter().map(|&value| u32::from(value)).sum::<u32>());
        }
        total as f64
    }

    /// Every product and sum is exact in an `f32`.
    #[inline(always)]
    fn luma([r, g, b]: [f32; 3]) -> f32 {
        let [red, green, blue] = portable::LUMA.map(|weight| weight as f32 / 65536.0);
        byte(r * red + g * green + (b * blue + 0.5)) as i32 as f32
    }

    #[inline(always)]
    fn greys(isa: Isa, pixels: &[Self], out: &mut [Self]) {
        twins!(isa, greys(pixels, out));
    }

    #[inline(always)]
    fn map_rgb(isa: Isa, pixels: &mut [Self], change: impl Fn([f32; 3]) -> [f32; 3]) {
        let mut words = [0; BLOCK];
        for pixels in pixels.chunks_mut(3 * BLOCK) {
            let words = &mut words[..pixels.len() / 3];
            twins!(isa, spread(pixels, words));
            for word in words.iter_mut() {
                let [r, g, b] = change(unpacked(*word));
                *word = byte(r) | byte(g) << 8 | byte(b) << 16;
            }
            twins!(isa, pack(words, pixels));
        }
    }
}

impl Level for f32 {
    const FULL: f32 = 1.0;
    const HEADROOM: f32 = 1.0;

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
        truncate(self * levels, 0.0, levels - 1.0).0 as f32 / levels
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
    fn luma([r, g, b]: [f32; 3]) -> f32 {
        r * 0.299 + g * 0.587 + b * 0.114
    }

    #[inline(always)]
    fn greys(_: Isa, pixels: &[Self], out: &mut [Self]) {
        out.iter_mut().zip(pixels.as_chunks().0).for_each(|(out, &rgb)| *out = Self::luma(rgb));
    }

    #[inline(always)]
    fn map_rgb(_: Isa, pixels: &mut [Self], change: impl Fn([f32; 3]) -> [f32; 3]) {
        for pixel in pixels.as_chunks_mut().0 {
            let [r, g, b] = change(*pixel);
            *pixel = [Self::clip(r), Self::clip(g), Self::clip(b)];
        }
    }
}
