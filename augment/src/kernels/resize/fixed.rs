//! Resizing bytes in 16-bit fixed point.
//!
//! A strip of sixteen rows is transposed, so that a vector holds one value of each row. Blending
//! columns is then a weighted sum of whole vectors, the same for any scale and any number of
//! channels, and a flip costs nothing. The strip is transposed back into a ring of rows, from which
//! output rows are blended as soon as all of their taps are there.
//!
//! Values have 7 fractional bits and weights 15, or 14 if the filter overshoots. Only the negative
//! end of an `i16` can hold a weight of exactly 1, so weights are negated, and so are the columns
//! that they first apply to.

use infeed_tensor::{DType, Pixels};

#[cfg(target_arch = "x86_64")]
use super::avx2;
#[cfg(target_arch = "aarch64")]
use super::neon;
use super::{Axis, portable};
use crate::form::Form;
use crate::kernels::value::round;
use crate::kernels::{Isa, twins};
use crate::scratch::{Arena, Room};

/// The rows of a strip.
pub(super) const STRIP: usize = 16;

/// A strip goes in parts of about this many columns, read and written, which fit the fastest cache.
const PART_COLUMNS: f64 = 512.0;

/// The level 255 with 6 fractional bits: where the sums of an overshooting filter are clipped.
pub(super) const WHITE: i16 = 255 << 6;

/// One value of each row of a strip.
pub(super) type Column = [i16; STRIP];

/// A weight twice over, because 32 bits can be broadcast by a load alone.
pub(super) type Weight = [i16; 2];

/// The weights of some output pixels.
#[derive(Clone, Copy)]
pub(super) struct Table<'a> {
    /// Each pixel's first source pixel.
    pub starts: &'a [u32],
    /// `taps` for each pixel.
    pub weights: &'a [Weight],
    /// The source pixel that the columns at hand begin with.
    pub first: usize,
    pub taps: usize,
    pub overshoots: bool,
}

impl<'a> Table<'a> {
    fn new(isa: Isa, axis: &Axis, arena: &mut Arena<'a>) -> Self {
        let overshoots = axis.filter.overshoots();
        let one = if overshoots { -16384.0 } else { -32768.0 };
        let encode = move |before, after| {
            ((round(after * one) - round(before * one)) as u32 & 0xffff) * 0x1_0001
        };
        let (starts, weights) = isa.vectorize(
            #[inline(always)]
            || axis.table(arena, encode),
        );
        Self {
            starts,
            weights: bytemuck::cast_slice(weights),
            first: 0,
            taps: axis.taps(),
            overshoots,
        }
    }

    /// The table in parts of `pixels`, each with the source pixel after its last.
    fn parts(self, pixels: usize) -> impl Iterator<Item = (Self, usize)> {
        let parts = self.starts.chunks(pixels).zip(self.weights.chunks(pixels * self.taps));
        parts.map(move |(starts, weights)| {
            let (one, other) = (starts[0] as usize, starts[starts.len() - 1] as usize);
            (Self { starts, weights, first: one.min(other), ..self }, one.max(other) + self.taps)
        })
    }
}

pub(super) fn suits(axes: &[Axis; 2], dtype: DType) -> bool {
    dtype == DType::UInt8 && axes.iter().all(Axis::is_narrow)
}

/// The ring's rows, and the distance between them: an odd number of cache lines, so that they fall
/// in different sets of the cache.
fn ring_shape([y, x]: &[Axis; 2], channels: usize) -> (usize, usize) {
    let rows = (STRIP + y.taps() - 1).next_power_of_two();
    (rows, ((x.view.len() * channels).div_ceil(32) | 1) * 32)
}

pub(super) fn room(axes @ [y, x]: &[Axis; 2], from: Form) -> Room {
    let (rows, stride) = ring_shape(axes, from.channels);
    let tables = y.room().and(x.room());
    tables.with::<Column>(from.row_values()).with::<Column>(stride).with::<i16>(rows * stride)
}

pub(super) fn run(isa: Isa, from: Pixels, axes: &[Axis; 2], out: &mut [u8], mut arena: Arena) {
    let ([y, x], channels, height) = (axes, from.channels(), from.size().height);
    // Rows are blended from the top whichever way up they go, because the ring moves down.
    let vertical = Table::new(isa, &Axis { reversed: false, ..y.clone() }, &mut arena);
    let horizontal = Table::new(isa, x, &mut arena);
    let values = x.view.len() * channels;
    let (ring_rows, stride) = ring_shape(axes, channels);
    let columns = arena.take::<Column>(from.row_len());
    let blended = arena.take::<Column>(values.next_multiple_of(STRIP));
    let ring = arena.take::<i16>(ring_rows * stride);

    let part_pixels = (PART_COLUMNS / (channels as f64 * (1.0 + x.step))) as usize / 8 * 8;
    let part_pixels = part_pixels.max(8);

    let rows = vertical.starts.iter().zip(vertical.weights.chunks_exact(vertical.taps));
    let mut filled = 0;
    for (index, (&top, weights)) in rows.enumerate() {
        let top = top as usize;
        filled = filled.max(top / STRIP * STRIP);
        while filled < top + vertical.taps {
            let strip = std::array::from_fn(|row| from.row((filled + row).min(height - 1)));
            let place = &mut ring[filled % ring_rows * stride..][..STRIP * stride];
            for (index, (part, end)) in horizontal.parts(part_pixels).enumerate() {
                let columns = &mut columns[..(end - part.first) * channels];
                let blended = &mut blended[..(part.starts.len() * channels).next_multiple_of(8)];
                twins!(with neon, isa, rows_to_columns(&strip, part.first * channels, columns));
                twins!(with neon, isa, blend_columns(columns, channels, part, blended));
                let rows = &mut place[index * part_pixels * channels..];
                twins!(with neon, isa, columns_to_rows(blended, rows, stride));
            }
            filled += STRIP;
        }
        let ring = Ring { values: ring, stride, mask: ring_rows - 1 };
        let out = &mut out[y.place(index) * values..][..values];
        twins!(with neon, isa, blend_rows(ring, top, weights, vertical.overshoots, out));
    }
}

/// The latest rows that have been resized along their length.
#[derive(Clone, Copy)]
pub(super) struct Ring<'a> {
    values: &'a [i16],
    stride: usize,
    mask: usize,
}

impl<'a> Ring<'a> {
    #[inline(always)]
    pub fn row(self, y: usize) -> &'a [i16] {
        &self.values[(y & self.mask) * self.stride..][..self.stride]
    }
}
