//! Interleaving in plain Rust.

use crate::kernels::for_pixel_len;

/// Leaves every pixel to [`spread`].
pub(super) fn weave(_: &[&[u8]; 8], _: usize, _: &mut [u8]) -> usize {
    0
}

/// Writes each `len` bytes of `row` at `offset` of a pixel of `out`.
pub(super) fn spread(row: &[u8], len: usize, offset: usize, pixel: usize, out: &mut [u8]) {
    for_pixel_len!(len => for (out, value) in out.chunks_exact_mut(pixel).zip(row.chunks_exact(len)) {
        out[offset..][..len].copy_from_slice(value);
    });
}
