//! What the NEON kernels share.

use std::arch::aarch64::*;

/// Transposes a matrix of bytes that has `rows` rows, a power of two, and fills the vectors.
///
/// # Safety
///
/// The CPU must have NEON, so only kernels can call this without `unsafe`.
#[inline]
#[target_feature(enable = "neon")]
pub fn transpose_bytes<const N: usize>(
    mut vectors: [uint8x16_t; N],
    rows: usize,
) -> [uint8x16_t; N] {
    // Each perfect shuffle moves one bit of an element's index from the row to the column.
    for _ in 0..rows.ilog2() {
        let old = vectors;
        for i in 0..N / 2 {
            let (a, b) = (old[i], old[i + N / 2]);
            (vectors[2 * i], vectors[2 * i + 1]) = (vzip1q_u8(a, b), vzip2q_u8(a, b));
        }
    }
    vectors
}

/// Transposes 8 by 8 values of 16 bits, in the same way.
///
/// # Safety
///
/// The CPU must have NEON, so only kernels can call this without `unsafe`.
#[inline]
#[target_feature(enable = "neon")]
pub fn transpose_words(mut rows: [int16x8_t; 8]) -> [int16x8_t; 8] {
    for _ in 0..3 {
        let old = rows;
        for i in 0..4 {
            let (a, b) = (old[i], old[i + 4]);
            (rows[2 * i], rows[2 * i + 1]) = (vzip1q_s16(a, b), vzip2q_s16(a, b));
        }
    }
    rows
}
