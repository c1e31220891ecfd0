//! The kernels that gain from AVX-512. Each leaves what does not fill its vectors to AVX2.

mod colour;
mod idct;

use std::arch::x86_64::*;

use bytemuck::cast;
use infeed_simd::load;

pub(super) use self::colour::{upsample, ycbcr_to_rgb};
pub(super) use self::idct::inverse_dct;
use super::avx2;

/// Unlike its twins, it does not branch on each `FF`, which comes at random.
#[target_feature(enable = "avx512bw,avx512vbmi2,bmi1,popcnt")]
pub(super) fn unstuff(stuffed: &[u8], out: &mut [u8], wanted: usize) -> (usize, usize) {
    // Whether the next vector starts with a stuffed zero.
    let (mut read, mut written, mut carry) = (0, 0, 0);
    while written < wanted
        && let Some(bytes) = stuffed.get(read..).and_then(<[u8]>::first_chunk::<65>)
        && let Some(copy) = out.get_mut(written..).and_then(<[u8]>::first_chunk_mut::<64>)
    {
        let (vector, next): (__m512i, __m512i) = (load(bytes), load(&bytes[1..]));
        let found = _mm512_cmpeq_epi8_mask(vector, _mm512_set1_epi8(-1));
        if _mm512_mask_test_epi8_mask(found, next, next) != 0 {
            break;
        }
        let kept = !(found << 1 | carry);
        *copy = cast(_mm512_maskz_compress_epi8(kept, vector));
        (read, written, carry) = (read + 64, written + kept.count_ones() as usize, found >> 63);
    }
    read += carry as usize;
    let rest = wanted.saturating_sub(written);
    let (more_read, more_written) = avx2::unstuff(&stuffed[read..], &mut out[written..], rest);
    (read + more_read, written + more_written)
}

/// Adds couples of 16-bit values, each multiplied by two weights, to 32-bit sums.
#[inline]
#[target_feature(enable = "avx512vnni")]
fn add_weighted(sums: __m512i, couples: __m512i, weights: i32) -> __m512i {
    _mm512_dpwssd_epi32(sums, couples, _mm512_set1_epi32(weights))
}
