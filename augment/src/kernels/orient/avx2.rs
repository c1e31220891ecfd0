//! The loops of flips and transpositions, in AVX2.
#![allow(unsafe_code)]

use std::arch::x86_64::*;
use std::array::from_fn;
use std::ops::Range;

use bytemuck::cast;
use infeed_simd::x86::transpose_lanes;
use infeed_simd::{blocks, load};
use infeed_tensor::Pixels;

use super::{SLACK, portable};

/// For each size of pixel, a shuffle that reverses the whole pixels at the end of a vector.
const MIRRORS: [[u8; 16]; 17] = {
    let mut shuffles = [[0; 16]; 17];
    let mut index = 16;
    while index < 17 * 16 {
        let (pixel, byte) = (index / 16, index % 16);
        shuffles[pixel][byte] = (16 + byte % pixel).wrapping_sub((byte / pixel + 1) * pixel) as u8;
        index += 1;
    }
    shuffles
};

#[target_feature(enable = "avx2")]
pub(super) fn mirror(row: &[u8], pixel: usize, out: &mut [u8]) {
    let mut done = 0;
    if let Some(&shuffle) = MIRRORS.get(pixel) {
        let (shuffle, step) = (cast(shuffle), 16 / pixel * pixel);
        assert!(row.len() <= out.len());
        while done + 16 <= row.len() {
            // SAFETY: both ranges of 16 bytes lie within the row's length.
            unsafe {
                let pixels = _mm_loadu_si128(row.as_ptr().add(row.len() - done - 16).cast());
                _mm_storeu_si128(
                    out.as_mut_ptr().add(done).cast(),
                    _mm_shuffle_epi8(pixels, shuffle),
                );
            }
            done += step;
        }
    }
    portable::mirror(&row[..row.len() - done], pixel, &mut out[done..]);
}

#[target_feature(enable = "avx2")]
pub(super) fn transpose(
    from: Pixels,
    columns: Range<usize>,
    upwards: bool,
    band: &mut [u8],
    stride: usize,
) {
    let done = match from.pixel_len() {
        1 => transpose_squares::<16>(from, columns.clone(), upwards, band, stride),
        2 => transpose_squares::<8>(from, columns.clone(), upwards, band, stride),
        3..=4 => transpose_squares::<4>(from, columns.clone(), upwards, band, stride),
        5..=8 => transpose_squares::<2>(from, columns.clone(), upwards, band, stride),
        9..=16 => transpose_squares::<1>(from, columns.clone(), upwards, band, stride),
        _ => 0,
    };
    if done < columns.len() {
        let rest = columns.start + done..columns.end;
        portable::transpose(from, rest, upwards, &mut band[done * stride..], stride);
    }
}

/// Spreads `N` pixels over a lane, transposes squares of them and packs them again. Returns the
/// number of columns done, which leaves out those too near the end of a row to load 16 bytes from.
#[target_feature(enable = "avx2")]
fn transpose_squares<const N: usize>(
    from: Pixels,
    columns: Range<usize>,
    upwards: bool,
    band: &mut [u8],
    stride: usize,
) -> usize {
    let (height, pixel, slot) = (from.size().height, from.pixel_len(), 16 / N);
    let loadable = (from.row_len() - columns.start * pixel + N * pixel).saturating_sub(16);
    let squares = (columns.len() / N).min(loadable / (N * pixel));
    if height < 2 * N {
        return 0;
    }
    assert!(height * pixel + SLACK <= stride && squares * N * stride <= band.len());
    let shuffle = |bytes: [u8; 16]| _mm256_broadcastsi128_si256(cast(bytes));
    let spread = shuffle(from_fn(|i| (i / slot * pixel + i % slot) as u8));
    let pack = shuffle(from_fn(|i| (i / pixel * slot + i % pixel) as u8));
    let down = if upwards { -(from.stride() as isize) } else { from.stride() as isize };
    let first = from.bytes()[columns.start * pixel..].as_ptr();
    let first = first.wrapping_add(if upwards { (height - 1) * from.stride() } else { 0 });
    for y in blocks(height, 2 * N) {
        let at = |row: usize, square: usize| {
            first.wrapping_offset((y + row) as isize * down).wrapping_add(square * N * pixel)
        };
        for row in 0..2 * N {
            // The hardware does not see these lines coming.
            _mm_prefetch::<_MM_HINT_T0>(at(row + 16, 0).cast());
            _mm_prefetch::<_MM_HINT_T0>(at(row + 16, 0).wrapping_add(64).cast());
        }
        for square in 0..squares {
            let mut rows = [_mm256_setzero_si256(); N];
            for (row, out) in rows.iter_mut().enumerate() {
                // SAFETY: the block's rows exist, and `squares` leaves 16 bytes in each.
                let pixels = unsafe {
                    _mm256_loadu2_m128i(at(row + N, square).cast(), at(row, square).cast())
                };
                *out = if N > 4 { pixels } else { _mm256_shuffle_epi8(pixels, spread) };
            }
            for (x, pixels) in transpose_lanes::<N>(rows).into_iter().enumerate() {
                let pixels = if N > 4 { pixels } else { _mm256_shuffle_epi8(pixels, pack) };
                // SAFETY: by the assertion, the band has this row, with slack after its pixels.
                unsafe {
                    let out = band.as_mut_ptr().add((square * N + x) * stride + y * pixel);
                    _mm_storeu_si128(out.cast(), _mm256_castsi256_si128(pixels));
                    _mm_storeu_si128(
                        out.add(N * pixel).cast(),
                        _mm256_extracti128_si256::<1>(pixels),
                    );
                }
            }
        }
    }
    squares * N
}

/// Copies past the cache. [`end_streams`] must follow before anything else touches `out`.
#[target_feature(enable = "avx2")]
pub(super) fn stream(row: &[u8], out: &mut [u8]) {
    let head = (out.as_ptr().addr().wrapping_neg() % 64).min(out.len());
    let end = head + (out.len() - head) / 64 * 64;
    out[..head].copy_from_slice(&row[..head]);
    for (out, values) in out[head..end].chunks_exact_mut(32).zip(row[head..].chunks_exact(32)) {
        // SAFETY: `out` is 32 aligned bytes, and the caller fences before they are used.
        unsafe { _mm256_stream_si256(out.as_mut_ptr().cast(), load(values)) };
    }
    out[end..].copy_from_slice(&row[end..]);
}

#[target_feature(enable = "avx2")]
pub(super) fn end_streams() {
    _mm_sfence();
}
