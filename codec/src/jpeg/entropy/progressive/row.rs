//! The coefficients of one row of MCUs, while the scans add to them.

use std::ops::Range;

use infeed_tensor::Rect;

use crate::jpeg::block::BlockPair;
use crate::jpeg::entropy::{BlockRow, BlockSink};
use crate::jpeg::grid::Grid;

/// As many MCUs as every sink takes at once.
const CHUNK_MCUS: usize = 4;

/// It has a line for each row of each component's blocks. Outside the window, only which
/// coefficients are zero is kept right, since the length of a refinement depends on that.
pub(super) struct Row<'a> {
    pub(super) grid: Grid,
    window: Rect,
    row: usize,
    pairs: &'a mut [BlockPair],
    nonzero: &'a mut [u64],
}

/// One row of a component's blocks.
pub(super) struct Line<'a> {
    pairs: &'a mut [BlockPair],
    /// 1 if the first block is the right one of its pair. The window must end with a whole pair.
    offset: usize,
    /// For each block, a bit for each AC coefficient that is not zero, in the order of coding.
    pub(super) nonzero: &'a mut [u64],
    /// The blocks in the window.
    pub(super) wanted: Range<usize>,
}

/// One block of a pair.
pub(super) struct Block<'a> {
    pair: &'a mut BlockPair,
    origin: usize,
}

impl<'a> Row<'a> {
    /// The pairs of blocks that it needs.
    pub(super) fn pairs(grid: Grid) -> usize {
        line_start(grid, grid.mcu.components, 0)
    }

    pub(super) fn new(
        grid: Grid,
        window: Rect,
        pairs: &'a mut [BlockPair],
        nonzero: &'a mut [u64],
    ) -> Self {
        Self { grid, window, row: 0, pairs, nonzero }
    }

    fn is_wanted(&self) -> bool {
        (self.window.top..self.window.bottom()).contains(&self.row)
    }

    #[inline(always)]
    pub(super) fn line(&mut self, component: usize, line: usize) -> Line<'_> {
        let (start, len) = (line_start(self.grid, component, line), line_len(self.grid, component));
        let wide = self.grid.mcu.sampling(component).width;
        let (left, right) = (self.window.left * wide, self.window.right() * wide);
        Line {
            wanted: if self.is_wanted() { left..right } else { 0..0 },
            pairs: &mut self.pairs[start..][..len],
            offset: right % 2,
            nonzero: &mut self.nonzero[2 * start..][..2 * len],
        }
    }

    /// Where a line's first block is, for [`Self::dc`].
    #[inline(always)]
    pub(super) fn index(&mut self, component: usize, line: usize) -> usize {
        2 * line_start(self.grid, component, line) + self.line(component, line).offset
    }

    #[inline(always)]
    pub(super) fn dc(&mut self, index: usize) -> &mut i16 {
        &mut self.pairs[index / 2].0[BlockPair::index(index % 2, 0)]
    }

    pub(super) fn begin(&mut self, row: usize) {
        self.row = row;
        self.nonzero.fill(0);
        for component in 0..self.grid.mcu.components {
            for line in 0..self.grid.mcu.sampling(component).height {
                let Line { pairs, offset, wanted, .. } = self.line(component, line);
                pairs[(wanted.start + offset) / 2..(wanted.end + offset) / 2].fill(BlockPair::ZERO);
            }
        }
    }

    /// Hands on the blocks in the window.
    pub(super) fn finish(&mut self, sink: &mut impl BlockSink) {
        if !self.is_wanted() {
            return;
        }
        let (window, row, mcu) = (self.window, self.row - self.window.top, self.grid.mcu);
        let mut left = window.left;
        while left < window.right() {
            let right = left + 1 + (window.right() - left - 1) % CHUNK_MCUS;
            for component in 0..mcu.components {
                let sampling = mcu.sampling(component);
                for line in 0..sampling.height {
                    let Line { pairs, offset, .. } = self.line(component, line);
                    let [start, end] = [left, right].map(|edge| edge * sampling.width + offset);
                    sink.put(BlockRow {
                        component,
                        row: row * sampling.height + line,
                        column: (left - window.left) * sampling.width,
                        pairs: &pairs[start / 2..end / 2],
                        skips_first: start % 2 == 1,
                    });
                }
            }
            left = right;
        }
    }
}

#[inline(always)]
fn line_len(grid: Grid, component: usize) -> usize {
    grid.mcus.width * grid.mcu.sampling(component).width / 2 + 1
}

#[inline(always)]
fn line_start(grid: Grid, component: usize, line: usize) -> usize {
    match component.checked_sub(1) {
        None => line * line_len(grid, 0),
        Some(earlier) => grid.mcu.luma.height * line_len(grid, 0) + earlier * line_len(grid, 1),
    }
}

impl Line<'_> {
    #[inline(always)]
    pub(super) fn block(&mut self, column: usize) -> Block<'_> {
        let index = column + self.offset;
        Block { pair: &mut self.pairs[index / 2], origin: BlockPair::index(index % 2, 0) }
    }
}

impl Block<'_> {
    /// A coefficient, counted in the order of coding.
    #[inline(always)]
    pub(super) fn at(&mut self, position: usize) -> &mut i16 {
        let target = usize::from(BlockPair::CODED[position % 64]);
        &mut self.pair.0[(self.origin + target) % BlockPair::LEN]
    }
}
