//! Changes the channels and the depth of pixels, with the formulas of Pillow's `convert`.
//!
//! One to four channels mean grey, grey and alpha, RGB, and RGBA. Alpha is dropped without
//! blending, and is opaque where the source has none. More channels only change their depth.

use bytemuck::Pod;
use infeed_tensor::{DType, Pixels};

use crate::Error;
use crate::scratch::{SLACK, Scratch};

/// Gives `source` the channels and the type asked for, which is its own type or `UInt8`.
pub(crate) fn convert<'a>(
    source: Pixels<'a>,
    channels: usize,
    dtype: DType,
    scratch: &'a mut Scratch,
) -> Result<Pixels<'a>, Error> {
    if (source.channels(), source.dtype()) == (channels, dtype) {
        return Ok(source);
    }
    let out = scratch.take(source.size().area() * channels * dtype.size() + SLACK)?;
    match (source.dtype(), dtype) {
        (DType::UInt16, DType::UInt16) => map(source, channels, out, |value: u16| value),
        (DType::Float32, DType::Float32) => map(source, channels, out, |value: f32| value),
        (DType::UInt16, _) => map(source, channels, out, |v: u16| ((v as u32 + 128) / 257) as u8),
        (DType::Float32, _) => map(source, channels, out, |v: f32| (v * 255.0 + 0.5) as u8),
        _ => map(source, channels, out, |value: u8| value),
    }
    Ok(Pixels::packed(out, dtype, source.size(), channels))
}

trait Sample: Pod {
    const OPAQUE: Self;

    fn luma(rgb: [Self; 3]) -> Self;
}

fn integer_luma([r, g, b]: [u32; 3]) -> u32 {
    (r * 19_595 + g * 38_470 + b * 7_471 + 0x8000) >> 16
}

impl Sample for u8 {
    const OPAQUE: Self = Self::MAX;

    fn luma(rgb: [Self; 3]) -> Self {
        integer_luma(rgb.map(u32::from)) as Self
    }
}

impl Sample for u16 {
    const OPAQUE: Self = Self::MAX;

    fn luma(rgb: [Self; 3]) -> Self {
        integer_luma(rgb.map(u32::from)) as Self
    }
}

impl Sample for f32 {
    const OPAQUE: Self = 1.0;

    fn luma([r, g, b]: [Self; 3]) -> Self {
        r * 0.299 + g * 0.587 + b * 0.114
    }
}

fn map<S: Pod, T: Sample>(source: Pixels, channels: usize, out: &mut [u8], depth: impl Fn(S) -> T) {
    let len = source.size().area() * channels * size_of::<T>();
    let out: &mut [T] = bytemuck::cast_slice_mut(&mut out[..len]);
    for (row, out) in source.rows().zip(out.chunks_exact_mut(source.size().width * channels)) {
        let row: &[S] = bytemuck::cast_slice(row);
        // The common cases have their own copies of the loop, which the compiler vectorises.
        match (source.channels(), channels) {
            (from, to) if from == to => {
                out.iter_mut().zip(row).for_each(|(out, &value)| *out = depth(value));
            }
            (1, 3) => map_row(row, 1, out, 3, &depth),
            (3, 1) => map_row(row, 3, out, 1, &depth),
            (4, 3) => map_row(row, 4, out, 3, &depth),
            (from, to) => map_row(row, from, out, to, &depth),
        }
    }
}

#[inline(always)]
fn map_row<S: Pod, T: Sample>(
    row: &[S],
    from: usize,
    out: &mut [T],
    to: usize,
    depth: impl Fn(S) -> T,
) {
    for (pixel, out) in row.chunks_exact(from).zip(out.chunks_exact_mut(to)) {
        let rgb = || [depth(pixel[0]), depth(pixel[1]), depth(pixel[2])];
        match (from >= 3, to >= 3) {
            (true, true) => out[..3].copy_from_slice(&rgb()),
            (true, false) => out[0] = T::luma(rgb()),
            (false, true) => out[..3].fill(depth(pixel[0])),
            (false, false) => out[0] = depth(pixel[0]),
        }
        if to.is_multiple_of(2) {
            out[to - 1] = if from.is_multiple_of(2) { depth(pixel[from - 1]) } else { T::OPAQUE };
        }
    }
}
