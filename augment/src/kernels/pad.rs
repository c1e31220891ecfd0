//! Copying an image onto a canvas.

use infeed_tensor::{DType, Pixels};

use super::value::{full, store};
use super::{for_pixel_len, labels};
use crate::custom::ImageMut;
use crate::ops::PaddingMode;

/// The pixel that shows at `index` of a line of `len`, or `None` for the fill.
#[inline(always)]
fn resolve(index: isize, len: usize, mode: PaddingMode) -> Option<usize> {
    let last = len as isize - 1;
    if (0..=last).contains(&index) {
        return Some(index as usize);
    }
    let mirrored = |period: isize, turn: isize| {
        // A division is slow, and few margins are wider than their image.
        let near = if index < 0 { index + period } else { index };
        let phase =
            if (0..period).contains(&near) { near } else { index.rem_euclid(period.max(1)) };
        if phase <= last { phase } else { turn - phase }
    };
    Some(match mode {
        PaddingMode::Constant => return None,
        PaddingMode::Edge => index.clamp(0, last),
        PaddingMode::Reflect => mirrored(2 * last, 2 * last),
        PaddingMode::Symmetric => mirrored(2 * last + 2, 2 * last + 1),
    } as usize)
}

/// What fills an area.
#[derive(Clone, Copy)]
pub(crate) enum Paint<'a> {
    /// A value from 0 to 1 for each channel.
    Colour(&'a [f32]),
    Label(i64),
}

impl Paint<'_> {
    /// `out` is one or more whole pixels.
    pub fn cover(self, dtype: DType, out: &mut [u8]) {
        let mut done = dtype.size();
        match self {
            Self::Label(label) => labels::store(&[label], dtype, &mut out[..done]),
            Self::Colour(colour) => {
                for (&value, out) in colour.iter().zip(out.chunks_exact_mut(done)) {
                    store(&[value * full(dtype)], dtype, out);
                }
                done *= colour.len();
            }
        }
        while done < out.len() {
            let count = done.min(out.len() - done);
            out.copy_within(..count, done);
            done += count;
        }
    }
}

/// Puts the image's corner at `[top, left]`, which may lie outside the canvas.
pub(crate) fn run(
    from: Pixels,
    [top, left]: [isize; 2],
    mode: PaddingMode,
    fill: Paint,
    to: ImageMut,
) {
    let (size, pixel, width) = (from.size(), from.pixel_len(), to.form.size.width);
    let column = |x: isize| x.clamp(0, width as isize) as usize;
    let inside = column(left)..column(left + size.width as isize);
    if mode == PaddingMode::Constant {
        fill.cover(from.dtype(), to.bytes);
    }
    for (y, out) in to.bytes.chunks_exact_mut(width * pixel).enumerate() {
        let Some(y) = resolve(y as isize - top, size.height, mode) else { continue };
        let (row, source) = (from.row(y), |x: usize| resolve(x as isize - left, size.width, mode));
        if let Some(first) = source(inside.start) {
            let len = inside.len() * pixel;
            out[inside.start * pixel..][..len].copy_from_slice(&row[first * pixel..][..len]);
        }
        if mode != PaddingMode::Constant {
            for_pixel_len!(pixel => for x in (0..inside.start).chain(inside.end..width) {
                let source = source(x).unwrap_or(0);
                out[x * pixel..][..pixel].copy_from_slice(&row[source * pixel..][..pixel]);
            });
        }
    }
}
