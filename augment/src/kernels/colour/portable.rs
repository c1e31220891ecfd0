//! Changes to the colours of bytes, in plain Rust.

use super::level::{Level, gained, turned};

/// Pillow's weights of red, green and blue in a pixel's brightness, out of 65,536.
pub(super) const LUMA: [u32; 3] = [19595, 38470, 7471];

#[inline(always)]
fn grey(pixel: &[u8; 3]) -> u8 {
    let sum: u32 = pixel.iter().zip(LUMA).map(|(&level, weight)| u32::from(level) * weight).sum();
    ((sum + 0x8000) >> 16) as u8
}

#[inline(always)]
pub(super) fn stretch(values: &mut [u8], centre: f32, factor: f32) {
    values.iter_mut().for_each(|value| *value = u8::clip(centre + factor * (value.get() - centre)));
}

pub(super) fn saturate(pixels: &mut [u8], factor: f32) {
    for pixel in pixels.as_chunks_mut().0 {
        let centre = grey(pixel).into();
        stretch(pixel, centre, factor);
    }
}

pub(super) fn greys(pixels: &[u8], out: &mut [u8]) {
    out.iter_mut().zip(pixels.as_chunks().0).for_each(|(out, pixel)| *out = grey(pixel));
}

/// `sixths` of a turn, out of 4,096.
pub(super) fn turn_hue(pixels: &mut [u8], sixths: i16) {
    // The upper half of a product of 16-bit numbers is one instruction. It has one spare bit.
    let shift =
        |chroma: i16| (((i32::from(chroma << 5) * i32::from(sixths)) >> 16) as i16 + 1) >> 1;
    for pixel in pixels.as_chunks_mut::<3>().0 {
        *pixel = turned(pixel.map(i16::from), shift, i16::abs).map(|level| level as u8);
    }
}

pub(super) fn gain(pixels: &mut [u8], paling: f32, gain: f32) {
    for pixel in pixels.as_chunks_mut::<3>().0 {
        *pixel = gained(pixel.map(f32::from), paling, gain, 255.0).map(|it| u8::clip(it + 0.5));
    }
}
