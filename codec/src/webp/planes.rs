//! The samples of a frame's top left part.

use infeed_tensor::Size;

/// The columns beside each plane. They give the first macroblocks a left neighbour, and the last
/// ones room above and to their right.
const MARGIN: usize = 16;
/// What prediction finds above the frame, and to its left.
const ABOVE: u8 = 127;
const LEFT: u8 = 129;

/// Luma, and under it the two chroma planes side by side. Each has a row above it.
pub(super) struct Planes<'a> {
    pub(super) samples: &'a mut [u8],
    pub(super) stride: usize,
    /// Where each plane's first sample is.
    origins: [usize; 3],
}

impl<'a> Planes<'a> {
    /// The bytes for so many macroblocks.
    pub(super) fn len(macroblocks: Size) -> usize {
        (24 * macroblocks.height + 2) * Self::stride(macroblocks)
    }

    fn stride(macroblocks: Size) -> usize {
        16 * macroblocks.width + 3 * MARGIN
    }

    pub(super) fn new(macroblocks: Size, samples: &'a mut [u8]) -> Self {
        let stride = Self::stride(macroblocks);
        let u = (16 * macroblocks.height + 2) * stride + MARGIN;
        let origins = [stride + MARGIN, u, u + 8 * macroblocks.width + MARGIN];
        for (origin, side) in origins.into_iter().zip([16, 8, 8]) {
            samples[origin - stride - 1..][..side * macroblocks.width + 5].fill(ABOVE);
            (0..side * macroblocks.height).for_each(|y| samples[origin + y * stride - 1] = LEFT);
        }
        Self { samples, stride, origins }
    }

    /// The index of a plane's sample.
    #[inline(always)]
    pub(super) fn index(&self, plane: usize, y: usize, x: usize) -> usize {
        self.origins[plane] + y * self.stride + x
    }

    /// Where a macroblock starts in each plane.
    #[inline(always)]
    pub(super) fn corners(&self, row: usize, column: usize) -> [usize; 3] {
        let corner = |plane, side| self.index(plane, side * row, side * column);
        [corner(0, 16), corner(1, 8), corner(2, 8)]
    }

    #[inline(always)]
    pub(super) fn get<const N: usize>(&self, at: usize) -> [u8; N] {
        *self.samples[at..at + N].first_chunk().expect("the slice has that length")
    }

    /// From `at` downwards.
    #[inline(always)]
    pub(super) fn column<const N: usize>(&self, at: usize) -> [u8; N] {
        let mut samples = [0; N];
        (0..N).for_each(|y| samples[y] = self.samples[at + y * self.stride]);
        samples
    }

    #[inline(always)]
    pub(super) fn set<const N: usize>(&mut self, at: usize, samples: [u8; N]) {
        self.samples[at..at + N].copy_from_slice(&samples);
    }
}
