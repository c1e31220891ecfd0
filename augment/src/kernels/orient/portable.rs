//! The loops of flips and transpositions, in plain Rust.

use std::ops::Range;

use infeed_tensor::Pixels;

use crate::kernels::for_pixel_len;

pub(super) fn mirror(row: &[u8], pixel: usize, out: &mut [u8]) {
    for_pixel_len!(pixel => {
        for (out, value) in out.chunks_exact_mut(pixel).zip(row.rchunks_exact(pixel)) {
            out.copy_from_slice(value);
        }
    });
}

/// Writes each of `columns`, from the top or from the bottom, as a row of `band`.
pub(super) fn transpose(
    from: Pixels,
    columns: Range<usize>,
    upwards: bool,
    band: &mut [u8],
    stride: usize,
) {
    let (height, pixel) = (from.size().height, from.pixel_len());
    for_pixel_len!(pixel => for y in 0..height {
        let row = from.row(if upwards { height - 1 - y } else { y });
        let values = row[columns.start * pixel..columns.end * pixel].chunks_exact(pixel);
        for (x, value) in values.enumerate() {
            band[x * stride + y * pixel..][..pixel].copy_from_slice(value);
        }
    });
}

pub(super) fn stream(row: &[u8], out: &mut [u8]) {
    out.copy_from_slice(row);
}

pub(super) fn end_streams() {}
