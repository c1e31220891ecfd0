//! Flips and transpositions of pixels of any size.
//!
//! A few output rows at a time are put together in a band that stays in the cache, and then leave
//! it in order. Loops may write up to [`SLACK`] bytes past the end of a row of the band.

#[cfg(target_arch = "x86_64")]
mod avx2;
mod portable;

use infeed_tensor::{Pixels, Size};

use super::{Isa, twins};
use crate::form::Form;
use crate::geometry::Orientation;
use crate::scratch::{Arena, Room};

const SLACK: usize = 32;

/// A finished sample of this many bytes goes past the cache. A batch of them would not stay there,
/// and a streaming store saves reading each line before it is overwritten.
const STREAM_FROM: usize = 400_000;

/// The band's rows, and the distance between them: an odd number of cache lines.
fn band_shape(size: Size, pixel: usize, orientation: Orientation) -> (usize, usize) {
    let rows = if orientation.transpose { (96 / pixel).clamp(8, 64) / 8 * 8 } else { 1 };
    (rows, ((orientation.size(size).width * pixel + SLACK).div_ceil(64) | 1) * 64)
}

pub(crate) fn room(from: Form, orientation: Orientation) -> Room {
    let (rows, stride) = band_shape(from.size, from.channels * from.dtype.size(), orientation);
    Room::NONE.with::<u8>(rows * stride)
}

/// `last` says that `out` will not be read again soon.
pub(crate) fn run(
    isa: Isa,
    from: Pixels,
    orientation: Orientation,
    out: &mut [u8],
    last: bool,
    mut arena: Arena,
) {
    let (size, pixel) = (from.size(), from.pixel_len());
    let (band_rows, stride) = band_shape(size, pixel, orientation);
    let band = arena.take::<u8>(band_rows * stride);
    let Size { height, width } = orientation.size(size);
    let streams = last && out.len() >= STREAM_FROM;
    let mut rows = out.chunks_exact_mut(width * pixel);
    let mut emit = |row: &[u8]| {
        let out = rows.next().expect("as many rows are made as fit");
        let row = &row[..out.len()];
        if streams { twins!(isa, stream(row, out)) } else { out.copy_from_slice(row) }
    };
    for top in (0..height).step_by(band_rows) {
        let count = band_rows.min(height - top);
        if orientation.transpose {
            let left = if orientation.flip_x { height - top - count } else { top };
            twins!(isa, transpose(from, left..left + count, orientation.flip_y, band, stride));
            for row in 0..count {
                emit(&band[stride * if orientation.flip_x { count - 1 - row } else { row }..]);
            }
            continue;
        }
        let row = from.row(if orientation.flip_y { height - 1 - top } else { top });
        if orientation.flip_x {
            twins!(isa, mirror(row, pixel, band));
            emit(band);
        } else {
            emit(row);
        }
    }
    if streams {
        twins!(isa, end_streams());
    }
}
