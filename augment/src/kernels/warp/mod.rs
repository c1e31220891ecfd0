//! Affine warps.
//!
//! The input comes with a margin that shows its border, so a position only has to be clamped or
//! folded into it, and no loop asks whether a tap is inside.

#[cfg(target_arch = "x86_64")]
mod avx2;
mod portable;

use bytemuck::cast_slice_mut;
use infeed_tensor::{DType, Pixels, Rect, Size};

use super::value::{Float, Limits, Value};
use super::{Isa, for_pixel_len, twins};
use crate::affine::Affine;
use crate::geometry::Orientation;
use crate::ops::{Interpolation, PaddingMode};
use crate::scratch::{Arena, Room};

/// The pixels around the input.
pub(crate) const MARGIN: usize = 4;

/// The size of an input with its margin, and a spare row for loads that run past a pixel.
pub(crate) fn with_margin(size: Size) -> Size {
    Size::new(size.height + 2 * MARGIN + 1, size.width + 2 * MARGIN)
}

/// Whether every pixel of such an input has a position that is exact as an `f32`, and an index.
pub(crate) fn can_read(size: Size) -> bool {
    size.height.max(size.width) < 1 << 22 && with_margin(size).area() < 1 << 31
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Warp {
    /// From the canvas to the source, of which the input is `region` and a margin. Positions count
    /// from the source's corner, so that their rounding does not depend on the region.
    pub to_source: Affine,
    pub region: Rect,
    /// The part of the canvas that is computed, and how it is turned.
    pub view: Rect,
    pub orientation: Orientation,
    pub interpolation: Interpolation,
    pub mode: PaddingMode,
}

/// Where the pixels of an output row come from.
struct Taps<'a> {
    /// The index of the pixel above and to the left, or of the nearest.
    indices: &'a [u32],
    /// The distances from that pixel.
    across: &'a [f32],
    down: &'a [f32],
}

impl Warp {
    /// What the `index`-th output column (`axis` 0) or row adds to a position in the input, which
    /// counts from the centre of the margin's first pixel. Two such terms give the same sum however
    /// the canvas is cropped and turned.
    fn term(&self, axis: usize, index: usize) -> [f32; 2] {
        let Self { view, orientation, .. } = *self;
        let axis = axis ^ usize::from(orientation.transpose);
        let (start, len, flipped) = [
            (view.left, view.width, orientation.flip_x),
            (view.top, view.height, orientation.flip_y),
        ][axis];
        let centre = (start + if flipped { len - 1 - index } else { index }) as f64 + 0.5;
        let origin =
            MARGIN as f64 - if self.interpolation == Interpolation::Nearest { 0.0 } else { 0.5 };
        self.to_source.0.map(|row| (row[axis] * centre + axis as f64 * (row[2] + origin)) as f32)
    }

    /// Adds `shift` to each term, and brings the sums to within the margin of a line of `len`.
    #[inline(always)]
    fn positions(&self, terms: &[f32], shift: f32, len: usize, out: &mut [f32]) {
        let centre =
            MARGIN as f32 + if self.interpolation == Interpolation::Nearest { 0.5 } else { 0.0 };
        let (mirror, span) = match self.mode {
            PaddingMode::Reflect if len > 1 => (centre, len as f32 - 1.0),
            PaddingMode::Symmetric => (centre - 0.5, len as f32),
            _ => return out.iter_mut().zip(terms).for_each(|(out, term)| *out = term + shift),
        };
        for (out, term) in out.iter_mut().zip(terms) {
            let from_mirror = term + shift - mirror;
            let periods = (from_mirror * (0.5 / span) + 12_582_912.0) - 12_582_912.0;
            *out = mirror + (from_mirror - periods * (2.0 * span)).abs();
        }
    }
}

pub(crate) fn room(warp: &Warp) -> Room {
    let width = warp.orientation.size(warp.view.size()).width;
    (0..5).fold(Room::NONE, |room, _| room.with::<f32>(width))
}

/// `from` must be packed, with its margin.
pub(crate) fn run(isa: Isa, from: Pixels, warp: &Warp, out: &mut [u8], mut arena: Arena) {
    let width = warp.orientation.size(warp.view.size()).width;
    let [x_terms, y_terms, across, down] = [(); 4].map(|()| arena.take::<f32>(width));
    let indices = arena.take::<u32>(width);
    for x in 0..width {
        [x_terms[x], y_terms[x]] = warp.term(0, x);
    }
    let (pitch, pixel) = (from.size().width as u32, from.pixel_len());
    // Two pixels beyond the edge, even a cubic sees nothing but the border.
    let region = warp.region;
    let limits = [(region.left, region.right()), (region.top, region.bottom())]
        .map(|(start, end)| Limits::new((start + MARGIN - 2) as f32, (end + MARGIN + 1) as f32));
    let corner = (region.top as u32).wrapping_mul(pitch).wrapping_add(region.left as u32);
    isa.vectorize(
        #[inline(always)]
        || {
            for (y, out) in out.chunks_exact_mut(width * pixel).enumerate() {
                let [x_shift, y_shift] = warp.term(1, y);
                warp.positions(x_terms, x_shift, region.width, across);
                warp.positions(y_terms, y_shift, region.height, down);
                split(limits, pitch, corner, across, down, indices);
                let taps = Taps { indices, across, down };
                match (warp.interpolation, from.dtype()) {
                    (Interpolation::Nearest, _) => nearest(from.bytes(), pixel, indices, out),
                    (how, DType::UInt8) => {
                        twins!(isa, interpolate(from, &taps, how == Interpolation::Bicubic, out))
                    }
                    (Interpolation::Bilinear, _) => blend_floats::<2>(from, &taps, out),
                    _ => blend_floats::<4>(from, &taps, out),
                }
            }
        },
    );
}

/// Clamps positions, and splits them into an index and two fractions.
#[inline(always)]
fn split(
    [horizontal, vertical]: [Limits; 2],
    pitch: u32,
    corner: u32,
    across: &mut [f32],
    down: &mut [f32],
    indices: &mut [u32],
) {
    for ((index, x), y) in indices.iter_mut().zip(across).zip(down) {
        let ((column, at_x), (row, at_y)) = (horizontal.truncate(*x), vertical.truncate(*y));
        (*x, *y) = (at_x - column as f32, at_y - row as f32);
        *index = (row as u32).wrapping_mul(pitch).wrapping_add(column as u32).wrapping_sub(corner);
    }
}

#[inline(always)]
fn nearest(from: &[u8], pixel: usize, indices: &[u32], out: &mut [u8]) {
    for_pixel_len!(pixel => for (out, &index) in out.chunks_exact_mut(pixel).zip(indices) {
        out.copy_from_slice(&from[index as usize * pixel..][..pixel]);
    });
}

/// The weights of the `N` pixels around a position that is `t` past the middle one: linear for
/// two, and for four Keys' cubic with a = -1, which Pillow warps with.
#[inline(always)]
fn weights<const N: usize>(t: f32) -> [f32; N] {
    let (s, outer) = (1.0 - t, t * (t - 1.0));
    let cubic = [s * outer, s * (1.0 - outer), t * (1.0 - outer), t * outer];
    std::array::from_fn(|tap| if N == 2 { [s, t][tap] } else { cubic[tap] })
}

/// Blends `N` by `N` pixels, four channels at a time.
#[inline(always)]
fn blend_floats<const N: usize>(from: Pixels, taps: &Taps, out: &mut [u8]) {
    // The buffer may end in part of a value, if an earlier pass left more bytes in it.
    let (channels, values): (_, &[Float]) = (from.channels(), from.bytes().as_chunks().0);
    let (pitch, out) = (from.size().width * channels, cast_slice_mut::<_, Float>(out));
    let places = taps.indices.iter().zip(taps.across).zip(taps.down);
    for (x, ((&index, &across), &down)) in places.enumerate() {
        let (across, down) = (weights::<N>(across), weights::<N>(down));
        let corner = index as usize * channels - (N / 2 - 1) * (pitch + channels);
        for channel in (0..channels).step_by(4) {
            let mut sums = [0.0; 4];
            for tap in 0..N * N {
                let at = corner + tap / N * pitch + tap % N * channels + channel;
                let weight = down[tap / N] * across[tap % N];
                for (sum, value) in sums.iter_mut().zip(&values[at..][..4]) {
                    *sum += value.get() * weight;
                }
            }
            // Lanes past the last channel land on the next pixel, which overwrites them.
            let (out, sums) = (&mut out[x * channels + channel..], sums.map(Float::put));
            match out.first_chunk_mut() {
                Some(out) => *out = sums,
                None => out.copy_from_slice(&sums[..out.len()]),
            }
        }
    }
}
