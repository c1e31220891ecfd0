//! Copying an image onto a canvas.

use infeed_tensor::{DType, Pixels};

use super::labels;
use super::value::{full, store};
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
        let phase = index.rem_euclid(period.max(1));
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
        let mut copy = |x: usize, count: usize| {
            if let Some(source) = resolve(x as isize - left, size.width, mode) {
                out[x * pixel..][..count * pixel]
                    .copy_from_slice(&from.row(y)[source * pixel..][..count * pixel]);
            }
        };
        copy(inside.start, inside.len());
        if mode != PaddingMode::Constant {
            (0..inside.start).chain(inside.end..width).for_each(|x| copy(x, 1));
        }
    }
}
