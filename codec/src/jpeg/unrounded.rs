//! YCbCr in floating point, with no rounding or clipping, for steganalysis.
//!
//! Every sum has a fixed order and nothing is fused, so all CPUs give the same bits.

use std::array::from_fn;

use infeed_tensor::{Rect, Size};

use super::coefficients::BlockPlanes;
use super::entropy::{BlockRow, BlockSink};

/// cos(kπ/16) / 2. They are written out because `cos` differs from platform to platform.
const HALF_COSINES: [f32; 9] = [
    0.5,
    0.490_392_63,
    0.461_939_75,
    0.415_734_8,
    0.353_553_38,
    0.277_785_12,
    0.191_341_71,
    0.097_545_16,
    0.0,
];

/// The weight of each frequency (outer) in each sample (inner) of the orthonormal inverse DCT.
const BASIS: [[f32; 8]; 8] = {
    let (mut basis, mut index) = ([[HALF_COSINES[4]; 8]; 8], 8);
    while index < 64 {
        let angle = (2 * (index % 8) + 1) * (index / 8) % 32;
        let angle = if angle > 16 { 32 - angle } else { angle };
        basis[index / 8][index % 8] =
            if angle > 8 { -HALF_COSINES[16 - angle] } else { HALF_COSINES[angle] };
        index += 1;
    }
    basis
};

/// Transforms blocks into planes of floats.
pub(super) struct FloatSink<'a> {
    pub(super) planes: BlockPlanes,
    pub(super) tables: [[u16; 64]; 3],
    pub(super) buffer: &'a mut [f32],
}

impl BlockSink for FloatSink<'_> {
    #[inline(always)]
    fn put(&mut self, blocks: BlockRow) {
        let table = &self.tables[blocks.component];
        for (index, block) in blocks.blocks().enumerate() {
            let mut values = [0.0; 64];
            for (at, value) in values.iter_mut().enumerate() {
                *value = f32::from(block[at]) * f32::from(table[at]);
            }
            let mut rows = [[0.0; 8]; 8];
            for (row, frequencies) in rows.iter_mut().zip(values.as_chunks().0) {
                *row = combine(0.0, *frequencies, &BASIS);
            }
            let mut samples = [[0.0; 8]; 8];
            for (y, samples) in samples.iter_mut().enumerate() {
                *samples = combine(128.0, from_fn(|frequency| BASIS[frequency][y]), &rows);
            }
            self.planes.write(blocks, index, &samples, self.buffer);
        }
    }
}

/// `offset` plus a weighted sum of rows.
#[inline(always)]
fn combine(offset: f32, weights: [f32; 8], rows: &[[f32; 8]; 8]) -> [f32; 8] {
    let mut sums = [0.0; 8];
    for (weight, row) in weights.into_iter().zip(rows) {
        for (sum, value) in sums.iter_mut().zip(row) {
            *sum += weight * value;
        }
    }
    for sum in &mut sums {
        *sum += offset;
    }
    sums
}

/// Writes a region's pixels with one or three channels. Subsampled chroma is interpolated
/// linearly, and a grey image's is 128.
pub(super) fn interleave(
    planes: BlockPlanes,
    buffer: &[f32],
    image: Size,
    region: Rect,
    channels: usize,
    out: &mut [f32],
) {
    for (y, out) in (region.top..region.bottom()).zip(out.chunks_exact_mut(region.width * channels))
    {
        for component in 0..channels {
            let out = out.chunks_exact_mut(channels).map(|pixel| &mut pixel[component]);
            if component >= planes.grid.mcu.components {
                out.for_each(|out| *out = 128.0);
                continue;
            }
            let (held, factor) = (planes.held(component), planes.grid.mcu.subsampling(component));
            let plane = &buffer[planes.start(component)..];
            let [near, far] = neighbours(y, factor.height, image.height)
                .map(|row| &plane[(row - held.top) * held.width..][..held.width]);
            if factor.area() == 1 {
                out.zip(&near[region.left - held.left..]).for_each(|(out, &value)| *out = value);
                continue;
            }
            for (x, out) in (region.left..).zip(out) {
                let [near, far] = neighbours(x, factor.width, image.width)
                    .map(|column| 0.75 * near[column - held.left] + 0.25 * far[column - held.left]);
                *out = 0.75 * near + 0.25 * far;
            }
        }
    }
}

/// The nearest and the second nearest sample to a pixel, along an axis of `len` pixels.
fn neighbours(pixel: usize, factor: usize, len: usize) -> [usize; 2] {
    let other = if pixel % 2 == 1 { pixel + 1 } else { pixel.saturating_sub(1) };
    if factor == 1 { [pixel; 2] } else { [pixel / 2, other.min(len - 1) / 2] }
}
