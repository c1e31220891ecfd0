//! Component planes, and the way from them to interleaved pixels.
//!
//! Upsampling follows libjpeg-turbo: a triangle filter for factors of two, and otherwise repetition.

use infeed_tensor::{DType, Pixels, Rect, Size};

use super::header::Colours;
use super::kernels::{Kernels, STEP};
use crate::Error;
use crate::scratch::{SLACK, Scratch};

/// Room before a plane, for the left neighbour of its first sample. It keeps rows aligned.
const MARGIN: usize = STEP;

/// A part of one component's samples, within a buffer that holds all components.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Plane {
    /// The samples that the buffer holds. They may reach past the component's edge.
    held: Rect,
    /// The whole component.
    size: Size,
    /// Pixels for each sample.
    factor: Size,
    is_smooth: bool,
    start: usize,
    pub(super) stride: usize,
}

/// Up to four planes, one after the other.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Planes {
    planes: [Plane; 4],
    count: usize,
    /// The bytes that their buffer needs.
    pub(super) len: usize,
}

impl Planes {
    /// Adds the part `held` of a component of `image` that has one sample for `factor` pixels.
    pub(super) fn push(&mut self, image: Size, factor: Size, held: Rect, may_smooth: bool) {
        let size =
            Size::new(image.height.div_ceil(factor.height), image.width.div_ceil(factor.width));
        let is_smooth = may_smooth
            && matches!((factor.height, factor.width, size.width), (2, 1, _) | (1 | 2, 2, 3..));
        // An odd number of steps keeps a block's rows out of each other's cache sets.
        let stride = ((held.width + 2).div_ceil(STEP) | 1) * STEP;
        let start = self.len + MARGIN;
        self.planes[self.count] = Plane { held, size, factor, is_smooth, start, stride };
        (self.count, self.len) = (self.count + 1, start + held.height * stride + 2 * STEP);
    }

    pub(super) fn as_slice(&self) -> &[Plane] {
        &self.planes[..self.count]
    }
}

impl Plane {
    /// The index in the buffer of a sample, counted from the first that it holds.
    pub(super) fn index(&self, row: usize, column: usize) -> usize {
        self.start + row * self.stride + column
    }

    /// The bytes of its rows.
    pub(super) fn len(&self) -> usize {
        self.held.height * self.stride
    }

    /// Repeats the component's first and last column, so that the filter needs no special cases.
    fn extend_edges(&self, buffer: &mut [u8]) {
        for row in 0..self.held.height {
            if self.held.left == 0 {
                buffer[self.index(row, 0) - 1] = buffer[self.index(row, 0)];
            }
            if self.held.right() >= self.size.width {
                let end = self.index(row, self.size.width - self.held.left);
                buffer[end] = buffer[end - 1];
            }
        }
    }

    /// The samples under the pixels of row `y` from the even column `x` on, through `line` if need be.
    #[inline]
    fn row<'a>(
        &self,
        buffer: &'a [u8],
        (y, x): (usize, usize),
        line: &'a mut [u8],
        kernels: Kernels,
    ) -> &'a [u8] {
        let Size { height: tall, width: wide } = self.factor;
        let at =
            |row: usize, column: usize| self.index(row - self.held.top, column - self.held.left);
        if (tall, wide) == (1, 1) {
            return &buffer[at(y, x)..][..line.len()];
        }
        let is_lower = y % 2 == 1;
        let far_row = || match is_lower {
            true => (y / 2 + 1).min(self.size.height - 1),
            false => (y / 2).saturating_sub(1),
        };
        match (self.is_smooth, tall, wide) {
            (true, 2, 2) => {
                let (near, far) = (at(y / 2, x / 2), at(far_row(), x / 2));
                kernels.upsample(&buffer[near - 1..], &buffer[far - 1..], [8, 7], line);
            }
            (true, 1, 2) => {
                let near = &buffer[at(y, x / 2) - 1..];
                kernels.upsample(near, near, [4, 8], line);
            }
            (true, ..) => {
                let rows = buffer[at(y / 2, x)..].iter().zip(&buffer[at(far_row(), x)..]);
                for (out, (&near, &far)) in line.iter_mut().zip(rows) {
                    *out = ((3 * u16::from(near) + u16::from(far) + 1 + u16::from(is_lower)) >> 2)
                        as u8;
                }
            }
            (false, ..) => {
                let samples = &buffer[at(y / tall, x / wide)..];
                let (first, rest) = line.split_at_mut(wide - x % wide);
                first.fill(samples[0]);
                rest.chunks_mut(wide)
                    .zip(&samples[1..])
                    .for_each(|(out, &sample)| out.fill(sample));
            }
        }
        line
    }
}

/// Turns planes into pixels.
pub(super) struct Interleaver {
    kernels: Kernels,
    lines: Scratch,
    pixels: Scratch,
}

impl Interleaver {
    pub(super) fn new(kernels: Kernels) -> Self {
        Self { kernels, lines: Scratch::default(), pixels: Scratch::default() }
    }

    pub(super) fn held_bytes(&self) -> usize {
        self.lines.held_bytes() + self.pixels.held_bytes()
    }

    pub(super) fn memory_needed(region: Rect) -> usize {
        (4 + 3 * region.height) * line_len(region) + SLACK
    }

    /// RGB pixels, or grey ones if the image is grey and `channels` asks for no colour.
    pub(super) fn run<'a>(
        &'a mut self,
        planes: &Planes,
        buffer: &'a mut [u8],
        colours: Colours,
        region: Rect,
        channels: usize,
    ) -> Result<Pixels<'a>, Error> {
        let (planes, kernels) = (planes.as_slice(), self.kernels);
        if colours == Colours::Grey && channels < 3 {
            let grey = planes[0];
            let start = grey.index(region.top - grey.held.top, region.left - grey.held.left);
            return Ok(Pixels::strided(
                &buffer[start..],
                DType::UInt8,
                region.size(),
                1,
                grey.stride,
            ));
        }
        for plane in planes.iter().filter(|plane| plane.is_smooth) {
            plane.extend_edges(buffer);
        }
        let (len, skipped) = (line_len(region), region.left % 2);
        let lines = self.lines.take(4 * len)?;
        // The lines that no plane uses are the neutral chroma of a grey image.
        lines.fill(128);
        let pixels = self.pixels.take(3 * region.height * len + SLACK)?;
        for (y, out) in (region.top..region.bottom()).zip(pixels.chunks_exact_mut(3 * len)) {
            let mut rows: [&[u8]; 4] = Default::default();
            for (component, line) in lines.chunks_exact_mut(len).enumerate() {
                rows[component] = match planes.get(component) {
                    Some(plane) => plane.row(buffer, (y, region.left - skipped), line, kernels),
                    None => line,
                };
            }
            to_rgb(colours, rows, out, kernels);
        }
        Ok(Pixels::strided(&pixels[3 * skipped..], DType::UInt8, region.size(), 3, 3 * len))
    }
}

/// Rows are converted from an even column on, in whole steps.
fn line_len(region: Rect) -> usize {
    (region.left % 2 + region.width).next_multiple_of(STEP)
}

/// Four-channel files hold inverted inks, as Adobe writes them and Pillow assumes.
#[inline]
fn to_rgb(colours: Colours, [a, b, c, black]: [&[u8]; 4], out: &mut [u8], kernels: Kernels) {
    if matches!(colours, Colours::Rgb | Colours::Cmyk) {
        for (x, pixel) in out.as_chunks_mut().0.iter_mut().enumerate() {
            *pixel = [a[x], b[x], c[x]];
        }
    } else {
        kernels.ycbcr_to_rgb([a, b, c], out, 3 * STEP);
    }
    if matches!(colours, Colours::Cmyk | Colours::Ycck) {
        for (pixel, &white) in out.as_chunks_mut::<3>().0.iter_mut().zip(black) {
            *pixel = pixel.map(|value| {
                let ink = if colours == Colours::Cmyk { !value } else { value };
                white - ((u32::from(ink) * u32::from(white) + 127) / 255) as u8
            });
        }
    }
}
