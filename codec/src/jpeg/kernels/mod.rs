//! The loops that have a vector version. Each gives the same bytes as its portable twin.

#[cfg(target_arch = "x86_64")]
mod avx2;
mod basis;
mod portable;

use infeed_simd::{Isa, twins};

use super::block::BlockPair;
use super::entropy::BlockRow;

/// Kernels work in steps of this many samples, so rows need as much room after their end.
pub(super) const STEP: usize = 32;

/// The kernels of one instruction set.
#[derive(Clone, Copy, Debug)]
pub(super) struct Kernels(pub(super) Isa);

/// What is added before the division by 16, for the left and the right sample of a couple.
pub(super) type Rounding = [u8; 2];

impl Kernels {
    /// Copies bytes, turning `FF 00` into `FF`, and returns how many it read and wrote.
    ///
    /// It stops before any other `FF`, once it has written `wanted` bytes, or near the end of
    /// either slice. It may overwrite the bytes of `out` that follow.
    #[inline]
    pub(super) fn unstuff(self, stuffed: &[u8], out: &mut [u8], wanted: usize) -> (usize, usize) {
        twins!(self.0, unstuff(stuffed, out, wanted))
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
        twins!(self.0, inverse_dct::<N>(blocks, steps, out, stride));
    }

    /// Dequantises and transforms a row-major block with no rounding to integers, centred on 128.
    #[inline]
    pub(super) fn float_inverse_dct(self, block: &[i16; 64], steps: &[f32; 64]) -> [[f32; 8]; 8] {
        twins!(self.0, float_inverse_dct(block, steps))
    }

    /// Doubles the width of a row that lies a quarter of the way from `near` to `far`.
    ///
    /// Both start one sample to the left of `out`, whose length is a multiple of [`STEP`].
    #[inline]
    pub(super) fn upsample(self, near: &[u8], far: &[u8], rounding: Rounding, out: &mut [u8]) {
        twins!(self.0, upsample(near, far, rounding, out));
    }

    /// Converts and interleaves rows, whose length is a multiple of [`STEP`]. Each step's pixels
    /// start `spacing` bytes after those of the one before.
    #[inline]
    pub(super) fn ycbcr_to_rgb(self, rows: [&[u8]; 3], out: &mut [u8], spacing: usize) {
        twins!(self.0, ycbcr_to_rgb(rows, out, spacing));
    }
}
