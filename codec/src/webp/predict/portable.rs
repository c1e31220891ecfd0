//! Predicting a macroblock's luma block by block, in plain Rust.

use std::array::from_fn;

use super::{Border, SOURCES, TWO, corrected, level};
use crate::webp::modes::Mode;
use crate::webp::transform::Residuals;

/// The rows of its samples.
pub(super) fn blocks(border: &Border, modes: &[Mode; 16], residuals: &Residuals) -> [[u8; 16]; 16] {
    // The macroblock, with its border around it.
    let mut tile = [[0; 32]; 17];
    tile[0][0] = border.corner;
    tile[0][1..17].copy_from_slice(&border.above);
    (0..16).for_each(|y| tile[1 + y][0] = border.left[y]);
    (0..4).for_each(|row| tile[4 * row][17..21].copy_from_slice(&border.beyond));
    for (block, (&mode, differences)) in modes.iter().zip(residuals).enumerate() {
        let (top, left) = (block / 4 * 4, block % 4 * 4);
        // Both ends are repeated, as `SOURCES` expects.
        let mut around = [tile[top][left + 8]; 15];
        (0..5).for_each(|at| around[at] = tile[top + 4.min(5 - at)][left]);
        around[5..14].copy_from_slice(&tile[top][left..left + 9]);
        let samples = predict(mode, around.map(i16::from));
        for at in 0..16 {
            tile[top + 1 + at / 4][left + 1 + at % 4] = corrected(samples[at], differences[at]);
        }
    }
    from_fn(|y| from_fn(|x| tile[1 + y][1 + x]))
}

#[inline(always)]
fn predict(mode: Mode, around: [i16; 15]) -> [u8; 16] {
    if mode == Mode::GRADIENT {
        return from_fn(|at| level(around[4 - at / 4] + around[6 + at % 4] - around[5]));
    }
    let mut means = [0; 32];
    means[0] = (around[1..10].iter().sum::<i16>() - around[5] + 4) >> 3;
    for at in 0..13 {
        means[at + 1] = (around[at] + 2 * around[at + 1] + around[at + 2] + 2) >> 2;
        means[usize::from(TWO) + at] = (around[at] + around[at + 1] + 1) >> 1;
    }
    SOURCES[usize::from(mode.0)].map(|source| means[usize::from(source) % 32] as u8)
}
