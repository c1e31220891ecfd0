//! Several images as the channels of one.

#[cfg(target_arch = "x86_64")]
mod avx2;
mod portable;

use infeed_tensor::Pixels;

use super::twins;
use crate::Scratch;
use crate::error::{Result, ensure};

/// Writes `parts` into `out` as one packed image, with the channels of each in turn.
///
/// They must have the same size and type. The planes of an image that is stored channels first are
/// parts of one channel each.
pub fn interleave<'a>(
    parts: impl Iterator<Item = Pixels<'a>> + Clone,
    scratch: &Scratch,
    out: &mut [u8],
) -> Result {
    let Some(first) = parts.clone().next() else { return Ok(()) };
    let (size, dtype) = (first.size(), first.dtype());
    for (index, part) in parts.clone().enumerate() {
        ensure!(
            (part.size(), part.dtype()) == (size, dtype),
            "part {} is {} {} but the first is {size} {dtype}; only equal images can be stacked",
            index + 1,
            part.size(),
            part.dtype()
        );
    }
    let pixel: usize = parts.clone().map(|part| part.pixel_len()).sum();
    assert_eq!(out.len(), size.area() * pixel, "the output must hold exactly the parts");
    let byte_planes = pixel <= 8 && pixel == parts.clone().count();
    for (y, out) in out.chunks_exact_mut((size.width * pixel).max(1)).enumerate() {
        let mut done = 0;
        if byte_planes {
            let mut rows = [first.row(y); 8];
            rows.iter_mut().zip(parts.clone()).for_each(|(row, part)| *row = part.row(y));
            done = twins!(scratch.isa, weave(&rows, pixel, out));
        }
        let mut offset = 0;
        for part in parts.clone() {
            let len = part.pixel_len();
            portable::spread(
                &part.row(y)[done * len..],
                len,
                offset,
                pixel,
                &mut out[done * pixel..],
            );
            offset += len;
        }
    }
    Ok(())
}
