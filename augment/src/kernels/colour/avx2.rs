//! Loops over RGB bytes, in AVX2.

use std::arch::x86_64::*;

use bytemuck::cast;

use super::portable::{self, LUMA};
use crate::kernels::x86::load;

/// A shuffle's way of asking for a zero.
const ZERO: u8 = 0x80;

/// Eight pixels as words, each with the channels that `order` names.
#[inline]
#[target_feature(enable = "avx2")]
fn words(pixels: &[u8; 24], order: [u8; 4]) -> __m256i {
    // The upper lane is loaded four bytes early, so as to end with the pixels.
    let shuffle: [u8; 32] =
        std::array::from_fn(|i| order[i % 4] + (i / 4 % 4 * 3 + i / 16 * 4) as u8);
    _mm256_shuffle_epi8(_mm256_set_m128i(load(&pixels[8..]), load(pixels)), cast(shuffle))
}

#[target_feature(enable = "avx2")]
pub(super) fn spread(pixels: &[u8], out: &mut [u32]) {
    let ((pixels, pixels_left), (out, out_left)) = (pixels.as_chunks(), out.as_chunks_mut::<8>());
    for (out, pixels) in out.iter_mut().zip(pixels) {
        *out = cast(words(pixels, [0, 1, 2, ZERO]));
    }
    portable::spread(pixels_left, out_left);
}

#[target_feature(enable = "avx2")]
pub(super) fn pack(words: &[u32], pixels: &mut [u8]) {
    let shuffle: [u8; 32] = std::array::from_fn(|i| (i % 16 / 3 * 4 + i % 16 % 3) as u8);
    let ((words, words_left), (pixels, pixels_left)) =
        (words.as_chunks::<8>(), pixels.as_chunks_mut::<24>());
    for (pixels, &words) in pixels.iter_mut().zip(words) {
        let lanes = _mm256_shuffle_epi8(cast(words), cast(shuffle));
        let packed = _mm256_permutevar8x32_epi32(lanes, _mm256_setr_epi32(0, 1, 2, 4, 5, 6, 0, 0));
        pixels.copy_from_slice(&cast::<_, [u8; 32]>(packed)[..24]);
    }
    portable::pack(words_left, pixels_left);
}

#[target_feature(enable = "avx2")]
pub(super) fn greys(pixels: &[u8], out: &mut [u8]) {
    // Green's weight is too large for an `i16`, so half of it goes with each of the others.
    let with_green = |weight: u32| _mm256_set1_epi32((weight | (LUMA[1] / 2) << 16) as i32);
    let eight = |pixels: &[u8; 24]| {
        let red = _mm256_madd_epi16(words(pixels, [0, ZERO, 1, ZERO]), with_green(LUMA[0]));
        let blue = _mm256_madd_epi16(words(pixels, [2, ZERO, 1, ZERO]), with_green(LUMA[2]));
        let sum = _mm256_add_epi32(_mm256_add_epi32(red, blue), _mm256_set1_epi32(0x8000));
        _mm256_srli_epi32::<16>(sum)
    };
    let (out, out_left) = out.as_chunks_mut::<32>();
    let (pixels, pixels_left) = pixels.split_at(out.len() * 96);
    for (out, [a, b, c, d]) in out.iter_mut().zip(pixels.as_chunks().0.as_chunks().0) {
        let halves =
            [_mm256_packs_epi32(eight(a), eight(b)), _mm256_packs_epi32(eight(c), eight(d))];
        let order = _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7);
        *out = cast(_mm256_permutevar8x32_epi32(_mm256_packus_epi16(halves[0], halves[1]), order));
    }
    portable::greys(pixels_left, out_left);
}
