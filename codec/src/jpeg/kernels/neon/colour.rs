//! Chroma upsampling and colour conversion, 16 pixels at a time.

use std::arch::aarch64::*;

use bytemuck::cast;
use infeed_simd::load;

use crate::jpeg::kernels::{Rounding, STEP};

#[target_feature(enable = "neon")]
pub(in crate::jpeg::kernels) fn upsample(
    near: &[u8],
    far: &[u8],
    rounding: Rounding,
    out: &mut [u8],
) {
    let rounding = rounding.map(|it| vdupq_n_u16(it.into()));
    for (index, out) in out.as_chunks_mut::<16>().0.iter_mut().enumerate() {
        let (near, far) = (&near[8 * index..][..10], &far[8 * index..][..10]);
        let column = |x: usize| vmlal_u8(vmovl_u8(load(&far[x..])), load(&near[x..]), vdup_n_u8(3));
        let sample = |side: usize| {
            let outer = vaddq_u16(column(2 * side), rounding[side]);
            vshrq_n_u16::<4>(vmlaq_n_u16(outer, column(1), 3))
        };
        *out = cast(vsliq_n_u16::<8>(sample(0), sample(1)));
    }
}

#[target_feature(enable = "neon")]
pub(in crate::jpeg::kernels) fn ycbcr_to_rgb(rows: [&[u8]; 3], out: &mut [u8], spacing: usize) {
    let [y, cb, cr] = rows.map(|row| row.as_chunks::<STEP>().0);
    for (step, ((y, cb), cr)) in y.iter().zip(cb).zip(cr).enumerate() {
        let halves = out[step * spacing..][..3 * STEP].as_chunks_mut().0;
        for (half, pixels) in halves.iter_mut().enumerate() {
            let eight = |x: usize| convert(load(&y[x..]), load(&cb[x..]), load(&cr[x..]));
            let (left, right) = (eight(16 * half), eight(16 * half + 8));
            let channel = |c: usize| vqmovun_high_s16(vqmovun_s16(left[c]), right[c]);
            interleave(uint8x16x3_t(channel(0), channel(1), channel(2)), pixels);
        }
    }
}

/// libjpeg's 16-bit fractions, halved to fit. They round alike for every input.
#[inline]
#[target_feature(enable = "neon")]
fn convert(y: uint8x8_t, cb: uint8x8_t, cr: uint8x8_t) -> [int16x8_t; 3] {
    let centred = |chroma| vreinterpretq_s16_u16(vsubl_u8(chroma, vdup_n_u8(128)));
    let (y, cb, cr) = (vreinterpretq_s16_u16(vmovl_u8(y)), centred(cb), centred(cr));
    let one_and =
        |chroma, fraction| vaddq_s16(vaddq_s16(y, chroma), vqrdmulhq_n_s16(chroma, fraction));
    let green = |cb, cr| vrshrn_n_s32::<15>(vmlal_n_s16(vmull_n_s16(cb, -11_277), cr, -23_401));
    let green = vcombine_s16(
        green(vget_low_s16(cb), vget_low_s16(cr)),
        green(vget_high_s16(cb), vget_high_s16(cr)),
    );
    [one_and(cr, 13_173), vaddq_s16(y, green), one_and(cb, 25_297)]
}

/// Three planes of 16 bytes to 16 pixels.
#[inline]
#[target_feature(enable = "neon")]
#[allow(unsafe_code)]
fn interleave(planes: uint8x16x3_t, pixels: &mut [u8; 48]) {
    // SAFETY: the instruction writes 48 bytes, at any alignment.
    unsafe { vst3q_u8(pixels.as_mut_ptr(), planes) }
}
