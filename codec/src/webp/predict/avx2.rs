//! Predicting a macroblock's luma block by block, in AVX2. A vector holds one block, and no branch
//! depends on its mode.

use std::arch::x86_64::*;

use bytemuck::cast;

use super::{Border, SOURCES, TWO};
use crate::webp::modes::Mode;
use crate::webp::transform::Residuals;

/// How a shuffle asks for a zero.
const NONE: i8 = -1;

/// The rows of its samples.
#[target_feature(enable = "avx2")]
pub(super) fn blocks(border: &Border, modes: &[Mode; 16], residuals: &Residuals) -> [[u8; 16]; 16] {
    // Of a neighbour, only the last row or the last column counts.
    let [lefts, tops]: [[i32; 4]; 2] = cast([border.left, border.above]);
    let mut above = [_mm_set1_epi32(cast(border.beyond)); 5];
    for (above, &row) in above.iter_mut().zip(&tops) {
        *above = _mm_set1_epi32(row);
    }
    let (mut rows, mut first_corner) = ([[0; 16]; 16], _mm_set1_epi8(border.corner as i8));
    for (row, out) in rows.as_chunks_mut::<4>().0.iter_mut().enumerate() {
        let mut left =
            pick(_mm_set1_epi32(lefts[row]), [0, 0, 0, 0, 1, 1, 1, 1, 2, 2, 2, 2, 3, 3, 3, 3]);
        let mut corner = std::mem::replace(&mut first_corner, left);
        for column in 0..4 {
            let (block, around) =
                (4 * row + column, around(left, corner, above[column], above[column + 1]));
            let sums = _mm256_add_epi16(predict(modes[block], around), cast(residuals[block]));
            left =
                _mm_packus_epi16(_mm256_castsi256_si128(sums), _mm256_extracti128_si256::<1>(sums));
            corner = std::mem::replace(&mut above[column], left);
        }
        let [a, b, c, d, _] = above;
        let [ab, cd] = [_mm_unpacklo_epi32(a, b), _mm_unpacklo_epi32(c, d)];
        let upper = [_mm_unpacklo_epi64(ab, cd), _mm_unpackhi_epi64(ab, cd)];
        let [ab, cd] = [_mm_unpackhi_epi32(a, b), _mm_unpackhi_epi32(c, d)];
        *out = cast([upper, [_mm_unpacklo_epi64(ab, cd), _mm_unpackhi_epi64(ab, cd)]]);
    }
    rows
}

/// A block's border as `SOURCES` counts it, with both ends repeated.
#[inline]
#[target_feature(enable = "avx2")]
fn around(left: __m128i, corner: __m128i, above: __m128i, further: __m128i) -> __m128i {
    const O: i8 = NONE;
    let top = _mm_unpackhi_epi32(above, further);
    let top = pick(top, [O, O, O, O, O, O, 8, 9, 10, 11, 12, 13, 14, 15, 15, O]);
    let corner = pick(corner, [O, O, O, O, O, 15, O, O, O, O, O, O, O, O, O, O]);
    let left = pick(left, [15, 15, 11, 7, 3, O, O, O, O, O, O, O, O, O, O, O]);
    _mm_or_si128(_mm_or_si128(top, corner), left)
}

/// In 16 bits.
#[inline]
#[target_feature(enable = "avx2")]
fn predict(mode: Mode, around: __m128i) -> __m256i {
    let (before, after) = (_mm_slli_si128::<1>(around), _mm_srli_si128::<1>(around));
    // Rounding the outer two down first gives the mean of three its exact rounding.
    let excess = _mm_and_si128(_mm_xor_si128(before, after), _mm_set1_epi8(1));
    let threes = _mm_avg_epu8(_mm_sub_epi8(_mm_avg_epu8(before, after), excess), around);
    let sides =
        pick(around, [1, 2, 3, 4, 6, 7, 8, 9, NONE, NONE, NONE, NONE, NONE, NONE, NONE, NONE]);
    let sum = _mm_add_epi16(_mm_sad_epu8(sides, _mm_setzero_si128()), _mm_set1_epi16(4));
    let first = _mm_cvtsi32_si128(0xFF);
    let threes = _mm_blendv_epi8(threes, _mm_srli_epi16::<3>(sum), first);

    let sources: __m128i = cast(SOURCES[usize::from(mode.0)]);
    let means = _mm_blendv_epi8(
        _mm_shuffle_epi8(threes, sources),
        _mm_shuffle_epi8(_mm_avg_epu8(around, after), sources),
        _mm_cmpgt_epi8(sources, _mm_set1_epi8(TWO as i8 - 1)),
    );

    let wide = |order| _mm256_cvtepu8_epi16(pick(around, order));
    let left = wide([4, 4, 4, 4, 3, 3, 3, 3, 2, 2, 2, 2, 1, 1, 1, 1]);
    let rise =
        _mm256_sub_epi16(wide([6, 7, 8, 9, 6, 7, 8, 9, 6, 7, 8, 9, 6, 7, 8, 9]), wide([5; 16]));
    let gradient = _mm256_max_epi16(_mm256_add_epi16(left, rise), _mm256_setzero_si256());
    _mm256_blendv_epi8(
        _mm256_cvtepu8_epi16(means),
        _mm256_min_epi16(gradient, _mm256_set1_epi16(255)),
        _mm256_cmpeq_epi8(_mm256_set1_epi8(mode.0 as i8), _mm256_set1_epi8(Mode::GRADIENT.0 as i8)),
    )
}

#[inline]
#[target_feature(enable = "avx2")]
fn pick(bytes: __m128i, order: [i8; 16]) -> __m128i {
    _mm_shuffle_epi8(bytes, cast(order))
}
