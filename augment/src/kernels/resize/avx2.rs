//! The four loops of the fixed-point resize, in AVX2.
#![allow(unsafe_code)]

use std::arch::x86_64::*;

use bytemuck::{cast, cast_slice};
use infeed_simd::x86::transpose_lanes;
use infeed_simd::{blocks, store};

use super::fixed::{Column, Ring, STRIP, Table, WHITE, Weight};
use super::portable;

#[target_feature(enable = "avx2")]
pub(super) fn rows_to_columns(rows: &[&[u8]; STRIP], left: usize, columns: &mut [Column]) {
    if columns.len() < 16 {
        return portable::rows_to_columns(rows, left, columns);
    }
    assert!(rows.iter().all(|row| row.len() >= left + columns.len()));
    // Bytes are transposed in pairs. One multiplication then picks, widens and scales either one.
    let (even, odd) = (_mm256_set1_epi16(0x0080), _mm256_set1_epi16(i16::MIN));
    for x in blocks(columns.len(), 16) {
        let mut pairs = [_mm256_setzero_si256(); 8];
        for (y, pair) in pairs.iter_mut().enumerate() {
            let (upper, lower) = (rows[y].as_ptr(), rows[y + 8].as_ptr());
            // SAFETY: a block ends within `columns`, and each row has as many bytes after `left`.
            *pair = unsafe {
                _mm256_loadu2_m128i(lower.add(left + x).cast(), upper.add(left + x).cast())
            };
        }
        let pairs = transpose_lanes(pairs);
        for (out, pair) in columns[x..][..16].as_chunks_mut::<2>().0.iter_mut().zip(pairs) {
            *out = cast([_mm256_maddubs_epi16(pair, even), _mm256_maddubs_epi16(pair, odd)]);
        }
    }
}

#[inline]
#[target_feature(enable = "avx2")]
fn accumulate(sum: __m256i, values: __m256i, weight: Weight) -> __m256i {
    _mm256_add_epi16(sum, _mm256_mulhrs_epi16(values, _mm256_set1_epi32(cast(weight))))
}

/// Gives the usual numbers of taps to `$call` as a constant, and any other as 0.
macro_rules! with_taps {
    ($taps:expr, |$constant:ident| $call:expr) => {
        with_taps!($taps, $constant, $call, 2 3 4 5 6 7 8 9 10)
    };
    ($taps:expr, $constant:ident, $call:expr, $($usual:literal)*) => {
        match $taps {
            $($usual => {
                const $constant: usize = $usual;
                $call
            })*
            _ => {
                const $constant: usize = 0;
                $call
            }
        }
    };
}

#[target_feature(enable = "avx2")]
pub(super) fn blend_columns(columns: &[Column], channels: usize, table: Table, out: &mut [Column]) {
    match (channels, table.taps) {
        (1, 2) => blend_groups::<1, 2>(columns, channels, table, out),
        (1, 3) => blend_groups::<1, 3>(columns, channels, table, out),
        (3, taps) => with_taps!(taps, |TAPS| blend_groups::<3, TAPS>(columns, 3, table, out)),
        _ if channels.is_multiple_of(3) => blend_groups::<3, 0>(columns, channels, table, out),
        _ if channels.is_multiple_of(2) => blend_groups::<2, 0>(columns, channels, table, out),
        _ => blend_groups::<1, 0>(columns, channels, table, out),
    }
}

/// Blends `GROUP` channels at a time. Unless `TAPS` is 0, it is the number of taps and there is one
/// group, so that both inner loops unroll.
#[target_feature(enable = "avx2")]
fn blend_groups<const GROUP: usize, const TAPS: usize>(
    columns: &[Column],
    channels: usize,
    table: Table,
    out: &mut [Column],
) {
    let (channels, taps) = if TAPS == 0 { (channels, table.taps) } else { (GROUP, TAPS) };
    assert!(channels.is_multiple_of(GROUP));
    let pixels = table.starts.iter().zip(table.weights.chunks_exact(taps));
    for ((&start, weights), out) in pixels.zip(out.chunks_exact_mut(channels)) {
        let window = &columns[(start as usize - table.first) * channels..][..taps * channels];
        for (group, out) in out.as_chunks_mut::<GROUP>().0.iter_mut().enumerate() {
            let mut sums = [_mm256_setzero_si256(); GROUP];
            for (tap, &weight) in weights.iter().enumerate() {
                for (channel, sum) in sums.iter_mut().enumerate() {
                    let at = tap * channels + group * GROUP + channel;
                    // SAFETY: `tap < taps`, and the rest of `at` is a channel.
                    *sum = accumulate(*sum, cast(*unsafe { window.get_unchecked(at) }), weight);
                }
            }
            if table.overshoots {
                for sum in &mut sums {
                    let positive = _mm256_max_epi16(*sum, _mm256_setzero_si256());
                    let clipped = _mm256_min_epi16(positive, _mm256_set1_epi16(WHITE));
                    *sum = _mm256_add_epi16(clipped, clipped);
                }
            }
            *out = sums.map(cast);
        }
    }
}

#[target_feature(enable = "avx2")]
pub(super) fn columns_to_rows(columns: &[Column], rows: &mut [i16], stride: usize) {
    assert!(rows.len() >= (STRIP - 1) * stride + columns.len());
    for (block, columns) in columns.as_chunks::<8>().0.iter().enumerate() {
        for (y, pair) in transpose_lanes::<8>(cast(*columns)).into_iter().enumerate() {
            // SAFETY: by the assertion, each row of the strip has room for every column.
            unsafe {
                let upper = rows.as_mut_ptr().add(y * stride + block * 8);
                _mm256_storeu2_m128i(upper.add(8 * stride).cast(), upper.cast(), pair);
            }
        }
    }
}

#[target_feature(enable = "avx2")]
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
    with_taps!(weights.len(), |TAPS| blend_taps::<TAPS>(ring, top, weights, overshoots, out));
}

/// `TAPS` is the number of weights, or 0 for any.
#[target_feature(enable = "avx2")]
fn blend_taps<const TAPS: usize>(
    ring: Ring,
    top: usize,
    weights: &[Weight],
    overshoots: bool,
    out: &mut [u8],
) {
    let weights = if TAPS == 0 { weights } else { &weights[..TAPS] };
    let to_level = _mm256_set1_epi16(portable::to_level(overshoots));
    assert!(out.len() <= ring.row(0).len());
    for x in blocks(out.len(), 32) {
        let mut sums = [_mm256_setzero_si256(); 2];
        for (tap, &weight) in weights.iter().enumerate() {
            let row: &[u8] = cast_slice(ring.row(top + tap));
            // SAFETY: a block ends within `out`, and every row has at least as many values.
            let values = unsafe { row.as_ptr().add(2 * x).cast::<[__m256i; 2]>().read_unaligned() };
            sums = [accumulate(sums[0], values[0], weight), accumulate(sums[1], values[1], weight)];
        }
        let levels = _mm256_packus_epi16(
            _mm256_mulhrs_epi16(sums[0], to_level),
            _mm256_mulhrs_epi16(sums[1], to_level),
        );
        // The rows of the next strip, which would otherwise all miss the cache at once.
        _mm_prefetch::<_MM_HINT_T1>(out.as_ptr().wrapping_add(x + 8192).cast());
        store(&mut out[x..], _mm256_permute4x64_epi64::<0b11_01_10_00>(levels));
    }
}
