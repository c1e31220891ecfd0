//! Changes to the colours of bytes, in AVX2.

use std::arch::x86_64::*;

use bytemuck::cast;
use infeed_simd::x86::{ZERO, shuffle};
use infeed_simd::{load, store};

use super::level::LEAST_SPAN;
use super::multiplier::Multiplier;
use super::portable::{self, LUMA};

/// Shuffles eight RGB pixels, four in each lane, by an order for pixels at the start of a lane.
#[inline]
#[target_feature(enable = "avx2")]
fn pick(pixels: &[u8; 24], order: __m256i) -> __m256i {
    // The upper lane is loaded four bytes early, so as to end with the pixels.
    let order = _mm256_add_epi8(order, _mm256_set_m128i(_mm_set1_epi8(4), _mm_setzero_si128()));
    _mm256_shuffle_epi8(_mm256_set_m128i(load(&pixels[8..]), load(pixels)), order)
}

#[inline]
#[target_feature(enable = "avx2")]
fn grey(pixels: &[u8; 24]) -> __m256i {
    // Green's weight is too large for an `i16`, so half of it goes with each of the others.
    let with_green = |weight: u32| _mm256_set1_epi32((weight | (LUMA[1] / 2) << 16) as i32);
    let red = pick(pixels, shuffle!(|i| i / 4 * 3 + [0, ZERO, 1, ZERO][i % 4]));
    let blue = pick(pixels, shuffle!(|i| i / 4 * 3 + [2, ZERO, 1, ZERO][i % 4]));
    let sum = _mm256_add_epi32(
        _mm256_madd_epi16(red, with_green(LUMA[0])),
        _mm256_madd_epi16(blue, with_green(LUMA[2])),
    );
    _mm256_srli_epi32::<16>(_mm256_add_epi32(sum, _mm256_set1_epi32(0x8000)))
}

#[inline]
#[target_feature(enable = "avx2")]
fn stretched(levels: __m256i, centre: __m256i, factor: f32) -> __m256i {
    let distance = _mm256_cvtepi32_ps(_mm256_sub_epi32(levels, centre));
    let moved = _mm256_mul_ps(_mm256_set1_ps(factor), distance);
    _mm256_cvttps_epi32(_mm256_add_ps(_mm256_cvtepi32_ps(centre), moved))
}

/// As [`stretched`], for 16 levels.
#[inline]
#[target_feature(enable = "avx2")]
fn multiplied(levels: __m256i, centre: __m256i, by: Multiplier) -> __m256i {
    let distance = _mm256_sub_epi16(levels, centre);
    let whole = _mm256_mullo_epi16(distance, _mm256_set1_epi16(by.whole));
    let fraction = _mm256_mulhi_epi16(distance, _mm256_set1_epi16(by.fraction));
    _mm256_add_epi16(_mm256_add_epi16(centre, fraction), whole)
}

#[inline]
#[target_feature(enable = "avx2")]
fn widen(bytes: __m256i) -> [__m256i; 2] {
    let zero = _mm256_setzero_si256();
    [_mm256_unpacklo_epi8(bytes, zero), _mm256_unpackhi_epi8(bytes, zero)]
}

/// Clips to bytes. Each lane holds its four of each vector in turn.
#[inline]
#[target_feature(enable = "avx2")]
fn narrow([a, b, c, d]: [__m256i; 4]) -> __m256i {
    _mm256_packus_epi16(_mm256_packs_epi32(a, b), _mm256_packs_epi32(c, d))
}

/// Clips to bytes, in order.
#[inline]
#[target_feature(enable = "avx2")]
fn narrow_in_order(levels: [__m256i; 4]) -> [u8; 32] {
    cast(_mm256_permutevar8x32_epi32(narrow(levels), _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7)))
}

/// `centre` is a whole level, from 0 to 255.
#[target_feature(enable = "avx2")]
pub(super) fn stretch(values: &mut [u8], centre: f32, factor: f32) {
    debug_assert_eq!(centre, f32::from(centre as u8));
    let (blocks, rest) = values.as_chunks_mut::<32>();
    portable::stretch(rest, centre, factor);
    if let Some(by) = Multiplier::exactly_like(factor) {
        for block in blocks {
            let ([low, high], centre) = (widen(cast(*block)), _mm256_set1_epi16(centre as i16));
            *block = cast(_mm256_packus_epi16(
                multiplied(low, centre, by),
                multiplied(high, centre, by),
            ));
        }
        return;
    }
    let level = _mm256_set1_epi32(centre as i32);
    let eight = |levels| stretched(_mm256_cvtepu8_epi32(_mm_cvtsi64_si128(levels)), level, factor);
    for block in blocks {
        let [a, b, c, d]: [i64; 4] = cast(*block);
        *block = narrow_in_order([eight(a), eight(b), eight(c), eight(d)]);
    }
}

/// One channel of eight RGB pixels.
#[inline]
#[target_feature(enable = "avx2")]
fn channel_of(pixels: &[u8; 24], channel: i8) -> __m256i {
    let first = shuffle!(|i| if i % 4 == 0 { i / 4 * 3 } else { ZERO });
    pick(pixels, _mm256_add_epi8(first, _mm256_set1_epi8(channel)))
}

/// Clips the channels of eight pixels to bytes, and interleaves them.
#[inline]
#[target_feature(enable = "avx2")]
fn store_channels(pixels: &mut [u8; 24], [r, g, b]: [__m256i; 3]) {
    let woven = _mm256_shuffle_epi8(narrow([r, g, b, b]), shuffle!(|i| i % 3 * 4 + i / 3));
    let (lower, upper) = (_mm256_castsi256_si128(woven), _mm256_extracti128_si256::<1>(woven));
    store(pixels, _mm_blend_epi32::<0b1000>(lower, _mm_broadcastd_epi32(upper)));
    store(&mut pixels[16..], _mm_cvtsi128_si64(_mm_srli_si128::<4>(upper)));
}

#[target_feature(enable = "avx2")]
pub(super) fn saturate(mut pixels: &mut [u8], factor: f32) {
    if let Some(by) = Multiplier::exactly_like(factor) {
        pixels = change_channels(pixels, |[r, g, b]| {
            let grey = grey_of_channels([r, g, b]);
            [multiplied(r, grey, by), multiplied(g, grey, by), multiplied(b, grey, by)]
        });
    }
    let (blocks, rest) = pixels.as_chunks_mut::<24>();
    for pixels in blocks {
        let centre = grey(pixels);
        let channel = |channel| stretched(channel_of(pixels, channel), centre, factor);
        let channels = [channel(0), channel(1), channel(2)];
        store_channels(pixels, channels);
    }
    portable::saturate(rest, factor);
}

/// The brightness of 16 pixels. The weights add up to one, so green can be taken out of the sum.
#[inline]
#[target_feature(enable = "avx2")]
fn grey_of_channels([r, g, b]: [__m256i; 3]) -> __m256i {
    let (red, blue) = (_mm256_sub_epi16(r, g), _mm256_sub_epi16(b, g));
    let weighed = |couples| {
        let sum = _mm256_madd_epi16(couples, _mm256_set1_epi32((LUMA[0] | LUMA[2] << 16) as i32));
        _mm256_srai_epi32::<16>(_mm256_add_epi32(sum, _mm256_set1_epi32(0x8000)))
    };
    let (low, high) = (_mm256_unpacklo_epi16(red, blue), _mm256_unpackhi_epi16(red, blue));
    _mm256_add_epi16(g, _mm256_packs_epi32(weighed(low), weighed(high)))
}

/// [`super::level::gained`] for eight pixels at a time.
#[target_feature(enable = "avx2")]
pub(super) fn gain(pixels: &mut [u8], paling: f32, gain: f32) {
    let (blocks, rest) = pixels.as_chunks_mut::<24>();
    let (all, times) = (|it| _mm256_set1_ps(it), |a, b| _mm256_mul_ps(a, b));
    for pixels in blocks {
        let channel = |channel| _mm256_cvtepi32_ps(channel_of(pixels, channel));
        let [r, g, b] = [channel(0), channel(1), channel(2)];
        let most = _mm256_max_ps(_mm256_max_ps(r, g), b);
        let chroma = _mm256_sub_ps(most, _mm256_min_ps(_mm256_min_ps(r, g), b));
        let top = _mm256_min_ps(times(most, all(gain)), all(255.0));
        let span = _mm256_max_ps(_mm256_max_ps(times(most, all(paling)), chroma), all(LEAST_SPAN));
        let slope = _mm256_div_ps(top, span);
        let level = |value| {
            let exact = _mm256_sub_ps(top, times(_mm256_sub_ps(most, value), slope));
            _mm256_cvttps_epi32(_mm256_add_ps(exact, all(0.5)))
        };
        store_channels(pixels, [level(r), level(g), level(b)]);
    }
    portable::gain(rest, paling, gain);
}

#[target_feature(enable = "avx2")]
pub(super) fn greys(pixels: &[u8], out: &mut [u8]) {
    let (out, out_left) = out.as_chunks_mut::<32>();
    let (pixels, pixels_left) = pixels.split_at(out.len() * 96);
    for (out, [a, b, c, d]) in out.iter_mut().zip(pixels.as_chunks().0.as_chunks().0) {
        *out = narrow_in_order([grey(a), grey(b), grey(c), grey(d)]);
    }
    portable::greys(pixels_left, out_left);
}

#[target_feature(enable = "avx2")]
pub(super) fn turn_hue(pixels: &mut [u8], sixths: i16) {
    portable::turn_hue(change_channels(pixels, |channels| turned(channels, sixths)), sixths);
}

/// Changes 16 pixels at a time in 16 bits, and clips them. Returns the few that are left over.
#[inline]
#[target_feature(enable = "avx2")]
fn change_channels(pixels: &mut [u8], change: impl Fn([__m256i; 3]) -> [__m256i; 3]) -> &mut [u8] {
    let (blocks, rest) = pixels.as_chunks_mut::<96>();
    for block in blocks {
        // Each lane takes 16 pixels. Their order does not matter, so a channel is a blend of the
        // three vectors, turned to line up with red.
        let lanes = |at: usize| _mm256_set_m128i(load(&block[48 + at..]), load(&block[at..]));
        let [first, second, third] = [lanes(0), lanes(16), lanes(32)];
        let [r, g, b] =
            [weave(first, third, second), weave(second, first, third), weave(third, second, first)];
        let [g, b] = [_mm256_alignr_epi8::<1>(g, g), _mm256_alignr_epi8::<2>(b, b)];

        let [r, g, b] = [widen(r), widen(g), widen(b)];
        let (low, high) = (change([r[0], g[0], b[0]]), change([r[1], g[1], b[1]]));
        let channel = |channel: usize| _mm256_packus_epi16(low[channel], high[channel]);

        let [r, g, b] = [channel(0), channel(1), channel(2)];
        let [g, b] = [_mm256_alignr_epi8::<15>(g, g), _mm256_alignr_epi8::<14>(b, b)];
        for (at, woven) in [(0, weave(r, g, b)), (16, weave(g, b, r)), (32, weave(b, r, g))] {
            store(&mut block[at..], _mm256_castsi256_si128(woven));
            store(&mut block[48 + at..], _mm256_extracti128_si256::<1>(woven));
        }
    }
    rest
}

/// Takes the bytes of each lane from the three vectors in turn.
#[inline]
#[target_feature(enable = "avx2")]
fn weave(first: __m256i, second: __m256i, third: __m256i) -> __m256i {
    let two = _mm256_blendv_epi8(first, second, shuffle!(|i| if i % 3 == 1 { 0xff } else { 0 }));
    _mm256_blendv_epi8(two, third, shuffle!(|i| if i % 3 == 2 { 0xff } else { 0 }))
}

/// [`super::level::turned`] for 16 pixels.
#[inline]
#[target_feature(enable = "avx2")]
fn turned([r, g, b]: [__m256i; 3], sixths: i16) -> [__m256i; 3] {
    let (add, sub) = (|a, b| _mm256_add_epi16(a, b), |a, b| _mm256_sub_epi16(a, b));
    let most = _mm256_max_epi16(_mm256_max_epi16(r, g), b);
    let least = _mm256_min_epi16(_mm256_min_epi16(r, g), b);
    let chroma = sub(most, least);
    let (two, three) = (add(chroma, chroma), add(add(chroma, chroma), chroma));
    let hue =
        _mm256_blendv_epi8(sub(sub(r, g), two), add(sub(b, r), two), _mm256_cmpeq_epi16(most, g));
    let hue = _mm256_blendv_epi8(hue, sub(g, b), _mm256_cmpeq_epi16(most, r));
    let shift = _mm256_mulhi_epi16(_mm256_slli_epi16::<5>(chroma), _mm256_set1_epi16(sixths));
    let hue = add(hue, _mm256_srai_epi16::<1>(add(shift, _mm256_set1_epi16(1))));
    let channel = |from_primary| {
        let distance = _mm256_abs_epi16(sub(
            three,
            _mm256_abs_epi16(sub(_mm256_abs_epi16(from_primary), three)),
        ));
        _mm256_max_epi16(sub(most, _mm256_subs_epu16(distance, chroma)), least)
    };
    [channel(hue), channel(sub(hue, two)), channel(add(hue, two))]
}
