//! The orders in which the 64 coefficients of a block are kept.

use bytemuck::{Pod, Zeroable};

use super::damaged;
use super::header::Header;
use crate::Error;

/// The row-major index of each coefficient, in the order of coding.
pub(super) const ZIGZAG: [usize; 64] = {
    let (mut order, mut len, mut diagonal) = ([0; 64], 0, 0);
    while diagonal < 15 {
        let mut step = 0;
        while step <= diagonal {
            let row = if diagonal % 2 == 1 { step } else { diagonal - step };
            if row < 8 && diagonal - row < 8 {
                order[len] = row * 8 + diagonal - row;
                len += 1;
            }
            step += 1;
        }
        diagonal += 1;
    }
    order
};

/// Two blocks that lie side by side, in the order that the vector IDCT multiplies them.
///
/// The IDCT takes frequencies two at a time: (0, 4), (2, 6), (1, 3) and (5, 7). Each vector holds
/// one such couple of rows, for either the even or the odd columns, with the left block in its
/// lower half. The entropy decoder scatters coefficients anyway, so this order costs nothing.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(32))]
pub(super) struct BlockPair(pub(super) [i16; BlockPair::LEN]);

impl BlockPair {
    pub(super) const LEN: usize = 128;
    pub(super) const ZERO: Self = Self([0; Self::LEN]);

    /// Where the left block's row-major coefficients are.
    const LEFT: [usize; 64] = {
        let (mut places, mut coefficient) = ([0; 64], 0);
        while coefficient < 64 {
            places[coefficient] = Self::index(0, coefficient);
            coefficient += 1;
        }
        places
    };

    /// Where the left block's coefficients are, in the order of coding.
    pub(super) const CODED: [u8; 64] = {
        let (mut places, mut position) = ([0; 64], 0);
        while position < 64 {
            places[position] = Self::index(0, ZIGZAG[position]) as u8;
            position += 1;
        }
        places
    };

    /// Where a row-major coefficient of the left (0) or right (1) block is.
    pub(super) const fn index(side: usize, coefficient: usize) -> usize {
        const RANK: [usize; 8] = [0, 4, 2, 5, 1, 6, 3, 7];
        let (row, column) = (RANK[coefficient / 8], RANK[coefficient % 8]);
        let vector = row / 2 * 2 + column / 4;
        vector * 16 + side * 8 + column % 4 * 2 + row % 2
    }

    /// The same row-major values for both blocks.
    pub(super) fn splat(block: &[u16; 64]) -> Self {
        let mut pair = Self::ZERO;
        for (&at, &value) in Self::LEFT.iter().zip(block) {
            (pair.0[at], pair.0[at + Self::index(1, 0)]) = (value as i16, value as i16);
        }
        pair
    }

    /// The DC coefficients of both blocks.
    pub(super) fn dc(&self) -> [i16; 2] {
        [self.0[Self::index(0, 0)], self.0[Self::index(1, 0)]]
    }

    /// One of the blocks, row-major.
    #[inline(always)]
    pub(super) fn block(&self, side: usize) -> [i16; 64] {
        let (values, mut block) = (&self.0[Self::index(side % 2, 0)..], [0; 64]);
        for (value, &at) in block.iter_mut().zip(&Self::LEFT) {
            *value = values[at];
        }
        block
    }
}

/// Each component's quantisation steps, row-major.
pub(super) fn quantisation_tables(header: &Header) -> Result<[[u16; 64]; 3], Error> {
    let mut tables = [[0; 64]; 3];
    for (table, component) in tables.iter_mut().zip(header.components()) {
        let stored = header.quantisation_tables[usize::from(component.quantisation_slot)];
        let stored = stored.ok_or_else(|| damaged("a quantisation table is missing"))?;
        for (step, at) in stored.chunks_exact(stored.len() / 64).zip(ZIGZAG) {
            table[at] = step.iter().fold(0, |value, &byte| value << 8 | u16::from(byte));
        }
    }
    Ok(tables)
}
