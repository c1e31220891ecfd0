//! Flips and transpositions of pixels of any size.

use infeed_tensor::{Pixels, Size};

use super::Isa;
use crate::geometry::Orientation;

pub(crate) fn run(_: Isa, from: Pixels, orientation: Orientation, out: &mut [u8]) {
    let (Size { height, width }, pixel) = (from.size(), from.pixel_len());
    for y in 0..height {
        let row = from.row(if orientation.flip_y { height - 1 - y } else { y });
        if !orientation.flip_x && !orientation.transpose {
            out[y * row.len()..][..row.len()].copy_from_slice(row);
            continue;
        }
        for (x, value) in row.chunks_exact(pixel).enumerate() {
            let x = if orientation.flip_x { width - 1 - x } else { x };
            let index = if orientation.transpose { x * height + y } else { y * width + x };
            out[index * pixel..][..pixel].copy_from_slice(value);
        }
    }
}
