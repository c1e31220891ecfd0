//! The short way for 4:4:4 images at full size: from blocks to pixels within the first-level cache.

use infeed_simd::prefetch;
use infeed_tensor::{DType, Pixels, Rect, Size};

use super::block::BlockPair;
use super::entropy::{BlockRow, BlockSink};
use super::grid::Grid;
use super::kernels::{Kernels, STEP};
use crate::scratch::SLACK;

/// Bytes in a row of one step's pixels.
const TILE_ROW: usize = 3 * STEP;

/// Converts each chunk of MCUs, which is at most one step wide, as soon as it is transformed.
#[repr(C, align(64))]
pub(super) struct DirectSink<'a> {
    /// The chunk's samples, by component.
    tiles: [[u8; 8 * STEP]; 3],
    steps: [BlockPair; 3],
    window: Rect,
    out: &'a mut [u8],
    kernels: Kernels,
}

impl<'a> DirectSink<'a> {
    pub(super) fn suits(grid: Grid, reduction: usize) -> bool {
        grid.mcu.components == 3 && grid.mcu.luma == Size::new(1, 1) && reduction == 1
    }

    /// The bytes that the pixels of a window of MCUs need.
    pub(super) fn buffer_len(window: Rect) -> usize {
        8 * window.height * stride(window) + SLACK
    }

    pub(super) fn new(
        steps: [BlockPair; 3],
        window: Rect,
        out: &'a mut [u8],
        kernels: Kernels,
    ) -> Self {
        Self { tiles: [[0; 8 * STEP]; 3], steps, window, out, kernels }
    }

    pub(super) fn into_pixels(self, region: Rect) -> Pixels<'a> {
        let Rect { top, left, height, width } = self.window;
        Pixels::strided(
            self.out,
            DType::UInt8,
            Size::new(8 * height, 8 * width),
            3,
            stride(self.window),
        )
        .crop(Rect { top: region.top - 8 * top, left: region.left - 8 * left, ..region })
    }
}

/// An odd number of cache lines keeps a block's rows out of each other's sets.
fn stride(window: Rect) -> usize {
    ((3 * 8 * window.width).div_ceil(64) | 1) * 64
}

impl BlockSink for DirectSink<'_> {
    #[inline(always)]
    fn put(&mut self, blocks: BlockRow) {
        let (component, kernels) = (blocks.component, self.kernels);
        let stride = stride(self.window);
        let out = &mut self.out[8 * (blocks.row * stride + 3 * blocks.column)..];
        if component < 2 {
            // The chunk's pixels go to eight places, which is too scattered for the CPU to foresee.
            (0..8).for_each(|y| prefetch(out, y * stride + 63 + 32 * component));
        }
        kernels.inverse_dct::<8>(blocks, &self.steps[component], &mut self.tiles[component], STEP);
        if component < 2 {
            return;
        }
        let [y, cb, cr] = &self.tiles;
        if 8 * blocks.len() == STEP {
            return kernels.ycbcr_to_rgb([y, cb, cr], out, stride);
        }
        let mut pixels = [[[0u8; 3 * 8]; STEP / 8]; 8];
        kernels.ycbcr_to_rgb([y, cb, cr], bytemuck::bytes_of_mut(&mut pixels), TILE_ROW);
        for block in 0..blocks.len() {
            for (y, row) in pixels.iter().enumerate() {
                out[y * stride + 3 * 8 * block..][..3 * 8].copy_from_slice(&row[block]);
            }
        }
    }
}
