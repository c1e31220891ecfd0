//! DCT coefficients as an output, for steganalysis.

use std::array::from_fn;

use bytemuck::{Pod, cast, cast_slice};
use infeed_simd::prefetch;
use infeed_tensor::{DType, Pixels, Rect, Size};

use super::block::quantisation_tables;
use super::entropy::{BlockRow, BlockSink};
use super::grid::Grid;
use super::header::Header;
use crate::Error;

/// The quantised DCT coefficients of a whole JPEG, as stored: EXIF orientation is not applied.
pub struct Coefficients<'a> {
    pub(super) components: [Option<ComponentCoefficients<'a>>; 3],
    /// As in [`Decoded`](crate::Decoded).
    pub new_seek_points: Option<&'a [u8]>,
}

impl<'a> Coefficients<'a> {
    /// Y alone for a grey image, and otherwise Y, Cb and Cr.
    pub fn components(&self) -> impl Iterator<Item = &ComponentCoefficients<'a>> {
        self.components.iter().flatten()
    }
}

/// The coefficients of Y, Cb or Cr.
#[derive(Clone, Copy)]
pub struct ComponentCoefficients<'a> {
    /// One channel of `Int16`, with each 8 by 8 block where its samples would be and its DC
    /// coefficient at its top left. The size is the component's, rounded up to whole blocks.
    pub values: Pixels<'a>,
    /// The quantisation steps, row-major. A coefficient times its step is its true value.
    pub table: [u16; 64],
    /// The image's pixels for each of this component's samples.
    pub subsampling: Size,
}

/// Where the blocks of a window of MCUs go in a buffer: one plane after the other.
#[derive(Clone, Copy)]
pub(super) struct BlockPlanes {
    pub(super) grid: Grid,
    pub(super) window: Rect,
}

impl BlockPlanes {
    /// The samples of a component that its plane covers.
    pub(super) fn held(self, component: usize) -> Rect {
        let Size { height: tall, width: wide } = self.grid.mcu.sampling(component);
        let Rect { top, left, height, width } = self.window;
        Rect {
            top: top * tall * 8,
            left: left * wide * 8,
            height: height * tall * 8,
            width: width * wide * 8,
        }
    }

    /// The padding keeps the rows of a block out of each other's cache sets.
    pub(super) fn stride(self, component: usize) -> usize {
        self.held(component).width + 32
    }

    pub(super) fn start(self, component: usize) -> usize {
        (0..component).map(|earlier| self.held(earlier).height * self.stride(earlier)).sum()
    }

    pub(super) fn len(self) -> usize {
        self.start(self.grid.mcu.components)
    }

    /// Writes what `transform` makes of each row-major block.
    #[inline(always)]
    pub(super) fn write<T: Pod>(
        self,
        blocks: BlockRow,
        buffer: &mut [T],
        transform: impl Fn(&[i16; 64]) -> [[T; 8]; 8],
    ) {
        let stride = self.stride(blocks.component);
        let out =
            &mut buffer[self.start(blocks.component) + 8 * (blocks.row * stride + blocks.column)..];
        for index in 0..blocks.len() {
            for (y, row) in transform(&blocks.block(index)).iter().enumerate() {
                let at = y * stride + 8 * index;
                // For the same lane's next chunk.
                prefetch(cast_slice(out), (at + 32) * size_of::<T>());
                out[at..][..8].copy_from_slice(row);
            }
        }
    }

    /// Views of a buffer that a [`CoefficientSink`] has filled for the whole image.
    pub(super) fn components<'a>(
        self,
        header: &Header,
        buffer: &'a [i16],
    ) -> Result<[Option<ComponentCoefficients<'a>>; 3], Error> {
        let tables = quantisation_tables(header)?;
        Ok(from_fn(|component| {
            let subsampling = self.grid.mcu.subsampling(component);
            let whole_blocks = |len: usize, factor: usize| len.div_ceil(8 * factor) * 8;
            let size = Size::new(
                whole_blocks(header.size.height, subsampling.height),
                whole_blocks(header.size.width, subsampling.width),
            );
            (component < self.grid.mcu.components).then(|| {
                let bytes = cast_slice(&buffer[self.start(component)..]);
                let values =
                    Pixels::strided(bytes, DType::Int16, size, 1, 2 * self.stride(component));
                ComponentCoefficients { values, table: tables[component], subsampling }
            })
        }))
    }
}

/// Copies blocks as they are.
pub(super) struct CoefficientSink<'a> {
    pub(super) planes: BlockPlanes,
    pub(super) buffer: &'a mut [i16],
}

impl BlockSink for CoefficientSink<'_> {
    #[inline(always)]
    fn put(&mut self, blocks: BlockRow) {
        self.planes.write(blocks, self.buffer, |&block| cast(block));
    }
}
