//! The order of a chunk's symbols, as a state machine.
//!
//! A chunk is a few neighbouring MCUs, which are decoded together and then transformed. Where a
//! coefficient goes, whether it ends its block and which table comes next are all looked up here,
//! so decoding has no branch that depends on the data.
//!
//! Each block has a range of states. A symbol leads to the state of its block's next position plus
//! its run:
//!
//! | State in the block | Reached by | Stores to | Goes on with |
//! |---|---|---|---|
//! | 0 to 62 | a coefficient | that position | the next position |
//! | 63 to 127 | the last coefficient or an end of block | position 63 | the next block |
//! | 128 to 191 | a symbol that waits | nowhere | the same position |

use std::ops::Range;

use super::huffman::{Entry, INDEX_BITS};
use super::tables::{Assignment, WAITING_TABLE};
use crate::jpeg::block::{BlockPair, ZIGZAG};
use crate::jpeg::grid::McuShape;

/// The most blocks in a chunk. Larger chunks mean fewer interruptions, but crowd the cache.
pub(super) const CHUNK_BLOCKS: usize = 24;
/// The pairs of blocks that a chunk is decoded into. The last takes stores that mean nothing.
pub(super) const CHUNK_PAIRS: usize = CHUNK_BLOCKS / 2 + 1;

const NOWHERE: u16 = ((CHUNK_PAIRS - 1) * BlockPair::LEN) as u16;
const WAITING: usize = Entry::WAIT as usize;
const BLOCK_STATES: usize = WAITING + 64;
/// One more block follows the chunk, in which every symbol waits.
const STATES: usize = (CHUNK_BLOCKS + 1) * BLOCK_STATES;

/// Where a chunk's blocks are kept: by component, then by row, then from left to right.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct ChunkShape {
    pub(super) mcu: McuShape,
    /// Even, so that every row is whole pairs.
    pub(super) mcus: usize,
}

impl ChunkShape {
    pub(super) fn new(mcu: McuShape) -> Self {
        Self { mcu, mcus: CHUNK_BLOCKS / mcu.blocks() / 2 * 2 }
    }

    pub(super) fn blocks(self) -> usize {
        self.mcus * self.mcu.blocks()
    }

    /// The pairs that hold one row of a component's blocks.
    pub(super) fn row(self, component: usize, row: usize) -> Range<usize> {
        let before = if component == 0 { 0 } else { self.mcu.luma.area() + component - 1 };
        let len = self.mcus / 2 * self.mcu.sampling(component).width;
        let start = self.mcus / 2 * before + row * len;
        start..start + len
    }

    /// The component, the pair and the side in it of a block, counted in the order of coding.
    fn place(self, block: usize) -> (usize, usize, usize) {
        let (mcu, block) = (block / self.mcu.blocks(), block % self.mcu.blocks());
        let component = self.mcu.component_of(block);
        let width = self.mcu.sampling(component).width;
        let within = if component == 0 { block } else { 0 };
        let column = mcu * width + within % width;
        (component, self.row(component, within / width).start + column / 2, column % 2)
    }
}

/// The lockstep loop relies on three things. For any state, `next` plus any [`Entry::run`] is a
/// state, `table` starts one of the look-up tables, and `target` lies in [`CHUNK_PAIRS`] pairs.
#[repr(C, align(64))]
pub(super) struct Schedule {
    /// The state that a coefficient with no zeros before it leads to.
    next: [u16; STATES],
    /// The first entry of the table for the next symbol.
    table: [u16; STATES],
    /// Where the coefficient that led here goes.
    target: [u16; STATES],
    /// The component of each block, and the target of its DC coefficient.
    dc: [(u16, u16); CHUNK_BLOCKS],
    built_for: Option<(ChunkShape, Assignment)>,
}

impl Schedule {
    pub(super) const EMPTY: Self = Self {
        next: [0; STATES],
        table: [table_start(WAITING_TABLE); STATES],
        target: [NOWHERE; STATES],
        dc: [(0, 0); CHUNK_BLOCKS],
        built_for: None,
    };

    pub(super) fn prepare(&mut self, shape: ChunkShape, assignment: Assignment) {
        if self.built_for.replace((shape, assignment)) == Some((shape, assignment)) {
            return;
        }
        let end = shape.blocks() * BLOCK_STATES;
        self.next[end..][..BLOCK_STATES].fill(end as u16);
        self.table[end..][..BLOCK_STATES].fill(table_start(WAITING_TABLE));
        self.target[end..][..BLOCK_STATES].fill(NOWHERE);
        let mut following_table = table_start(WAITING_TABLE);
        for block in (0..shape.blocks()).rev() {
            let (component, pair, side) = shape.place(block);
            let [dc, ac] = assignment[component].map(table_start);
            let first = block * BLOCK_STATES;
            let [next, table, target] = [&mut self.next, &mut self.table, &mut self.target]
                .map(|states| &mut states[first..][..BLOCK_STATES]);
            let origin = (pair * BlockPair::LEN + BlockPair::index(side, 0)) as u16;
            for position in 0..64 {
                next[position] = (first + position + 1) as u16;
                next[WAITING + position] = (first + position) as u16;
                target[position] = origin + TARGETS[position];
            }
            next[63..WAITING].fill((first + BLOCK_STATES) as u16);
            target[63..WAITING].fill(origin + TARGETS[63]);
            target[WAITING..].fill(NOWHERE);
            table.fill(ac);
            table[63..WAITING].fill(following_table);
            table[WAITING] = dc;
            following_table = dc;
            self.dc[block] = (component as u16, origin);
        }
    }

    /// The state in which a block's first symbol is read.
    pub(super) fn start_of(block: usize) -> usize {
        block.min(CHUNK_BLOCKS) * BLOCK_STATES + WAITING
    }

    /// Whether a state is at the end of the chunk.
    #[inline(always)]
    pub(super) fn is_end(&self, state: usize) -> bool {
        self.table[state] == table_start(WAITING_TABLE)
    }

    /// `next`, `table` and `target` for every state.
    #[inline(always)]
    pub(super) fn transitions(&self) -> [&[u16; STATES]; 3] {
        [&self.next, &self.table, &self.target]
    }

    /// Turns the DC differences of some blocks into coefficients.
    #[inline]
    pub(super) fn predict(&self, blocks: Range<usize>, pairs: &mut [BlockPair], dc: &mut [i16; 4]) {
        let values: &mut [i16] = bytemuck::cast_slice_mut(pairs);
        for &(component, target) in &self.dc[blocks] {
            let (last, value) =
                (&mut dc[usize::from(component) % 4], &mut values[usize::from(target)]);
            *last = last.wrapping_add(*value);
            *value = *last;
        }
    }
}

const fn table_start(table: usize) -> u16 {
    (table << INDEX_BITS) as u16
}

/// Where each coefficient of a pair's left block goes, in the order of coding.
const TARGETS: [u16; 64] = {
    let (mut targets, mut position) = ([0; 64], 0);
    while position < 64 {
        targets[position] = BlockPair::index(0, ZIGZAG[position]) as u16;
        position += 1;
    }
    targets
};
