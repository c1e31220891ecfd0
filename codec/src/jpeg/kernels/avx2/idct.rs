//! The inverse DCT of two blocks at once, one in each half of the vectors.
#![allow(unsafe_code)]

use std::arch::x86_64::*;

use bytemuck::{cast, cast_ref};

use super::{couple, shuffle};
use crate::jpeg::block::BlockPair;
use crate::jpeg::entropy::BlockRow;
use crate::jpeg::kernels::basis::{Descale, FLOAT_BASIS, weights};

/// Four lines of each block, as the couples of frequencies (0, 4), (2, 6), (1, 3) and (5, 7).
type Lines = [__m256i; 4];

/// For each sample of a line's first half, the weights of those couples. The first couple's are
/// negated: 32768 is no 16-bit weight, but its negative is.
type Weights = [Lines; 4];

const fn vector_weights(size: usize) -> Weights {
    let (mut vectors, mut sample) = ([[[0; 8]; 4]; 4], 0);
    while sample < size / 2 {
        let w = weights(size)[sample];
        vectors[sample] = [
            [couple(-w[0], -w[4]); 8],
            [couple(w[2], w[6]); 8],
            [couple(w[1], w[3]); 8],
            [couple(w[5], w[7]); 8],
        ];
        sample += 1;
    }
    // SAFETY: both types are plain integers of one size.
    unsafe { std::mem::transmute::<[[[i32; 8]; 4]; 4], Weights>(vectors) }
}

#[target_feature(enable = "avx2")]
pub(in crate::jpeg::kernels) fn inverse_dct<const N: usize>(
    blocks: BlockRow,
    steps: &BlockPair,
    out: &mut [u8],
    stride: usize,
) {
    assert!(stride <= isize::MAX as usize / N && (N - 1) * stride + blocks.len() * N <= out.len());
    let (mut out, mut skips_left) = (out.as_mut_ptr(), blocks.skips_first);
    for pair in blocks.pairs {
        // SAFETY: the blocks' `N` rows end inside `out`, as asserted above.
        unsafe {
            write_pair::<N>(pair, steps, skips_left, out, stride);
            out = out.add(if skips_left { N } else { 2 * N });
        }
        skips_left = false;
    }
}

/// Not inlined: in a loop, the compiler would copy the steps and constants to the stack first,
/// which a chunk's few pairs cannot repay.
///
/// # Safety
///
/// `out` must be valid for `N` rows of one block if `skips_left`, and otherwise of two.
#[inline(never)]
#[target_feature(enable = "avx2")]
unsafe fn write_pair<const N: usize>(
    pair: &BlockPair,
    steps: &BlockPair,
    skips_left: bool,
    out: *mut u8,
    stride: usize,
) {
    let mut rows = transform_pair::<N>(pair, steps);
    let write = |rows: [__m128i; N], len: usize| {
        for (y, row) in rows.into_iter().enumerate() {
            let row: [u8; 16] = cast(row);
            // SAFETY: by the caller's promise.
            unsafe { out.add(y * stride).copy_from_nonoverlapping(row.as_ptr(), len) };
        }
    };
    if skips_left {
        let right: __m128i = cast(const { right_block(N) });
        rows.iter_mut().for_each(|row| *row = _mm_shuffle_epi8(*row, right));
        write(rows, N);
    } else {
        write(rows, 2 * N);
    }
}

/// The shuffle that moves the right block's part of a row to the front.
const fn right_block(size: usize) -> [u64; 2] {
    [0x0706_0504_0302_0100 + 0x0101_0101_0101_0101 * size as u64, 0]
}

/// `N` rows, each starting with `N` samples of the left block and `N` of the right.
#[inline]
#[target_feature(enable = "avx2")]
fn transform_pair<const N: usize>(pair: &BlockPair, steps: &BlockPair) -> [__m128i; N] {
    let (pair, steps): (&[__m256i; 8], &[__m256i; 8]) = (cast_ref(pair), cast_ref(steps));
    let load = |vector: usize| _mm256_mullo_epi16(pair[vector], steps[vector]);
    let even = transform::<N>([load(0), load(2), load(4), load(6)], Descale::columns(N));
    let odd = transform::<N>([load(1), load(3), load(5), load(7)], Descale::columns(N));
    let row = |y: usize| _mm256_packs_epi32(even[y % N], odd[y % N]);
    let mut out = [_mm_setzero_si128(); N];
    for (half, out) in out.chunks_mut(4).enumerate() {
        let y = 4 * half;
        let lines = transpose([row(y), row(y + 1), row(y + 2), row(y + 3)]);
        let rows = to_rows(transform::<N>(lines, Descale::rows(N)));
        out.copy_from_slice(&rows[..out.len()]);
    }
    out
}

/// One pass, giving each of the `N` samples of the lines in 32 bits.
#[inline]
#[target_feature(enable = "avx2")]
fn transform<const N: usize>([f04, f26, f13, f57]: Lines, descale: Descale) -> [__m256i; N] {
    // Hidden from the compiler, the weights are read from memory by the instructions that use them.
    // Otherwise they are spilled to the stack, unaligned, where one may straddle two pages.
    let weights = std::hint::black_box(const { &vector_weights(N) });
    let weigh = _mm256_madd_epi16;
    let mut samples = [_mm256_setzero_si256(); N];
    for (sample, w) in weights.iter().enumerate().take(N / 2) {
        // The even frequencies are symmetric once more, which saves half of their products.
        let mirrored = sample.min(N / 2 - 1 - sample);
        let low = weigh(f04, weights[mirrored][0]);
        let low = _mm256_sub_epi32(_mm256_set1_epi32(descale.bias), low);
        let high = weigh(f26, weights[mirrored][1]);
        let even = if sample == mirrored {
            _mm256_add_epi32(low, high)
        } else {
            _mm256_sub_epi32(low, high)
        };
        let odd = _mm256_add_epi32(weigh(f13, w[2]), weigh(f57, w[3]));
        let shift = _mm_cvtsi32_si128(descale.shift);
        samples[sample] = _mm256_sra_epi32(_mm256_add_epi32(even, odd), shift);
        samples[N - 1 - sample] = _mm256_sra_epi32(_mm256_sub_epi32(even, odd), shift);
    }
    samples
}

/// Turns four rows, each of four couples, into the lines of the second pass.
#[inline]
#[target_feature(enable = "avx2")]
fn transpose([a, b, c, d]: [__m256i; 4]) -> Lines {
    let (ab_low, ab_high) = (_mm256_unpacklo_epi32(a, b), _mm256_unpackhi_epi32(a, b));
    let (cd_low, cd_high) = (_mm256_unpacklo_epi32(c, d), _mm256_unpackhi_epi32(c, d));
    [
        _mm256_unpacklo_epi64(ab_low, cd_low),
        _mm256_unpackhi_epi64(ab_low, cd_low),
        _mm256_unpacklo_epi64(ab_high, cd_high),
        _mm256_unpackhi_epi64(ab_high, cd_high),
    ]
}

/// Clamps `N` columns of four rows to bytes, and puts the two blocks' rows side by side.
#[inline]
#[target_feature(enable = "avx2")]
fn to_rows<const N: usize>(columns: [__m256i; N]) -> [__m128i; 4] {
    let four_columns = |x: usize| {
        let two = |x: usize| _mm256_packs_epi32(columns[x % N], columns[(x + 1) % N]);
        let by_column = _mm256_packus_epi16(two(x), two(x + 2));
        shuffle(by_column, [0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15])
    };
    let halves = |rows| [_mm256_castsi256_si128(rows), _mm256_extracti128_si256::<1>(rows)];
    if N == 8 {
        let (left, right) = (four_columns(0), four_columns(4));
        let [a, b] =
            halves(_mm256_permute4x64_epi64::<0b11_01_10_00>(_mm256_unpacklo_epi32(left, right)));
        let [c, d] =
            halves(_mm256_permute4x64_epi64::<0b11_01_10_00>(_mm256_unpackhi_epi32(left, right)));
        return [a, b, c, d];
    }
    let [left, right] = halves(four_columns(0));
    let (mut upper, lower) = (_mm_unpacklo_epi32(left, right), _mm_unpackhi_epi32(left, right));
    if N == 2 {
        upper = _mm_shufflehi_epi16::<0b10_00>(_mm_shufflelo_epi16::<0b10_00>(upper));
    }
    [upper, _mm_srli_si128::<8>(upper), lower, _mm_srli_si128::<8>(lower)]
}

/// The same sums in the same order as the portable twin's.
#[target_feature(enable = "avx2")]
pub(in crate::jpeg::kernels) fn float_inverse_dct(
    block: &[i16; 64],
    steps: &[f32; 64],
) -> [[f32; 8]; 8] {
    let mut values = [_mm256_setzero_ps(); 8];
    for ((value, &row), &steps) in
        values.iter_mut().zip(block.as_chunks::<8>().0).zip(steps.as_chunks::<8>().0)
    {
        *value = _mm256_mul_ps(_mm256_cvtepi32_ps(_mm256_cvtepi16_epi32(cast(row))), cast(steps));
    }
    // In memory, from where a load broadcasts them for free.
    let values: &[[f32; 8]; 8] = std::hint::black_box(cast_ref(&values));
    let add =
        |sum, weight: f32, row| _mm256_add_ps(sum, _mm256_mul_ps(_mm256_set1_ps(weight), row));
    let mut samples = [_mm256_setzero_ps(); 8];
    for (frequencies, weights) in values.iter().zip(std::hint::black_box(&FLOAT_BASIS)) {
        let mut row = _mm256_setzero_ps();
        for (&value, &basis) in frequencies.iter().zip(&FLOAT_BASIS) {
            row = add(row, value, cast(basis));
        }
        for (sum, &weight) in samples.iter_mut().zip(weights) {
            *sum = add(*sum, weight, row);
        }
    }
    samples.iter_mut().for_each(|sum| *sum = _mm256_add_ps(*sum, _mm256_set1_ps(128.0)));
    cast(samples)
}
