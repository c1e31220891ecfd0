//! Undoes the filters, which predict each byte from those to its left and above.

#[cfg(target_arch = "x86_64")]
mod avx2;
mod portable;

use infeed_simd::{Isa, twins};
use infeed_tensor::Size;

use crate::scratch::SLACK;

const SUB: u8 = 1;
const UP: u8 = 2;
const AVERAGE: u8 = 3;
pub(super) const PAETH: u8 = 4;

/// The rows that the vector code takes at once. It reads and writes whole bands.
const BAND: usize = 8;
/// The bytes after a row that the vector code may read or write.
const OVERRUN: usize = 64;

/// The upper left part of an image.
#[derive(Clone, Copy)]
pub(super) struct Layout {
    pub(super) size: Size,
    pub(super) channels: usize,
    /// From one filtered line to the next.
    pub(super) line_len: usize,
}

impl Layout {
    pub(super) fn stride(self) -> usize {
        self.size.width * self.channels + OVERRUN
    }

    /// A row of zeros comes first.
    pub(super) fn output_len(self) -> usize {
        (1 + self.size.height.next_multiple_of(BAND)) * self.stride() + SLACK
    }
}

/// The bytes that the buffer of an image's lines must have.
pub(super) fn input_len(height: usize, line_len: usize) -> usize {
    height.next_multiple_of(BAND) * line_len + OVERRUN
}

/// Returns `out` from the first row on.
pub(super) fn unfilter<'a>(isa: Isa, layout: Layout, lines: &[u8], out: &'a mut [u8]) -> &'a [u8] {
    out[..layout.stride()].fill(0);
    match layout.channels {
        1 => twins!(isa, unfilter::<1>(layout, lines, out)),
        2 => twins!(isa, unfilter::<2>(layout, lines, out)),
        3 => twins!(isa, unfilter::<3>(layout, lines, out)),
        _ => twins!(isa, unfilter::<4>(layout, lines, out)),
    }
    &out[layout.stride()..]
}
