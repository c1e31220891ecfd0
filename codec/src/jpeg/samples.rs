//! Which MCUs a region needs, and their blocks' way through the IDCT into planes.

use infeed_simd::prefetch;
use infeed_tensor::{Rect, Size};

use super::block::BlockPair;
use super::entropy::{BlockRow, BlockSink};
use super::grid::Grid;
use super::kernels::Kernels;
use super::planes::Planes;

/// The work for one region at one reduction.
pub(super) struct Plan {
    /// The MCUs under the region, and under the neighbours that chroma upsampling reads.
    pub(super) window: Rect,
    pub(super) planes: Planes,
    /// The samples along each side of a block, by component.
    block_sizes: [usize; 3],
}

impl Plan {
    pub(super) fn new(image: Size, grid: Grid, region: Rect, reduction: usize) -> Self {
        let image = Size::new(image.height.div_ceil(reduction), image.width.div_ceil(reduction));
        let (luma, luma_size) = (grid.mcu.luma, 8 / reduction);
        // Like libjpeg, reduce 4:2:0 chroma half as much, rather than upsample it afterwards.
        let (chroma_size, chroma_factor) = match reduction > 1 && luma == Size::new(2, 2) {
            true => (2 * luma_size, Size::new(1, 1)),
            false => (luma_size, luma),
        };
        let span = |start: usize, end: usize, len: usize, factor: usize, mcu: usize| {
            let first = start.saturating_sub(factor - 1) / mcu;
            (first, len.min(end + factor - 1).div_ceil(mcu) - first)
        };
        let (top, height) = span(
            region.top,
            region.bottom(),
            image.height,
            chroma_factor.height,
            luma.height * luma_size,
        );
        // Rows are interleaved from an even column on.
        let (left, width) = span(
            region.left & !1,
            region.right(),
            image.width,
            chroma_factor.width,
            luma.width * luma_size,
        );

        let block_sizes = [luma_size, chroma_size, chroma_size];
        let mut planes = Planes::default();
        for (component, size) in block_sizes.into_iter().enumerate().take(grid.mcu.components) {
            let blocks = grid.mcu.sampling(component);
            let (tall, wide) = (blocks.height * size, blocks.width * size);
            let held = Rect {
                top: top * tall,
                left: left * wide,
                height: height * tall,
                width: width * wide,
            };
            let factor = if component == 0 { Size::new(1, 1) } else { chroma_factor };
            planes.push(image, factor, held, luma_size > 1);
        }
        Self { window: Rect { top, left, height, width }, planes, block_sizes }
    }
}

/// Transforms blocks into the planes of a [`Plan`].
pub(super) struct SampleSink<'a> {
    pub(super) plan: &'a Plan,
    pub(super) buffer: &'a mut [u8],
    pub(super) steps: [BlockPair; 3],
    pub(super) kernels: Kernels,
}

impl BlockSink for SampleSink<'_> {
    #[inline(always)]
    fn put(&mut self, blocks: BlockRow) {
        let plane = &self.plan.planes.as_slice()[blocks.component];
        let (size, steps) =
            (self.plan.block_sizes[blocks.component], &self.steps[blocks.component]);
        let out = &mut self.buffer[plane.index(blocks.row * size, blocks.column * size)..];
        // For the same lane's later chunks.
        (0..size).for_each(|y| prefetch(out, y * plane.stride + 64));
        match size {
            8 => self.kernels.inverse_dct::<8>(blocks, steps, out, plane.stride),
            4 => self.kernels.inverse_dct::<4>(blocks, steps, out, plane.stride),
            2 => self.kernels.inverse_dct::<2>(blocks, steps, out, plane.stride),
            _ => {
                let means =
                    blocks.pairs.iter().flat_map(BlockPair::dc).skip(blocks.skips_first.into());
                for (out, dc) in out.iter_mut().zip(means) {
                    let eighths = i32::from(dc.wrapping_mul(steps.dc()[0]));
                    *out = (((eighths + 4) >> 3) + 128).clamp(0, 255) as u8;
                }
            }
        }
    }
}
