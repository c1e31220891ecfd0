//! Chroma upsampling and colour conversion, 32 pixels at a time.

use std::arch::x86_64::*;

use bytemuck::{cast, pod_read_unaligned};

use super::{shuffle, weigh};
use crate::jpeg::kernels::{Rounding, STEP};

#[target_feature(enable = "avx2")]
pub(in crate::jpeg::kernels) fn upsample(
    near: &[u8],
    far: &[u8],
    rounding: Rounding,
    out: &mut [u8],
) {
    let out = out.as_chunks_mut::<STEP>().0;
    let len = out.len() * STEP / 2;
    let columns = |from: usize| {
        let halves = |row| <[u8]>::as_chunks::<{ STEP / 2 }>(row).0;
        (halves(&near[from..from + len]), halves(&far[from..from + len]))
    };
    let (before, centre, after) = (columns(0), columns(1), columns(2));
    for (x, out) in out.iter_mut().enumerate() {
        let column = |(near, far): (&[[u8; 16]], &[[u8; 16]])| {
            let near = triple(_mm256_cvtepu8_epi16(cast(near[x])));
            _mm256_add_epi16(near, _mm256_cvtepu8_epi16(cast(far[x])))
        };
        let centre = triple(column(centre));
        let sample = |neighbour, rounding: u8| {
            let sum = _mm256_add_epi16(centre, _mm256_set1_epi16(rounding.into()));
            _mm256_srli_epi16::<4>(_mm256_add_epi16(sum, column(neighbour)))
        };
        let right = _mm256_slli_epi16::<8>(sample(after, rounding[1]));
        *out = cast(_mm256_or_si256(sample(before, rounding[0]), right));
    }
}

#[inline]
#[target_feature(enable = "avx2")]
fn triple(values: __m256i) -> __m256i {
    _mm256_mullo_epi16(values, _mm256_set1_epi16(3))
}

#[target_feature(enable = "avx2")]
pub(in crate::jpeg::kernels) fn ycbcr_to_rgb(
    [y, cb, cr]: [&[u8]; 3],
    out: &mut [u8],
    spacing: usize,
) {
    let steps = y.chunks_exact(STEP).zip(cb.chunks_exact(STEP)).zip(cr.chunks_exact(STEP));
    for (step, ((y, cb), cr)) in steps.enumerate() {
        let (y, cb, cr) = (pod_read_unaligned(y), pod_read_unaligned(cb), pod_read_unaligned(cr));
        let zero = _mm256_setzero_si256();
        let low = |bytes| _mm256_unpacklo_epi8(bytes, zero);
        let high = |bytes| _mm256_unpackhi_epi8(bytes, zero);
        let (low, high) = (convert(low(y), low(cb), low(cr)), convert(high(y), high(cb), high(cr)));
        let channel = |channel: usize| _mm256_packus_epi16(low[channel], high[channel]);
        let pixels: [u8; 3 * STEP] = cast(interleave(channel(0), channel(1), channel(2)));
        out[step * spacing..][..3 * STEP].copy_from_slice(&pixels);
    }
}

/// libjpeg's 16-bit fractions, halved to fit. They round alike for every input.
#[inline]
#[target_feature(enable = "avx2")]
fn convert(y: __m256i, cb: __m256i, cr: __m256i) -> [__m256i; 3] {
    let centred = |chroma| _mm256_sub_epi16(chroma, _mm256_set1_epi16(128));
    let (cb, cr) = (centred(cb), centred(cr));
    let one_and = |chroma, fraction| {
        let fraction = _mm256_mulhrs_epi16(chroma, _mm256_set1_epi16(fraction));
        _mm256_add_epi16(_mm256_add_epi16(y, chroma), fraction)
    };
    let green = |couples| {
        let sum = _mm256_add_epi32(weigh(couples, -11_277, -23_401), _mm256_set1_epi32(1 << 14));
        _mm256_srai_epi32::<15>(sum)
    };
    let green = _mm256_packs_epi32(
        green(_mm256_unpacklo_epi16(cb, cr)),
        green(_mm256_unpackhi_epi16(cb, cr)),
    );
    [one_and(cr, 13_173), _mm256_add_epi16(y, green), one_and(cb, 25_297)]
}

/// Three planes of 32 bytes to 32 pixels.
#[inline]
#[target_feature(enable = "avx2")]
fn interleave(r: __m256i, g: __m256i, b: __m256i) -> [__m256i; 3] {
    // Each sample moves to its place within 16 bytes of output. No two of a channel collide, so
    // each 16 bytes are then a blend of the three channels.
    let r = shuffle(r, [0, 11, 6, 1, 12, 7, 2, 13, 8, 3, 14, 9, 4, 15, 10, 5]);
    let g = shuffle(g, [5, 0, 11, 6, 1, 12, 7, 2, 13, 8, 3, 14, 9, 4, 15, 10]);
    let b = shuffle(b, [10, 5, 0, 11, 6, 1, 12, 7, 2, 13, 8, 3, 14, 9, 4, 15]);
    let second: [i8; 16] = [0, -1, 0, 0, -1, 0, 0, -1, 0, 0, -1, 0, 0, -1, 0, 0];
    let third: [i8; 16] = [0, 0, -1, 0, 0, -1, 0, 0, -1, 0, 0, -1, 0, 0, -1, 0];
    let blend = |a, b, c| {
        _mm256_blendv_epi8(_mm256_blendv_epi8(a, b, cast([second; 2])), c, cast([third; 2]))
    };
    let (start, middle, end) = (blend(r, g, b), blend(g, b, r), blend(b, r, g));
    [
        _mm256_permute2x128_si256::<0x20>(start, middle),
        _mm256_blend_epi32::<0xF0>(end, start),
        _mm256_permute2x128_si256::<0x31>(middle, end),
    ]
}
