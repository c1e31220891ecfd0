//! Changing type and layout, with a gain and a bias for each channel on the way.

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use infeed_tensor::{DType, Pixels};

use super::Isa;
use super::value::{Float, Value, Word, full, store};
use crate::custom::ImageMut;
use crate::form::{Form, Layout};
use crate::scratch::{Arena, Room};

/// The pixels converted at a time, so that their floats stay in the fastest cache.
const BLOCK: usize = 256;

pub(crate) fn room(from: Form) -> Room {
    (0..4).fold(Room::NONE, |room, _| room.with::<f32>(BLOCK * from.channels))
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
    let planes = if layout == Layout::ChannelsFirst { channels } else { 1 };
    let [gains, biases, floats] = [(); 3].map(|()| arena.take::<f32>(BLOCK * channels));
    let split = arena.take::<T>(BLOCK * channels);
    let unit = full(dtype);
    if let Some(factors) = rescale {
        for (index, (gain, bias)) in gains.iter_mut().zip(&mut *biases).enumerate() {
            let factor = factors[if planes > 1 { index / BLOCK } else { index % channels }];
            (*gain, *bias) = (factor[0] * unit / T::FULL, factor[1] * unit);
        }
    }
    // Rows without gaps are one long row.
    let packed = from.stride() == from.row_len();
    let (rows, row_len) =
        if packed { (1, size.height * from.row_len()) } else { (size.height, from.row_len()) };
    let (plane_len, mut done) = (to.bytes.len() / planes, 0);
    for y in 0..rows {
        let row: &[T] = cast_slice(&from.bytes()[y * from.stride()..][..row_len]);
        for mut block in row.chunks(BLOCK * channels) {
            let count = block.len() / planes;
            if planes > 1 {
                deinterleave(block, channels, split);
                block = split;
            }
            for plane in 0..planes {
                let (at, floats) = (plane * BLOCK, &mut floats[..count]);
                let values = &block[at..][..count];
                let out = &mut to.bytes[plane * plane_len + done..][..count * dtype.size()];
                if rescale.is_some() {
                    let factors = gains[at..].iter().zip(&biases[at..]);
                    for ((float, value), (gain, bias)) in floats.iter_mut().zip(values).zip(factors)
                    {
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
                store(floats, dtype, out);
            }
            done += count * dtype.size();
        }
    }
}

/// Sorts up to a block of pixels by channel, each channel in a block of its own.
#[inline(always)]
fn deinterleave<T: Pod>(row: &[T], channels: usize, out: &mut [T]) {
    if channels == 3 {
        let (red, rest) = out.split_at_mut(BLOCK);
        let (green, blue) = rest.split_at_mut(BLOCK);
        for (((pixel, r), g), b) in row.as_chunks::<3>().0.iter().zip(red).zip(green).zip(blue) {
            [*r, *g, *b] = *pixel;
        }
        return;
    }
    for (channel, plane) in out.chunks_exact_mut(BLOCK).enumerate() {
        for (value, pixel) in plane.iter_mut().zip(row.chunks_exact(channels)) {
            *value = pixel[channel];
        }
    }
}
