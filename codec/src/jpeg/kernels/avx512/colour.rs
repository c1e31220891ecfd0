//! Chroma upsampling and colour conversion, 64 pixels at a time.

use std::arch::x86_64::*;

use bytemuck::cast;
use infeed_simd::{load, store};

use super::add_weighted;
use crate::jpeg::kernels::avx2::{self, couple};
use crate::jpeg::kernels::{Rounding, STEP};

#[target_feature(enable = "avx512bw")]
pub(in crate::jpeg::kernels) fn upsample(
    near: &[u8],
    far: &[u8],
    rounding: Rounding,
    out: &mut [u8],
) {
    let (whole, rest) = out.as_chunks_mut::<{ 2 * STEP }>();
    for (step, out) in whole.iter_mut().enumerate() {
        let (near, far) = (&near[STEP * step..][..STEP + 2], &far[STEP * step..][..STEP + 2]);
        let triple = |values| _mm512_mullo_epi16(values, _mm512_set1_epi16(3));
        let column = |x: usize| {
            let near = triple(_mm512_cvtepu8_epi16(load(&near[x..])));
            _mm512_add_epi16(near, _mm512_cvtepu8_epi16(load(&far[x..])))
        };
        let centre = triple(column(1));
        let sample = |side: usize| {
            let sum = _mm512_add_epi16(centre, _mm512_set1_epi16(rounding[side].into()));
            _mm512_srli_epi16::<4>(_mm512_add_epi16(sum, column(2 * side)))
        };
        *out = cast(_mm512_or_si512(sample(0), _mm512_slli_epi16::<8>(sample(1))));
    }
    let done = STEP * whole.len();
    avx2::upsample(&near[done..], &far[done..], rounding, rest);
}

#[target_feature(enable = "avx512bw,avx512vbmi,avx512vnni")]
pub(in crate::jpeg::kernels) fn ycbcr_to_rgb(rows: [&[u8]; 3], out: &mut [u8], spacing: usize) {
    let [(y, y_rest), (cb, cb_rest), (cr, cr_rest)] = rows.map(<[u8]>::as_chunks::<{ 2 * STEP }>);
    for (step, ((&y, &cb), &cr)) in y.iter().zip(cb).zip(cr).enumerate() {
        let (y, cb, cr, zero) = (cast(y), cast(cb), cast(cr), _mm512_setzero_si512());
        let low = |bytes| _mm512_unpacklo_epi8(bytes, zero);
        let high = |bytes| _mm512_unpackhi_epi8(bytes, zero);
        let (low, high) = (convert(low(y), low(cb), low(cr)), convert(high(y), high(cb), high(cr)));
        let channel = |channel: usize| _mm512_packus_epi16(low[channel], high[channel]);
        let [start, middle, end] = interleave(channel(0), channel(1), channel(2));
        let out = &mut out[2 * step * spacing..];
        let first = &mut out[..3 * STEP];
        store(first, start);
        store(&mut first[2 * STEP..], _mm512_castsi512_si256(middle));
        let second = &mut out[spacing..][..3 * STEP];
        store(second, _mm512_extracti64x4_epi64::<1>(middle));
        store(&mut second[STEP..], end);
    }
    if !y_rest.is_empty() {
        avx2::ycbcr_to_rgb([y_rest, cb_rest, cr_rest], &mut out[2 * y.len() * spacing..], spacing);
    }
}

/// With the fractions of its twin for AVX2.
#[inline]
#[target_feature(enable = "avx512bw,avx512vnni")]
fn convert(y: __m512i, cb: __m512i, cr: __m512i) -> [__m512i; 3] {
    let centred = |chroma| _mm512_sub_epi16(chroma, _mm512_set1_epi16(128));
    let (cb, cr) = (centred(cb), centred(cr));
    let one_and = |chroma, fraction| {
        let fraction = _mm512_mulhrs_epi16(chroma, _mm512_set1_epi16(fraction));
        _mm512_add_epi16(_mm512_add_epi16(y, chroma), fraction)
    };
    let green = |couples| {
        let sum = add_weighted(_mm512_set1_epi32(1 << 14), couples, couple(-11_277, -23_401));
        _mm512_srai_epi32::<15>(sum)
    };
    let green = _mm512_packs_epi32(
        green(_mm512_unpacklo_epi16(cb, cr)),
        green(_mm512_unpackhi_epi16(cb, cr)),
    );
    [one_and(cr, 13_173), _mm512_add_epi16(y, green), one_and(cb, 25_297)]
}

/// Three planes of 64 bytes to 64 pixels.
#[inline]
#[target_feature(enable = "avx512bw,avx512vbmi")]
fn interleave(r: __m512i, g: __m512i, b: __m512i) -> [__m512i; 3] {
    // As for AVX2, each sample moves to its place within a vector of output, and blends do the rest.
    const PLACES: [[u8; 64]; 3] = {
        let (mut places, mut byte) = ([[0; 64]; 3], 0);
        while byte < 3 * 64 {
            places[byte % 3][byte % 64] = (byte / 3) as u8;
            byte += 1;
        }
        places
    };
    const THIRDS: u64 = 0x9249_2492_4924_9249;
    let place = |channel: usize, bytes| _mm512_permutexvar_epi8(cast(PLACES[channel]), bytes);
    let (r, g, b) = (place(0, r), place(1, g), place(2, b));
    let blend =
        |a, b, c| _mm512_mask_blend_epi8(THIRDS << 2, _mm512_mask_blend_epi8(THIRDS << 1, a, b), c);
    [blend(r, g, b), blend(g, b, r), blend(b, r, g)]
}
