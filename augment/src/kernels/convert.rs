//! Changing type and layout, with a gain and a bias for each channel on the way.

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use infeed_tensor::{DType, Pixels};

use super::Isa;
use super::value::{Float, Value, Word, full, store};
use crate::custom::ImageMut;
use crate::form::{Form, Layout};
use crate::scratch::{Arena, Room};

pub(crate) fn room(from: Form) -> Room {
    let row = Room::NONE.with::<f32>(from.row_values());
    row.and(row).and(row).and(row)
}

/// `rescale` holds the gain and the bias of each channel, on the scale from 0 to 1.
pub(crate) fn run(
    isa: Isa,
    from: Pixels,
    rescale: Option<&[[f32; 2]]>,
    layout: Layout,
    to: ImageMut,
    arena: Arena,
) {
    isa.vectorize(
        #[inline(always)]
        || match from.dtype() {
            DType::UInt8 => convert::<u8>(from, rescale, layout, to, arena),
            DType::UInt16 => convert::<Word>(from, rescale, layout, to, arena),
            _ => convert::<Float>(from, rescale, layout, to, arena),
        },
    );
}

#[inline(always)]
fn convert<T: Value>(
    from: Pixels,
    rescale: Option<&[[f32; 2]]>,
    layout: Layout,
    to: ImageMut,
    mut arena: Arena,
) {
    let Form { size, channels, dtype } = to.form;
    let count = to.form.row_values();
    let planes = if layout == Layout::ChannelsFirst { channels } else { 1 };
    let (gains, biases) = (arena.take::<f32>(count), arena.take::<f32>(count));
    let (floats, split) = (arena.take::<f32>(count), arena.take::<T>(count));
    let unit = full(dtype);
    if let Some(factors) = rescale {
        for index in 0..count {
            let channel = if planes > 1 { index / size.width } else { index % channels };
            let [gain, bias] = factors[channel];
            gains[index] = gain * unit / T::FULL;
            biases[index] = bias * unit;
        }
    }
    let part = count / planes;
    let part_bytes = part * dtype.size();
    for y in 0..size.height {
        let mut row: &[T] = cast_slice(from.row(y));
        if planes > 1 {
            deinterleave(row, channels, split);
            row = split;
        }
        for plane in 0..planes {
            let at = plane * part..(plane + 1) * part;
            let values = &row[at.clone()];
            let out = &mut to.bytes[(plane * size.height + y) * part_bytes..][..part_bytes];
            if rescale.is_some() {
                let factors = gains[at.clone()].iter().zip(&biases[at]);
                for ((float, value), (gain, bias)) in floats.iter_mut().zip(values).zip(factors) {
                    *float = value.get() * gain + bias;
                }
            } else if dtype == from.dtype() {
                cast_slice_mut(out).copy_from_slice(values);
                continue;
            } else {
                // A division, so that a level becomes exactly NumPy's `level / 255`.
                for (float, value) in floats.iter_mut().zip(values) {
                    *float = value.get() / T::FULL * unit;
                }
            }
            store(&floats[..part], dtype, out);
        }
    }
}

/// Sorts a row's values by channel.
#[inline(always)]
fn deinterleave<T: Pod>(row: &[T], channels: usize, out: &mut [T]) {
    let width = row.len() / channels;
    if channels == 3 {
        let (red, rest) = out.split_at_mut(width);
        let (green, blue) = rest.split_at_mut(width);
        for (((pixel, r), g), b) in row.as_chunks::<3>().0.iter().zip(red).zip(green).zip(blue) {
            [*r, *g, *b] = *pixel;
        }
        return;
    }
    for (channel, plane) in out.chunks_exact_mut(width).enumerate() {
        for (value, pixel) in plane.iter_mut().zip(row.chunks_exact(channels)) {
            *value = pixel[channel];
        }
    }
}
