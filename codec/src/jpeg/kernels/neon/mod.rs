//! The kernels for 64-bit Arm CPUs.

mod colour;
mod idct;

use std::arch::aarch64::*;

use bytemuck::cast;

pub(super) use self::colour::{upsample, ycbcr_to_rgb};
pub(super) use self::idct::inverse_dct;
use super::portable;

#[target_feature(enable = "neon")]
pub(super) fn unstuff(stuffed: &[u8], out: &mut [u8], wanted: usize) -> (usize, usize) {
    portable::unstuff_by(stuffed, out, wanted, |&bytes: &[u8; 16]| {
        // NEON cannot gather one bit of each byte, but a narrowing shift gathers four.
        let equal = vceqq_u8(cast(bytes), vdupq_n_u8(0xFF));
        let found: u64 = cast(vshrn_n_u16::<4>(vreinterpretq_u16_u8(equal)));
        (found != 0).then(|| found.trailing_zeros() as usize / 4)
    })
}
