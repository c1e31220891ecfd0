//! The kernels for x86-64 CPUs with AVX2.

mod colour;
mod idct;

use std::arch::x86_64::*;

use bytemuck::cast;

pub(super) use self::colour::{upsample, ycbcr_to_rgb};
pub(super) use self::idct::{float_inverse_dct, inverse_dct};
use super::portable;

#[target_feature(enable = "avx2,bmi1")]
pub(super) fn unstuff(stuffed: &[u8], out: &mut [u8], wanted: usize) -> (usize, usize) {
    portable::unstuff_by(stuffed, out, wanted, |&bytes: &[u8; 64]| {
        let find =
            |half| _mm256_movemask_epi8(_mm256_cmpeq_epi8(half, _mm256_set1_epi8(-1))) as u32;
        let [low, high]: [__m256i; 2] = cast(bytes);
        let found = u64::from(find(low)) | u64::from(find(high)) << 32;
        (found != 0).then(|| found.trailing_zeros() as usize)
    })
}

/// Multiplies couples of 16-bit values by two weights, and adds each couple up in 32 bits.
#[inline]
#[target_feature(enable = "avx2")]
fn weigh(couples: __m256i, first: i32, second: i32) -> __m256i {
    _mm256_madd_epi16(couples, _mm256_set1_epi32(couple(first, second)))
}

pub(super) const fn couple(first: i32, second: i32) -> i32 {
    second << 16 | first & 0xFFFF
}

/// Rearranges the bytes of each half of a vector in the same way.
#[inline]
#[target_feature(enable = "avx2")]
fn shuffle(bytes: __m256i, order: [i8; 16]) -> __m256i {
    _mm256_shuffle_epi8(bytes, cast([order; 2]))
}
