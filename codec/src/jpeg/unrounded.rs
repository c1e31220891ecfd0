//! YCbCr in floating point, with no rounding or clipping, for steganalysis.
//!
//! Every sum has a fixed order and nothing is fused, so all CPUs give the same bits.

use infeed_tensor::{Rect, Size};

use super::coefficients::BlockPlanes;
use super::entropy::{BlockRow, BlockSink};
use super::kernels::Kernels;

/// Transforms blocks into planes of floats.
pub(super) struct FloatSink<'a> {
    pub(super) planes: BlockPlanes,
    pub(super) steps: [[f32; 64]; 3],
    pub(super) kernels: Kernels,
    pub(super) buffer: &'a mut [f32],
}

impl BlockSink for FloatSink<'_> {
    #[inline(always)]
    fn put(&mut self, blocks: BlockRow) {
        let (kernels, steps) = (self.kernels, &self.steps[blocks.component]);
        self.planes.write(blocks, self.buffer, |block| kernels.float_inverse_dct(block, steps));
    }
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
        if (channels, planes.grid.mcu.blocks()) == (3, 3) {
            let held = planes.held(0);
            let first = (y - held.top) * planes.stride(0) + region.left - held.left;
            let [y, cb, cr] = [0, 1, 2].map(|component| &buffer[planes.start(component) + first..]);
            for (((pixel, &y), &cb), &cr) in out.as_chunks_mut().0.iter_mut().zip(y).zip(cb).zip(cr)
            {
                *pixel = [y, cb, cr];
            }
            continue;
        }
        for component in 0..channels {
            let out = out.chunks_exact_mut(channels).map(|pixel| &mut pixel[component]);
            if component >= planes.grid.mcu.components {
                out.for_each(|out| *out = 128.0);
                continue;
            }
            let (held, factor) = (planes.held(component), planes.grid.mcu.subsampling(component));
            let plane = &buffer[planes.start(component)..];
            let [near, far] = neighbours(y, factor.height, image.height)
                .map(|row| &plane[(row - held.top) * planes.stride(component)..][..held.width]);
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
