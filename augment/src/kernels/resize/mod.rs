//! Separable resizing, with Pillow's filters and TensorFlow's by area.

#[cfg(target_arch = "x86_64")]
mod avx2;
mod axis;
mod fixed;
mod float;
#[cfg(target_arch = "aarch64")]
mod neon;
mod portable;

pub(crate) use axis::{Axis, Filter};
use infeed_tensor::{DType, Pixels};

use super::value::Float;
use super::{Isa, for_pixel_len};
use crate::form::Form;
use crate::scratch::{Arena, Room};

pub(crate) fn room(axes: &[Axis; 2], from: Form) -> Room {
    match axes[1].filter {
        Filter::Nearest => Room::NONE.with::<usize>(axes[1].view.len()),
        _ if fixed::suits(axes, from.dtype) => fixed::room(axes, from),
        _ => float::room(axes, from),
    }
}

/// `from` is the reach of the two axes, rows first.
pub(crate) fn run(isa: Isa, from: Pixels, axes: &[Axis; 2], out: &mut [u8], arena: Arena) {
    if axes[0].filter == Filter::Nearest {
        return nearest(from, axes, out, arena);
    }
    if fixed::suits(axes, from.dtype()) {
        return fixed::run(isa, from, axes, out, arena);
    }
    isa.vectorize(
        #[inline(always)]
        || match from.dtype() {
            DType::UInt8 => float::run::<u8>(from, axes, out, arena),
            _ => float::run::<Float>(from, axes, out, arena),
        },
    );
}

fn nearest(from: Pixels, [y, x]: &[Axis; 2], out: &mut [u8], mut arena: Arena) {
    let (pixel, top, left) = (from.pixel_len(), y.reach().start, x.reach().start);
    let offsets = arena.take::<usize>(x.view.len());
    for (index, column) in x.view.clone().enumerate() {
        offsets[x.place(index)] = (x.nearest(column) - left) * pixel;
    }
    for (index, out) in out.chunks_exact_mut(offsets.len() * pixel).enumerate() {
        let row = from.row(y.nearest(y.view.start + y.place(index)) - top);
        for_pixel_len!(pixel => for (out, &offset) in out.chunks_exact_mut(pixel).zip(&*offsets) {
            out.copy_from_slice(&row[offset..][..pixel]);
        });
    }
}
