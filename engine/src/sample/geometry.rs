//! `Geometry` fields.

use infeed_augment::Collage;
use infeed_tensor::Size;

/// The numbers for each image.
pub(super) const LEN: usize = 6;

/// Describes what the plans do to an image that comes out at the size `output`.
pub(super) fn write(plans: &Collage, output: Size, out: &mut [u8]) {
    let ([left, top, ..], stored) = (plans.extent(0), plans.source_size(0));
    let sides = |size: Size| [size.height as i32, size.width as i32];
    let corner = [top, left].map(|at| -at.round() as i32);
    let numbers = [sides(stored), corner, sides(output)].map(|pair| pair.map(i32::to_ne_bytes));
    out.copy_from_slice(numbers.as_flattened().as_flattened());
}
