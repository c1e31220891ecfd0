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
use super::{Axis, portable};
use crate::form::Form;
use crate::kernels::value::round;
use crate::kernels::{Isa, specialize, twins};
use crate::scratch::{Arena, Room};

/// The rows of a strip.
pub(super) const STRIP: usize = 16;

/// A strip is taken in parts of about this many columns, read and written, which fit the fastest cache.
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
    fn room(axis: &Axis) -> Room {
        Room::NONE.with::<u32>(axis.view.len()).with::<f32>(axis.view.len() * axis.taps())
    }

    /// The pixels come in the view's order, or last first.
    #[inline(always)]
    fn new(axis: &Axis, reversed: bool, arena: &mut Arena<'a>) -> Self {
        let (taps, overshoots) = (axis.taps(), axis.filter.overshoots());
        let starts = arena.take(axis.view.len());
        let weights = arena.take::<f32>(axis.view.len() * taps);
        let (reach, axis) = (axis.reach(), Axis { reversed, ..axis.clone() });
        let one = if overshoots { -16384.0 } else { -32768.0 };
        specialize!(taps in [2, 3, 4] => {
            for (index, (start, weights)) in starts.iter_mut().zip(weights.chunks_exact_mut(taps)).enumerate() {
                *start = axis.weights(axis.view.start + axis.place(index), &reach, weights);
                quantize(weights, one);
            }
        });
        Self { starts, weights: bytemuck::cast_slice(weights), first: 0, taps, overshoots }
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

/// Turns each float into the bits of a [`Weight`]. Rounding the running sum keeps their total at
/// exactly `one`.
#[inline(always)]
fn quantize(weights: &mut [f32], one: f32) {
    let (mut sum, mut rounded) = (0.0, 0);
    for weight in weights {
        sum += *weight;
        let next = round(sum * one);
        *weight = bytemuck::cast([(next - rounded) as i16; 2]);
        rounded = next;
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
    let tables = Table::room(y).and(Table::room(x));
    tables.with::<Column>(from.row_values()).with::<Column>(stride).with::<i16>(rows * stride)
}

pub(super) fn run(isa: Isa, from: Pixels, axes: &[Axis; 2], out: &mut [u8], mut arena: Arena) {
    let ([y, x], channels, height) = (axes, from.channels(), from.size().height);
    let (vertical, horizontal) = isa.vectorize(
        #[inline(always)]
        || (Table::new(y, false, &mut arena), Table::new(x, x.reversed, &mut arena)),
    );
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
                twins!(isa, rows_to_columns(&strip, part.first * channels, columns));
                twins!(isa, blend_columns(columns, channels, part, blended));
                twins!(
                    isa,
                    columns_to_rows(blended, &mut place[index * part_pixels * channels..], stride)
                );
            }
            filled += STRIP;
        }
        let ring = Ring { values: ring, stride, mask: ring_rows - 1 };
        let out = &mut out[y.place(index) * values..][..values];
        twins!(isa, blend_rows(ring, top, weights, vertical.overshoots, out));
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
