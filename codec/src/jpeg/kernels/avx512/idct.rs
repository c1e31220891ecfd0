//! The inverse DCT of four blocks at once, one in each quarter of the vectors.
#![allow(unsafe_code)]

use std::arch::x86_64::*;

use bytemuck::{cast, cast_ref};
use infeed_simd::x86::shuffle;

use super::add_weighted;
use crate::jpeg::block::BlockPair;
use crate::jpeg::entropy::BlockRow;
use crate::jpeg::kernels::avx2::{self, couple};
use crate::jpeg::kernels::basis::{Descale, weights};

/// Four lines of each block, as the couples of frequencies (0, 4), (2, 6), (1, 3) and (5, 7).
type Lines = [__m512i; 4];

/// For each sample of a line's first half, the weights of those couples.
const WEIGHTS: [[i32; 4]; 4] = {
    let (mut couples, mut sample) = ([[0; 4]; 4], 0);
    while sample < 4 {
        let w = weights(8)[sample];
        couples[sample] =
            [couple(w[0], w[4]), couple(w[2], w[6]), couple(w[1], w[3]), couple(w[5], w[7])];
        sample += 1;
    }
    couples
};

#[inline]
#[target_feature(enable = "avx512bw,avx512vnni")]
pub(in crate::jpeg::kernels) fn inverse_dct<const N: usize>(
    blocks: BlockRow,
    steps: &BlockPair,
    out: &mut [u8],
    stride: usize,
) {
    if N != 8 || blocks.skips_first {
        return avx2::inverse_dct::<N>(blocks, steps, out, stride);
    }
    let (quads, pairs) = blocks.pairs.as_chunks();
    for (index, quad) in quads.iter().enumerate() {
        write_quad(quad, steps, &mut out[32 * index..], stride);
    }
    if !pairs.is_empty() {
        let out = &mut out[32 * quads.len()..];
        avx2::inverse_dct::<N>(BlockRow { pairs, ..blocks }, steps, out, stride);
    }
}

#[inline(never)]
#[target_feature(enable = "avx512bw,avx512vnni")]
fn write_quad([left, right]: &[BlockPair; 2], steps: &BlockPair, out: &mut [u8], stride: usize) {
    assert!(stride <= isize::MAX as usize / 8 && 7 * stride + 32 <= out.len());
    let vectors = |pair| -> &[__m256i; 8] { cast_ref::<BlockPair, _>(pair) };
    let load = |at: usize| {
        let low = _mm512_castsi256_si512(vectors(left)[at]);
        let values = _mm512_inserti64x4::<1>(low, vectors(right)[at]);
        _mm512_mullo_epi16(values, _mm512_broadcast_i64x4(vectors(steps)[at]))
    };
    let even = transform([load(0), load(2), load(4), load(6)], Descale::columns(8));
    let odd = transform([load(1), load(3), load(5), load(7)], Descale::columns(8));
    let row = |y: usize| _mm512_packs_epi32(even[y], odd[y]);
    for top in [0, 4] {
        let lines = transpose([row(top), row(top + 1), row(top + 2), row(top + 3)]);
        let rows: [[u8; 32]; 4] = cast(to_rows(transform(lines, Descale::rows(8))));
        for (y, row) in rows.into_iter().enumerate() {
            // SAFETY: eight rows end inside `out`, as asserted above.
            unsafe { out.as_mut_ptr().add((top + y) * stride).cast::<[u8; 32]>().write(row) };
        }
    }
}

/// One pass, giving each sample of the lines in 32 bits.
#[inline]
#[target_feature(enable = "avx512bw,avx512vnni")]
fn transform([f04, f26, f13, f57]: Lines, descale: Descale) -> [__m512i; 8] {
    let (bias, shift) = (_mm512_set1_epi32(descale.bias), _mm_cvtsi32_si128(descale.shift));
    let mut samples = [_mm512_setzero_si512(); 8];
    for (sample, [w04, w26, w13, w57]) in WEIGHTS.into_iter().enumerate() {
        let even = add_weighted(add_weighted(bias, f04, w04), f26, w26);
        let odd = add_weighted(_mm512_madd_epi16(f13, _mm512_set1_epi32(w13)), f57, w57);
        samples[sample] = _mm512_sra_epi32(_mm512_add_epi32(even, odd), shift);
        samples[7 - sample] = _mm512_sra_epi32(_mm512_sub_epi32(even, odd), shift);
    }
    samples
}

/// Turns four rows, each of four couples, into the lines of the second pass.
#[inline]
#[target_feature(enable = "avx512f")]
fn transpose([a, b, c, d]: [__m512i; 4]) -> Lines {
    let (ab_low, ab_high) = (_mm512_unpacklo_epi32(a, b), _mm512_unpackhi_epi32(a, b));
    let (cd_low, cd_high) = (_mm512_unpacklo_epi32(c, d), _mm512_unpackhi_epi32(c, d));
    [
        _mm512_unpacklo_epi64(ab_low, cd_low),
        _mm512_unpackhi_epi64(ab_low, cd_low),
        _mm512_unpacklo_epi64(ab_high, cd_high),
        _mm512_unpackhi_epi64(ab_high, cd_high),
    ]
}

/// Clamps eight columns of four rows to bytes, and puts the four blocks' rows side by side.
#[inline]
#[target_feature(enable = "avx512bw")]
fn to_rows(columns: [__m512i; 8]) -> [__m512i; 2] {
    let by_row = _mm512_broadcast_i64x4(shuffle!(|i| i % 4 * 4 + i / 4));
    let four_columns = |x: usize| {
        let two = |x: usize| _mm512_packs_epi32(columns[x], columns[x + 1]);
        _mm512_shuffle_epi8(_mm512_packus_epi16(two(x), two(x + 2)), by_row)
    };
    let (left, right) = (four_columns(0), four_columns(4));
    let upper = _mm512_setr_epi32(0, 16, 4, 20, 8, 24, 12, 28, 1, 17, 5, 21, 9, 25, 13, 29);
    let lower = _mm512_add_epi32(upper, _mm512_set1_epi32(2));
    [_mm512_permutex2var_epi32(left, upper, right), _mm512_permutex2var_epi32(left, lower, right)]
}
