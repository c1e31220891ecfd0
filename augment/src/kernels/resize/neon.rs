//! The four loops of the fixed-point resize, in NEON.

use std::arch::aarch64::*;
use std::array::from_fn;

use bytemuck::{bytes_of_mut, cast, cast_slice, cast_slice_mut};
use infeed_simd::arm::{transpose_bytes, transpose_words};
use infeed_simd::{blocks, load, store};

use super::fixed::{Column, Ring, STRIP, Table, WHITE, Weight};
use super::portable;

/// A column's upper and lower eight rows.
type Halves = [int16x8_t; 2];

#[target_feature(enable = "neon")]
pub(super) fn rows_to_columns(rows: &[&[u8]; STRIP], left: usize, columns: &mut [Column]) {
    if columns.len() < 16 {
        return portable::rows_to_columns(rows, left, columns);
    }
    let scale = |bytes| vmlsl_u8(vdupq_n_u16(0), bytes, vdup_n_u8(128));
    for x in blocks(columns.len(), 16) {
        let mut square = [vdupq_n_u8(0); STRIP];
        for (bytes, row) in square.iter_mut().zip(rows) {
            *bytes = load(&row[left + x..]);
        }
        for (out, bytes) in columns[x..][..16].iter_mut().zip(transpose_bytes(square, STRIP)) {
            *out = cast([scale(vget_low_u8(bytes)), scale(vget_high_u8(bytes))]);
        }
    }
}

/// The multiplication saturates where the portable one wraps, but only if both factors are
/// `i16::MIN`. No value is: a narrow filter's rounding adds at most 60 to 255 times 128.
#[inline]
#[target_feature(enable = "neon")]
fn accumulate<const N: usize>(sums: &mut [int16x8_t; N], values: [int16x8_t; N], weight: Weight) {
    for (sum, values) in sums.iter_mut().zip(values) {
        *sum = vaddq_s16(*sum, vqrdmulhq_n_s16(values, weight[0]));
    }
}

#[target_feature(enable = "neon")]
pub(super) fn blend_columns(columns: &[Column], channels: usize, table: Table, out: &mut [Column]) {
    match channels {
        _ if channels.is_multiple_of(3) => blend_groups::<3>(columns, channels, table, out),
        _ if channels.is_multiple_of(2) => blend_groups::<2>(columns, channels, table, out),
        _ => blend_groups::<1>(columns, channels, table, out),
    }
    if table.overshoots {
        let clip = |sums| vminq_s16(vmaxq_s16(sums, vdupq_n_s16(0)), vdupq_n_s16(WHITE));
        for column in out {
            *column = cast(cast::<_, Halves>(*column).map(|sums| vshlq_n_s16::<1>(clip(sums))));
        }
    }
}

/// Blends `GROUP` channels at a time, whose sums stay in registers.
#[target_feature(enable = "neon")]
fn blend_groups<const GROUP: usize>(
    columns: &[Column],
    channels: usize,
    table: Table,
    out: &mut [Column],
) {
    let pixels = table.starts.iter().zip(table.weights.chunks_exact(table.taps));
    for ((&start, weights), out) in pixels.zip(out.chunks_exact_mut(channels)) {
        for (group, out) in out.as_chunks_mut::<GROUP>().0.iter_mut().enumerate() {
            let first = (start as usize - table.first) * channels + group * GROUP;
            let mut sums: [Halves; GROUP] = [[vdupq_n_s16(0); 2]; GROUP];
            for (tap, &weight) in weights.iter().enumerate() {
                let columns = &columns[first + tap * channels..][..GROUP];
                for (sums, &column) in sums.iter_mut().zip(columns) {
                    accumulate(sums, cast(column), weight);
                }
            }
            store(bytes_of_mut(out), sums);
        }
    }
}

#[target_feature(enable = "neon")]
pub(super) fn columns_to_rows(columns: &[Column], rows: &mut [i16], stride: usize) {
    for (block, columns) in columns.as_chunks::<8>().0.iter().enumerate() {
        let columns: [Halves; 8] = cast(*columns);
        for half in [0, 1] {
            for (y, row) in transpose_words(from_fn(|x| columns[x][half])).into_iter().enumerate() {
                store(cast_slice_mut(&mut rows[(8 * half + y) * stride + 8 * block..][..8]), row);
            }
        }
    }
}

#[target_feature(enable = "neon")]
pub(super) fn blend_rows(
    ring: Ring,
    top: usize,
    weights: &[Weight],
    overshoots: bool,
    out: &mut [u8],
) {
    if out.len() < 32 {
        return portable::blend_rows(ring, top, weights, overshoots, out);
    }
    let to_level = portable::to_level(overshoots);
    for x in blocks(out.len(), 32) {
        let mut sums = [vdupq_n_s16(0); 4];
        for (y, &weight) in (top..).zip(weights) {
            accumulate(&mut sums, load(cast_slice(&ring.row(y)[x..][..32])), weight);
        }
        store(&mut out[x..], sums.map(|sums| vqmovun_s16(vqrdmulhq_n_s16(sums, to_level))));
    }
}
