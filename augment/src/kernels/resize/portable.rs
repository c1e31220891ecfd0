//! The four loops of the fixed-point resize, in plain Rust.

use super::fixed::{Column, Ring, STRIP, Table, WHITE, Weight};

/// A rounded product, less 15 bits.
#[inline(always)]
fn multiply(a: i16, b: i16) -> i16 {
    ((i32::from(a) * i32::from(b) + (1 << 14)) >> 15) as i16
}

#[inline(always)]
fn accumulate(sums: &mut [i16], values: &[i16], weight: i16) {
    for (sum, &value) in sums.iter_mut().zip(values) {
        *sum = sum.wrapping_add(multiply(value, weight));
    }
}

pub(super) fn rows_to_columns(rows: &[&[u8]; STRIP], left: usize, columns: &mut [Column]) {
    for (x, column) in columns.iter_mut().enumerate() {
        *column = rows.map(|row| i16::from(row[left + x]) * -128);
    }
}

pub(super) fn blend_columns(columns: &[Column], channels: usize, table: Table, out: &mut [Column]) {
    let pixels = table.starts.iter().zip(table.weights.chunks_exact(table.taps));
    for ((&start, weights), out) in pixels.zip(out.chunks_exact_mut(channels)) {
        for (channel, out) in out.iter_mut().enumerate() {
            let mut sums = [0; STRIP];
            for (x, weight) in (start as usize - table.first..).zip(weights) {
                accumulate(&mut sums, &columns[x * channels + channel], weight[0]);
            }
            *out = if table.overshoots { sums.map(|sum| sum.clamp(0, WHITE) * 2) } else { sums };
        }
    }
}

pub(super) fn columns_to_rows(columns: &[Column], rows: &mut [i16], stride: usize) {
    for (y, row) in rows.chunks_mut(stride).take(STRIP).enumerate() {
        row.iter_mut().zip(columns).for_each(|(value, column)| *value = column[y]);
    }
}

/// What a negated sum is multiplied by to make a level.
pub(super) fn to_level(overshoots: bool) -> i16 {
    if overshoots { -512 } else { -256 }
}

pub(super) fn blend_rows(
    ring: Ring,
    top: usize,
    weights: &[Weight],
    overshoots: bool,
    out: &mut [u8],
) {
    const BLOCK: usize = 32;
    for (block, out) in out.chunks_mut(BLOCK).enumerate() {
        let mut sums = [0; BLOCK];
        for (y, weight) in (top..).zip(weights) {
            accumulate(&mut sums, &ring.row(y)[block * BLOCK..][..BLOCK], weight[0]);
        }
        for (out, sum) in out.iter_mut().zip(sums) {
            *out = multiply(sum, to_level(overshoots)).clamp(0, 255) as u8;
        }
    }
}
