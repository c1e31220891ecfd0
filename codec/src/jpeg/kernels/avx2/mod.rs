//! The kernels for x86-64 CPUs with AVX2.
#![allow(unsafe_code)]

mod colour;
mod idct;

use std::arch::x86_64::*;

use bytemuck::cast;

use super::{Rounding, portable};
use crate::jpeg::block::BlockPair;
use crate::jpeg::entropy::BlockRow;

/// Proof that the CPU has AVX2 and the scalar extensions of the same generation.
#[derive(Clone, Copy, Debug)]
pub(in crate::jpeg) struct Avx2(());

impl Avx2 {
    pub(super) fn detect() -> Option<Self> {
        let is_present = is_x86_feature_detected!("avx2")
            && is_x86_feature_detected!("bmi1")
            && is_x86_feature_detected!("bmi2")
            && is_x86_feature_detected!("movbe");
        is_present.then_some(Self(()))
    }

    #[inline]
    pub(super) fn run<T>(self, work: impl FnOnce() -> T) -> T {
        // SAFETY: `self` proves that the CPU has the features.
        unsafe { run(work) }
    }

    #[inline]
    pub(super) fn unstuff(self, stuffed: &[u8], out: &mut [u8], wanted: usize) -> (usize, usize) {
        // SAFETY: as above.
        unsafe { unstuff(stuffed, out, wanted) }
    }

    #[inline]
    pub(super) fn inverse_dct<const N: usize>(
        self,
        blocks: BlockRow,
        steps: &BlockPair,
        out: &mut [u8],
        stride: usize,
    ) {
        // SAFETY: as above.
        unsafe { idct::inverse_dct::<N>(blocks, steps, out, stride) }
    }

    #[inline]
    pub(super) fn float_inverse_dct(self, block: &[i16; 64], steps: &[f32; 64]) -> [[f32; 8]; 8] {
        // SAFETY: as above.
        unsafe { idct::float_inverse_dct(block, steps) }
    }

    #[inline(always)]
    pub(super) fn prefetch(self, address: *const u8) {
        // SAFETY: a prefetch never faults, whatever the address.
        unsafe { _mm_prefetch::<_MM_HINT_T0>(address.cast()) }
    }

    #[inline]
    pub(super) fn upsample(self, near: &[u8], far: &[u8], rounding: Rounding, out: &mut [u8]) {
        // SAFETY: as above.
        unsafe { colour::upsample(near, far, rounding, out) }
    }

    #[inline]
    pub(super) fn ycbcr_to_rgb(self, rows: [&[u8]; 3], out: &mut [u8], spacing: usize) {
        // SAFETY: as above.
        unsafe { colour::ycbcr_to_rgb(rows, out, spacing) }
    }
}

#[target_feature(enable = "avx2,bmi1,bmi2,movbe")]
fn run<T>(work: impl FnOnce() -> T) -> T {
    work()
}

#[target_feature(enable = "avx2,bmi1")]
fn unstuff(stuffed: &[u8], out: &mut [u8], wanted: usize) -> (usize, usize) {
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

const fn couple(first: i32, second: i32) -> i32 {
    second << 16 | first & 0xFFFF
}

/// Rearranges the bytes of each half of a vector in the same way.
#[inline]
#[target_feature(enable = "avx2")]
fn shuffle(bytes: __m256i, order: [i8; 16]) -> __m256i {
    _mm256_shuffle_epi8(bytes, cast([order; 2]))
}
