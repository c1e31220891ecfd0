//! Resizing in floats: for float images, and for bytes under very wide filters.

use bytemuck::{cast_slice, cast_slice_mut};
use infeed_tensor::Pixels;

use super::Axis;
use crate::form::Form;
use crate::kernels::specialize;
use crate::kernels::value::Value;
use crate::scratch::{Arena, Room};

pub(super) fn room([y, x]: &[Axis; 2], from: Form) -> Room {
    y.room().and(x.room()).with::<f32>(from.row_values())
}

fn table<'a>(axis: &Axis, arena: &mut Arena<'a>) -> (&'a [u32], &'a [f32]) {
    axis.table(arena, |before, after| after - before)
}

/// Blends rows first, which vectorises and leaves fewer rows to blend columns in.
#[inline(always)]
pub(super) fn run<T: Value>(from: Pixels, [y, x]: &[Axis; 2], out: &mut [u8], mut arena: Arena) {
    let [(tops, y_weights), (lefts, x_weights)] = [y, x].map(|axis| table(axis, &mut arena));
    let (channels, out) = (from.channels(), cast_slice_mut::<_, T>(out));
    let blended = arena.take::<f32>(from.size().width * channels);
    let row_values = x.view.len() * channels;
    for (index, (&top, weights)) in tops.iter().zip(y_weights.chunks_exact(y.taps())).enumerate() {
        blended.fill(0.0);
        for (tap, &weight) in weights.iter().enumerate() {
            let row: &[T] = cast_slice(from.row(top as usize + tap));
            blended.iter_mut().zip(row).for_each(|(sum, value)| *sum += value.get() * weight);
        }
        let out = &mut out[index * row_values..][..row_values];
        let columns = lefts.iter().zip(x_weights.chunks_exact(x.taps()));
        specialize!(channels in [1, 3] => blend_columns(blended, channels, columns, out));
    }
}

#[inline(always)]
fn blend_columns<'a, T: Value>(
    row: &[f32],
    channels: usize,
    columns: impl Iterator<Item = (&'a u32, &'a [f32])>,
    out: &mut [T],
) {
    for (index, (&left, weights)) in columns.enumerate() {
        let pixels = &row[left as usize * channels..][..weights.len() * channels];
        for (channel, out) in out[index * channels..][..channels].iter_mut().enumerate() {
            let taps = pixels.chunks_exact(channels).zip(weights);
            *out = T::put(taps.fold(0.0, |sum, (pixel, weight)| sum + pixel[channel] * weight));
        }
    }
}
