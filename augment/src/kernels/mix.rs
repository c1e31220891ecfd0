//! Two images trading pixels in place.

use infeed_tensor::{DType, Rect, Size};

use super::Isa;
use super::value::{load, store};

/// Swaps `cut` in each plane of `size`, whose pixels have `pixel` bytes.
pub(crate) fn swap(first: &mut [u8], second: &mut [u8], size: Size, pixel: usize, cut: Rect) {
    for plane in 0..first.len() / (size.area() * pixel) {
        for y in cut.top..cut.bottom() {
            let start = ((plane * size.height + y) * size.width + cut.left) * pixel;
            let row = start..start + cut.width * pixel;
            first[row.clone()].swap_with_slice(&mut second[row]);
        }
    }
}

/// Leaves in each image `weight` of itself, and the rest from the other.
pub(crate) fn blend(isa: Isa, first: &mut [u8], second: &mut [u8], dtype: DType, weight: f32) {
    const BLOCK: usize = 512;
    let (mut ones, mut others) = ([0.0; BLOCK], [0.0; BLOCK]);
    let bytes = BLOCK * dtype.size();
    isa.vectorize(
        #[inline(always)]
        || {
            for (first, second) in first.chunks_mut(bytes).zip(second.chunks_mut(bytes)) {
                let count = first.len() / dtype.size();
                let (ones, others) = (&mut ones[..count], &mut others[..count]);
                load(first, dtype, ones);
                load(second, dtype, others);
                for (one, other) in ones.iter_mut().zip(others.iter_mut()) {
                    let traded = (*other - *one) * (1.0 - weight);
                    (*one, *other) = (*one + traded, *other - traded);
                }
                store(ones, dtype, first);
                store(others, dtype, second);
            }
        },
    );
}
