//! The loops that have a vector version. Each gives the same bytes as its portable twin.

#[cfg(target_arch = "x86_64")]
mod avx2;
mod basis;
mod portable;

use super::block::BlockPair;
use super::entropy::BlockRow;

/// Kernels work in steps of this many samples, so rows need as much room after their end.
pub(super) const STEP: usize = 32;

/// The instruction set in use.
#[derive(Clone, Copy, Debug)]
pub(super) enum Kernels {
    Portable,
    #[cfg(target_arch = "x86_64")]
    Avx2(avx2::Avx2),
}

/// What is added before the division by 16, for the left and the right sample of a couple.
pub(super) type Rounding = [u8; 2];

macro_rules! dispatch {
    ($kernels:expr, $kernel:ident $(::<$size:ident>)? ($($argument:expr),*)) => {
        match $kernels {
            Kernels::Portable => portable::$kernel$(::<$size>)?($($argument),*),
            #[cfg(target_arch = "x86_64")]
            Kernels::Avx2(avx2) => avx2.$kernel$(::<$size>)?($($argument),*),
        }
    };
}

impl Kernels {
    /// The fastest that this CPU has.
    pub(super) fn detect() -> Self {
        #[cfg(target_arch = "x86_64")]
        if let Some(avx2) = avx2::Avx2::detect() {
            return Self::Avx2(avx2);
        }
        Self::Portable
    }

    /// Runs plain code compiled for this instruction set, as far as it is marked `inline(always)`.
    #[inline]
    pub(super) fn specialise<T>(self, work: impl FnOnce() -> T) -> T {
        dispatch!(self, run(work))
    }

    /// Copies bytes, turning `FF 00` into `FF`, and returns how many it read and wrote.
    ///
    /// It stops before any other `FF`, once it has written `wanted` bytes, or near the end of
    /// either slice. It may overwrite the bytes of `out` that follow.
    #[inline]
    pub(super) fn unstuff(self, stuffed: &[u8], out: &mut [u8], wanted: usize) -> (usize, usize) {
        dispatch!(self, unstuff(stuffed, out, wanted))
    }

    /// Dequantises blocks and transforms each into `N` by `N` samples, for `N` of 8, 4 or 2.
    #[inline]
    pub(super) fn inverse_dct<const N: usize>(
        self,
        blocks: BlockRow,
        steps: &BlockPair,
        out: &mut [u8],
        stride: usize,
    ) {
        dispatch!(self, inverse_dct::<N>(blocks, steps, out, stride));
    }

    /// Dequantises and transforms a row-major block with no rounding to integers, centred on 128.
    #[inline]
    pub(super) fn float_inverse_dct(self, block: &[i16; 64], steps: &[f32; 64]) -> [[f32; 8]; 8] {
        dispatch!(self, float_inverse_dct(block, steps))
    }

    /// Asks for the cache line at `offset`, which may lie outside `bytes`.
    #[inline(always)]
    pub(super) fn prefetch(self, bytes: &[u8], offset: usize) {
        dispatch!(self, prefetch(bytes.as_ptr().wrapping_add(offset)));
    }

    /// Doubles the width of a row that lies a quarter of the way from `near` to `far`.
    ///
    /// Both start one sample to the left of `out`, whose length is a multiple of [`STEP`].
    #[inline]
    pub(super) fn upsample(self, near: &[u8], far: &[u8], rounding: Rounding, out: &mut [u8]) {
        dispatch!(self, upsample(near, far, rounding, out));
    }

    /// Converts and interleaves rows, whose length is a multiple of [`STEP`]. Each step's pixels
    /// start `spacing` bytes after those of the one before.
    #[inline]
    pub(super) fn ycbcr_to_rgb(self, rows: [&[u8]; 3], out: &mut [u8], spacing: usize) {
        dispatch!(self, ycbcr_to_rgb(rows, out, spacing));
    }
}
