//! The filters in plain Rust, a row at a time.

use std::array::from_fn;

use super::{AVERAGE, Layout, PAETH, SUB, UP};

pub(super) fn unfilter<const CHANNELS: usize>(layout: Layout, lines: &[u8], out: &mut [u8]) {
    let (stride, len) = (layout.stride(), layout.size.width * CHANNELS);
    for (y, line) in lines.chunks_exact(layout.line_len).take(layout.size.height).enumerate() {
        let (above, out) = out[y * stride..].split_at_mut(stride);
        let (bytes, out) = (&line[1..=len], &mut out[..len]);
        match line[0] {
            SUB => row::<CHANNELS>(bytes, above, out, |left, _, _| left),
            UP => row::<CHANNELS>(bytes, above, out, |_, up, _| up),
            AVERAGE => row::<CHANNELS>(bytes, above, out, |left, up, _| left.midpoint(up)),
            PAETH => row::<CHANNELS>(bytes, above, out, paeth),
            _ => out.copy_from_slice(bytes),
        }
    }
}

#[inline(always)]
fn row<const CHANNELS: usize>(
    bytes: &[u8],
    above: &[u8],
    out: &mut [u8],
    predict: impl Fn(u8, u8, u8) -> u8,
) {
    let (mut left, mut corner) = ([0; CHANNELS], [0; CHANNELS]);
    let pixels = bytes.as_chunks::<CHANNELS>().0.iter().zip(above.as_chunks::<CHANNELS>().0);
    for ((bytes, &up), out) in pixels.zip(out.as_chunks_mut().0) {
        left = from_fn(|at| bytes[at].wrapping_add(predict(left[at], up[at], corner[at])));
        (*out, corner) = (left, up);
    }
}

/// The neighbour nearest to `left + up - corner`. That is the corner only if it lies in the middle
/// third between the other two, and otherwise the one that is further from it.
#[inline(always)]
fn paeth(left: u8, up: u8, corner: u8) -> u8 {
    let (low, high) = (left.min(up), left.max(up));
    let (below, above) = (i16::from(corner) - i16::from(low), i16::from(high) - i16::from(corner));
    let unless_high = std::hint::select_unpredictable(2 * above <= below, low, corner);
    std::hint::select_unpredictable(2 * below <= above, high, unless_high)
}
