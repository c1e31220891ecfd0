//! The inverse DCT, one block at a time with a line in each lane.

use std::arch::aarch64::*;
use std::array::from_fn;

use bytemuck::{cast, cast_ref};
use infeed_simd::arm::{transpose_bytes, transpose_words};

use crate::jpeg::block::BlockPair;
use crate::jpeg::entropy::BlockRow;
use crate::jpeg::kernels::basis::{Descale, weights};

/// The frequencies 0, 4, 2, 6, 1, 3, 5 and 7 of some lines, in the order of a [`BlockPair`].
type Frequencies<V> = [V; 8];

#[target_feature(enable = "neon")]
pub(in crate::jpeg::kernels) fn inverse_dct<const N: usize>(
    blocks: BlockRow,
    steps: &BlockPair,
    out: &mut [u8],
    stride: usize,
) {
    for index in 0..blocks.len() {
        let place = index + usize::from(blocks.skips_first);
        let rows = transform_block::<N>(dequantise(&blocks.pairs[place / 2], place % 2, steps));
        for (y, row) in rows[..N].iter().enumerate() {
            out[y * stride + index * N..][..N].copy_from_slice(&row[..N]);
        }
    }
}

/// The rows of the left (0) or right (1) block. A pair keeps each two of them interleaved.
#[inline]
#[target_feature(enable = "neon")]
fn dequantise(pair: &BlockPair, side: usize, steps: &BlockPair) -> Frequencies<int16x8_t> {
    let [pair, steps]: [&[[int16x8_t; 2]; 8]; 2] = [cast_ref(pair), cast_ref(steps)];
    let load = |vector: usize| vmulq_s16(pair[vector][side], steps[vector][0]);
    let mut rows = [vdupq_n_s16(0); 8];
    for y in [0, 2, 4, 6] {
        let (even, odd) = (load(y), load(y + 1));
        (rows[y], rows[y + 1]) = (vuzp1q_s16(even, odd), vuzp2q_s16(even, odd));
    }
    rows
}

/// Rows of samples, of which the first `N` by `N` are the block's.
#[inline]
#[target_feature(enable = "neon")]
fn transform_block<const N: usize>(frequencies: Frequencies<int16x8_t>) -> [[u8; 8]; 8] {
    let rows = transform::<N, 8>(frequencies, const { Descale::columns(N) });
    let columns = transform::<N, N>(transpose_words(rows), const { Descale::rows(N) });
    let bytes: [uint8x16_t; 4] =
        from_fn(|x| vqmovun_high_s16(vqmovun_s16(columns[2 * x]), columns[2 * x + 1]));
    cast(transpose_bytes(bytes, 8))
}

/// One pass over the first `LINES` lanes, which gives `N` samples of each and then zeros.
#[inline]
#[target_feature(enable = "neon")]
fn transform<const N: usize, const LINES: usize>(
    frequencies: Frequencies<int16x8_t>,
    descale: Descale,
) -> [int16x8_t; 8] {
    let low = transform_four::<N>(frequencies.map(|it| vget_low_s16(it)), descale);
    let high = match LINES {
        8 => transform_four::<N>(frequencies.map(|it| vget_high_s16(it)), descale),
        _ => low,
    };
    from_fn(|sample| vcombine_s16(low[sample], high[sample]))
}

/// The same for four lines, whose 32-bit sums fill a vector.
#[inline]
#[target_feature(enable = "neon")]
fn transform_four<const N: usize>(
    [f0, f4, f2, f6, f1, f3, f5, f7]: Frequencies<int16x4_t>,
    Descale { bias, shift }: Descale,
) -> [int16x4_t; 8] {
    let weights = const { weights(N) };
    let add = |sum, values, weight: i32| vmlal_n_s16(sum, values, weight as i16);
    let descale = |sum| vqmovn_s32(vshlq_s32(sum, vdupq_n_s32(-shift)));
    // The first weight is the same for every sample, and the only one that may need 17 bits.
    let mean = vmlaq_n_s32(vdupq_n_s32(bias), vmovl_s16(f0), weights[0][0]);
    let mut samples = [vdup_n_s16(0); 8];
    for (sample, w) in weights.iter().enumerate() {
        let even = add(add(add(mean, f4, w[4]), f2, w[2]), f6, w[6]);
        let odd = add(add(add(vmull_n_s16(f1, w[1] as i16), f3, w[3]), f5, w[5]), f7, w[7]);
        samples[sample] = descale(vaddq_s32(even, odd));
        samples[N - 1 - sample] = descale(vsubq_s32(even, odd));
    }
    samples
}
