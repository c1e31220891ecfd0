//! The kernels in plain Rust, which define their results.

use std::array::from_fn;

use super::basis::{Descale, FLOAT_BASIS, weights};
use super::{Rounding, STEP};
use crate::jpeg::block::BlockPair;
use crate::jpeg::entropy::BlockRow;

pub(super) fn unstuff(stuffed: &[u8], out: &mut [u8], wanted: usize) -> (usize, usize) {
    unstuff_by(stuffed, out, wanted, |&bytes: &[u8; 8]| {
        let word = u64::from_le_bytes(bytes);
        let found = (!word).wrapping_sub(0x0101_0101_0101_0101) & word & 0x8080_8080_8080_8080;
        (found != 0).then(|| found.trailing_zeros() as usize / 8)
    })
}

/// Copies `N` bytes at a time, given a way to find the first `FF` among them.
#[inline(always)]
pub(super) fn unstuff_by<const N: usize>(
    stuffed: &[u8],
    out: &mut [u8],
    wanted: usize,
    find: impl Fn(&[u8; N]) -> Option<usize>,
) -> (usize, usize) {
    let (mut read, mut written) = (0, 0);
    while written < wanted
        && let Some(bytes) = stuffed.get(read..).and_then(<[u8]>::first_chunk)
        && let Some(copy) = out.get_mut(written..).and_then(<[u8]>::first_chunk_mut)
    {
        *copy = *bytes;
        match find(bytes) {
            None => (read, written) = (read + N, written + N),
            Some(at) if stuffed.get(read + at + 1) == Some(&0) => {
                (read, written) = (read + at + 2, written + at + 1);
            }
            Some(at) => return (read + at, written + at),
        }
    }
    (read, written)
}

pub(super) fn inverse_dct<const N: usize>(
    blocks: BlockRow,
    steps: &BlockPair,
    out: &mut [u8],
    stride: usize,
) {
    let steps = steps.block(0);
    for index in 0..blocks.len() {
        let block = blocks.block(index);
        let rows = from_fn(|v| from_fn(|u| block[v * 8 + u].wrapping_mul(steps[v * 8 + u])));
        let rows = transform::<N, 8>(&rows, Descale::columns(N));
        let columns = from_fn(|u| from_fn(|y| rows[y][u]));
        let columns = transform::<N, N>(&columns, Descale::rows(N));
        for y in 0..N {
            let samples: [u8; N] = from_fn(|x| columns[x][y].clamp(0, 255) as u8);
            out[y * stride + index * N..][..N].copy_from_slice(&samples);
        }
    }
}

/// Transforms `LINES` lines at once, from 8 frequencies to `N` samples.
#[inline(always)]
fn transform<const N: usize, const LINES: usize>(
    frequencies: &[[i16; LINES]; 8],
    Descale { bias, shift }: Descale,
) -> [[i16; LINES]; N] {
    let descale = |sum: i32| (sum >> shift).clamp(i16::MIN.into(), i16::MAX.into()) as i16;
    let mut samples = [[0; LINES]; N];
    for (sample, weights) in weights(N).iter().enumerate() {
        let mut sums = [[bias; LINES], [0; LINES]];
        for (frequency, values) in frequencies.iter().enumerate() {
            for (sum, &value) in sums[frequency % 2].iter_mut().zip(values) {
                *sum = sum.wrapping_add(i32::from(value) * weights[frequency]);
            }
        }
        let [even, odd] = sums;
        samples[sample] = from_fn(|line| descale(even[line].wrapping_add(odd[line])));
        samples[N - 1 - sample] = from_fn(|line| descale(even[line].wrapping_sub(odd[line])));
    }
    samples
}

pub(super) fn float_inverse_dct(block: &[i16; 64], steps: &[f32; 64]) -> [[f32; 8]; 8] {
    let add = |sums: &mut [f32; 8], weight: f32, row: &[f32; 8]| {
        sums.iter_mut().zip(row).for_each(|(sum, value)| *sum += weight * value);
    };
    let mut samples = [[0.0; 8]; 8];
    for (v, weights) in FLOAT_BASIS.iter().enumerate() {
        let mut row = [0.0; 8];
        for (u, basis) in FLOAT_BASIS.iter().enumerate() {
            add(&mut row, f32::from(block[v * 8 + u]) * steps[v * 8 + u], basis);
        }
        samples.iter_mut().zip(weights).for_each(|(sums, &weight)| add(sums, weight, &row));
    }
    samples.map(|row| row.map(|sum| sum + 128.0))
}

pub(super) fn upsample(near: &[u8], far: &[u8], rounding: Rounding, out: &mut [u8]) {
    let couples = out.as_chunks_mut::<2>().0;
    let (near, far) = (&near[..couples.len() + 2], &far[..couples.len() + 2]);
    let column = |x: usize| 3 * u16::from(near[x]) + u16::from(far[x]);
    for (x, couple) in couples.iter_mut().enumerate() {
        let sample =
            |side: usize| 3 * column(x + 1) + column(x + 2 * side) + u16::from(rounding[side]);
        *couple = [(sample(0) >> 4) as u8, (sample(1) >> 4) as u8];
    }
}

pub(super) fn ycbcr_to_rgb([y, cb, cr]: [&[u8]; 3], out: &mut [u8], spacing: usize) {
    let [y, cb, cr] = [y, cb, cr].map(|row| row.as_chunks::<STEP>().0);
    for (step, ((y, cb), cr)) in y.iter().zip(cb).zip(cr).enumerate() {
        let pixels = out[step * spacing..][..3 * STEP].as_chunks_mut().0;
        for (((pixel, &y), &cb), &cr) in pixels.iter_mut().zip(y).zip(cb).zip(cr) {
            let (cb, cr) = (i32::from(cb) - 128, i32::from(cr) - 128);
            let channel =
                |chroma: i32| (i32::from(y) + ((chroma + 0x8000) >> 16)).clamp(0, 255) as u8;
            *pixel =
                [channel(91_881 * cr), channel(-22_554 * cb - 46_802 * cr), channel(116_130 * cb)];
        }
    }
}
