//! Interpolating bytes in fixed point, in AVX2.
#![allow(unsafe_code)]

use std::arch::x86_64::*;

use bytemuck::cast;
use infeed_simd::store;
use infeed_simd::x86::{ZERO, shuffle};
use infeed_tensor::Pixels;

use super::Taps;
use super::portable::{self, BITS};

#[target_feature(enable = "avx2")]
pub(super) fn interpolate(from: Pixels, taps: &Taps, cubic: bool, out: &mut [u8]) {
    let done = match (from.channels(), cubic) {
        (1, false) => blend::<1, 2>(from, taps, out),
        (2, false) => blend::<2, 2>(from, taps, out),
        (3, false) => blend::<3, 2>(from, taps, out),
        (4, false) => blend::<4, 2>(from, taps, out),
        (1, true) => blend::<1, 4>(from, taps, out),
        (3, true) => blend::<3, 4>(from, taps, out),
        _ => 0,
    };
    let rest = Taps {
        indices: &taps.indices[done..],
        across: &taps.across[done..],
        down: &taps.down[done..],
    };
    portable::interpolate(from, &rest, cubic, &mut out[done * from.channels()..]);
}

/// [`super::weights`] for eight pixels, in the first `N` places.
#[inline]
#[target_feature(enable = "avx2")]
fn weights<const N: usize>(t: __m256) -> [__m256; 4] {
    let one = _mm256_set1_ps(1.0);
    let s = _mm256_sub_ps(one, t);
    if N == 2 {
        return [s, t, s, t];
    }
    let outer = _mm256_mul_ps(t, _mm256_sub_ps(t, one));
    let inner = _mm256_sub_ps(one, outer);
    [
        _mm256_mul_ps(s, outer),
        _mm256_mul_ps(s, inner),
        _mm256_mul_ps(t, inner),
        _mm256_mul_ps(t, outer),
    ]
}

/// Eight bytes from each of four places, two in each lane.
///
/// # Safety
/// They must be readable.
#[inline]
#[target_feature(enable = "avx2")]
unsafe fn gather(base: *const u8, offsets: [usize; 4]) -> __m256i {
    let mut each = [_mm256_setzero_si256(); 4];
    for (each, offset) in each.iter_mut().zip(offsets) {
        // SAFETY: the caller vouches for these bytes.
        *each = _mm256_set1_epi64x(unsafe { base.add(offset).cast::<i64>().read_unaligned() });
    }
    let [a, b, c, d] = each;
    _mm256_blend_epi32::<0xf0>(_mm256_blend_epi32::<0xcc>(a, b), _mm256_blend_epi32::<0xcc>(c, d))
}

/// Blends `N` by `N` pixels of `C` channels for eight outputs at a time, and returns the number
/// done. One load of eight bytes fetches a pixel and its neighbour to the right.
#[target_feature(enable = "avx2")]
fn blend<const C: usize, const N: usize>(from: Pixels, taps: &Taps, out: &mut [u8]) -> usize {
    let stride = from.stride();
    let to_corner = (N / 2 - 1) * (stride + C);
    let (mut first, mut last) = (u32::MAX, 0);
    for &index in taps.indices {
        (first, last) = (first.min(index), last.max(index));
    }
    let end = last as usize * C + N / 2 * stride + (N / 2 - 1) * C + 8;
    assert!(to_corner <= first as usize * C && end <= from.bytes().len());

    // These widen the first channel of a lane's two loads into one half of the lane.
    let lower = shuffle!(|i| if i < 8 && i % 2 == 0 { i / 4 * 8 + i / 2 % 2 * C } else { ZERO });
    let upper = shuffle!(|i| if i >= 8 && i % 2 == 0 { i / 12 * 8 + i / 2 % 2 * C } else { ZERO });
    let pack = shuffle!(|i| i % C * 4 + i / C);

    let places = taps.indices.as_chunks::<8>().0.iter();
    let places = places.zip(taps.across.as_chunks::<8>().0).zip(taps.down.as_chunks::<8>().0);
    let mut done = 0;
    for ((indices, &across), &down) in places {
        let (across, down) = (weights::<N>(cast(across)), weights::<N>(cast(down)));
        let at = |pixel: usize| indices[pixel] as usize * C;
        let offsets = [[at(0), at(1), at(4), at(5)], [at(2), at(3), at(6), at(7)]];
        let mut sums = [_mm256_set1_epi32(1 << (BITS - 1)); C];
        for pair in 0..N * N / 2 {
            let (y, x) = (2 * pair / N, 2 * pair % N);
            let down = _mm256_mul_ps(down[y], _mm256_set1_ps((1 << BITS) as f32));
            let left = _mm256_cvtps_epi32(_mm256_mul_ps(across[x], down));
            let right = _mm256_cvtps_epi32(_mm256_mul_ps(across[x + 1], down));
            let weights = _mm256_blend_epi16::<0xaa>(left, _mm256_slli_epi32::<16>(right));
            let base =
                from.bytes().as_ptr().wrapping_add(y * stride + x * C).wrapping_sub(to_corner);
            // SAFETY: the assertion covers the first tap of the lowest index and the last of the highest.
            let loads = unsafe { [gather(base, offsets[0]), gather(base, offsets[1])] };
            for (channel, sum) in sums.iter_mut().enumerate() {
                let channel = _mm256_set1_epi8(channel as i8);
                let values = _mm256_or_si256(
                    _mm256_shuffle_epi8(loads[0], _mm256_add_epi8(lower, channel)),
                    _mm256_shuffle_epi8(loads[1], _mm256_add_epi8(upper, channel)),
                );
                *sum = _mm256_add_epi32(*sum, _mm256_madd_epi16(values, weights));
            }
        }
        let level = |channel: usize| _mm256_srai_epi32::<BITS>(sums[channel.min(C - 1)]);
        let planes = _mm256_packus_epi16(
            _mm256_packs_epi32(level(0), level(1)),
            _mm256_packs_epi32(level(2), level(3)),
        );
        let halves: [[u8; 16]; 2] = cast(_mm256_shuffle_epi8(planes, pack));
        let out = &mut out[done * C..];
        if out.len() >= 4 * C + 16 {
            store(out, halves[0]);
            store(&mut out[4 * C..], halves[1]);
        } else {
            out[..4 * C].copy_from_slice(&halves[0][..4 * C]);
            out[4 * C..8 * C].copy_from_slice(&halves[1][..4 * C]);
        }
        done += 8;
    }
    done
}
