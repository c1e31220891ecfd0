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
//! | 192 to 255 | the start of a long code | nowhere | its rest, at the same position |
//! | 256 to 318 | the rest of an unknown code | nowhere | nothing: the lane is lost |

use std::ops::Range;

use super::huffman::Entry;
use super::tables::{Assignment, Table};
use super::{BlockRow, BlockSink};
use crate::jpeg::block::BlockPair;
use crate::jpeg::grid::McuShape;

/// The most blocks in a chunk. Larger chunks mean fewer interruptions, but crowd the cache.
pub(super) const CHUNK_BLOCKS: usize = 12;
/// The pairs of blocks that a chunk is decoded into. The last takes stores that mean nothing.
pub(super) const CHUNK_PAIRS: usize = CHUNK_BLOCKS / 2 + 1;

const NOWHERE: u16 = ((CHUNK_PAIRS - 1) * BlockPair::LEN) as u16;
const WAITING: usize = Entry::WAIT as usize;
const LONG: usize = Entry::LONG as usize;
const LOST: usize = Entry::LOST as usize;
/// The unused ones keep the blocks' busiest states out of each other's cache sets.
const BLOCK_STATES: usize = LOST + 64 + 41;
/// One more block follows the chunk, for lanes that have finished or are idle.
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

    /// Gives `sink` the last MCUs of a chunk, which are these columns of a row of its window.
    #[inline(always)]
    pub(super) fn put(
        self,
        pairs: &[BlockPair],
        mcu_row: usize,
        columns: Range<usize>,
        sink: &mut impl BlockSink,
    ) {
        for component in 0..self.mcu.components {
            let sampling = self.mcu.sampling(component);
            let unwanted = (self.mcus - columns.len()) * sampling.width;
            for row in 0..sampling.height {
                sink.put(BlockRow {
                    component,
                    row: mcu_row * sampling.height + row,
                    column: columns.start * sampling.width,
                    pairs: &pairs[self.row(component, row)][unwanted / 2..],
                    skips_first: unwanted % 2 == 1,
                });
            }
        }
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

/// A state with all that follows from it, packed so that one load gives it and one register holds it.
///
/// Only this module makes states, and the lockstep loop relies on three things: [`Self::after`] is
/// an index of [`Schedule::states`] for any run of an [`Entry`], [`Self::table`] is a table, and
/// [`Self::target`] lies within [`CHUNK_PAIRS`] pairs.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct State(u64);

impl State {
    /// Goes round without reading or waiting.
    pub(super) const IDLE: Self = Self::new(Table::IDLE, CHUNK_BLOCKS * BLOCK_STATES, NOWHERE);
    /// Waits for ever.
    pub(super) const END: Self = Self::new(Table::WAITING, CHUNK_BLOCKS * BLOCK_STATES, NOWHERE);
    /// The same, after an unknown code.
    pub(super) const LOST: Self =
        Self::new(Table::WAITING, CHUNK_BLOCKS * BLOCK_STATES + 1, NOWHERE);

    const fn new(table: Table, next: usize, target: u16) -> Self {
        Self(table.0 as u64 | (next as u64) << 16 | (target as u64) << 32)
    }

    /// The table for the next symbol.
    #[inline(always)]
    pub(super) fn table(self) -> Table {
        Table(self.0 as u16)
    }

    /// The index of the state that a symbol with this run leads to.
    #[inline(always)]
    pub(super) fn after(self, run: u8) -> usize {
        ((self.0 as u32 >> 16) + u32::from(run)) as usize
    }

    /// Where the coefficient that led here goes.
    #[inline(always)]
    pub(super) fn target(self) -> usize {
        (self.0 >> 32) as usize
    }
}

#[repr(C, align(64))]
pub(super) struct Schedule {
    states: [State; STATES],
    /// The component of each block, and the target of its DC coefficient.
    dc: [(u16, u16); CHUNK_BLOCKS],
    built_for: Option<(ChunkShape, Assignment)>,
}

impl Schedule {
    pub(super) const EMPTY: Self = {
        let mut states = [State::END; STATES];
        states[CHUNK_BLOCKS * BLOCK_STATES] = State::IDLE;
        states[CHUNK_BLOCKS * BLOCK_STATES + 1 + WAITING] = State::LOST;
        Self { states, dc: [(0, 0); CHUNK_BLOCKS], built_for: None }
    };

    pub(super) fn prepare(&mut self, shape: ChunkShape, assignment: Assignment) {
        if self.built_for.replace((shape, assignment)) == Some((shape, assignment)) {
            return;
        }
        let mut following = State::END;
        for block in (0..shape.blocks()).rev() {
            let (component, pair, side) = shape.place(block);
            let ([dc, ac], first) = (assignment[component], block * BLOCK_STATES);
            let states = &mut self.states[first..][..BLOCK_STATES];
            let origin = (pair * BlockPair::LEN + BlockPair::index(side, 0)) as u16;
            let target = |position: usize| origin + u16::from(BlockPair::CODED[position]);
            for position in 0..64 {
                states[position] = State::new(ac, first + position + 1, target(position));
                states[WAITING + position] = State::new(ac, first + position, NOWHERE);
                states[LONG + position] = State::new(ac.suffixes(), first + position, NOWHERE);
            }
            let last = State::new(following.table(), following.after(0), target(63));
            states[63..WAITING].fill(last);
            // A long code is never a block's first.
            states[LOST + 1..LOST + 64].fill(State::LOST);
            following = State::new(dc, first, NOWHERE);
            states[WAITING] = following;
            self.dc[block] = (component as u16, origin);
        }
    }

    /// The state in which a block's first symbol is read.
    #[inline(always)]
    pub(super) fn start_of(&self, block: usize) -> State {
        self.states[block * BLOCK_STATES + WAITING]
    }

    #[inline(always)]
    pub(super) fn states(&self) -> &[State; STATES] {
        &self.states
    }

    /// The component of a block, and the index in its chunk of its first value.
    pub(super) fn place(&self, block: usize) -> (usize, usize) {
        (self.dc[block].0.into(), self.dc[block].1.into())
    }

    /// Turns the DC differences of a chunk's last MCUs into coefficients.
    #[inline(always)]
    pub(super) fn predict(
        &self,
        shape: ChunkShape,
        mcus: usize,
        pairs: &mut [BlockPair],
        dc: &mut [i16; 4],
    ) {
        let values: &mut [i16] = bytemuck::cast_slice_mut(pairs);
        let mut add = |last: &mut i16, block: usize| {
            let value = &mut values[usize::from(self.dc[block].1)];
            *last = last.wrapping_add(*value);
            *value = *last;
        };
        // Each component's sum stays in a register of its own.
        let ([mut y, mut cb, mut cr, _], luma) = (*dc, shape.mcu.luma.area());
        for first in (shape.mcus - mcus..shape.mcus).map(|mcu| mcu * shape.mcu.blocks()) {
            add(&mut y, first);
            (first + 1..first + luma).for_each(|block| add(&mut y, block));
            if shape.mcu.components == 3 {
                add(&mut cb, first + luma);
                add(&mut cr, first + luma + 1);
            }
        }
        *dc = [y, cb, cr, 0];
    }
}
