//! Bilinear warping of bytes, in AVX2.
#![allow(unsafe_code)]

use std::arch::x86_64::*;
use std::array::from_fn;

use bytemuck::cast;
use infeed_tensor::Pixels;

use super::Taps;
use super::portable::{self, BITS};
use crate::kernels::x86::store;

#[target_feature(enable = "avx2")]
pub(super) fn bilinear(from: Pixels, taps: &Taps, out: &mut [u8]) {
    let done = match from.channels() {
        1 => eights::<1>(from, taps, out),
        2 => eights::<2>(from, taps, out),
        3 => eights::<3>(from, taps, out),
        4 => eights::<4>(from, taps, out),
        _ => 0,
    };
    let rest = Taps {
        indices: &taps.indices[done..],
        across: &taps.across[done..],
        down: &taps.down[done..],
    };
    portable::bilinear(from, &rest, &mut out[done * from.channels()..]);
}

/// Warps eight pixels at a time, and returns the number done. One load of eight bytes fetches a
/// pixel of `C` channels and its neighbour to the right.
#[target_feature(enable = "avx2")]
fn eights<const C: usize>(from: Pixels, taps: &Taps, out: &mut [u8]) -> usize {
    let last = taps.indices.iter().fold(0, |last, &index| index.max(last)) as usize;
    assert!(last * C + from.stride() + 8 <= from.bytes().len());
    let shuffle = |bytes: [u8; 16]| _mm256_broadcastsi128_si256(cast(bytes));
    // Widens a channel of a lane's two loads into the lower or the upper half of the lane.
    let pick = |channel: usize, half: usize| {
        let byte = |i: usize| (i / 4 % 2 * 8 + i / 2 % 2 * C + channel) as u8;
        shuffle(from_fn(|i| if i / 8 == half && i % 2 == 0 { byte(i) } else { 0x80 }))
    };
    let picks: [_; C] = from_fn(|channel| [pick(channel, 0), pick(channel, 1)]);
    let pack = shuffle(from_fn(|i| (i % C * 4 + i / C) as u8));
    let fixed =
        |weight| _mm256_cvttps_epi32(_mm256_mul_ps(weight, _mm256_set1_ps((1 << BITS) as f32)));
    let paired = |left, right| _mm256_blend_epi16::<0xaa>(left, _mm256_slli_epi32::<16>(right));

    let places = taps.indices.as_chunks::<8>().0.iter();
    let places = places.zip(taps.across.as_chunks::<8>().0).zip(taps.down.as_chunks::<8>().0);
    let mut done = 0;
    for ((indices, &across), &down) in places {
        let (across, down) = (cast(across), cast(down));
        let (right, below, both) = (fixed(across), fixed(down), fixed(_mm256_mul_ps(across, down)));
        let (only_right, only_below) =
            (_mm256_sub_epi32(right, both), _mm256_sub_epi32(below, both));
        let neither =
            _mm256_sub_epi32(_mm256_sub_epi32(_mm256_set1_epi32(1 << BITS), below), only_right);
        let weights = [paired(neither, only_right), paired(only_below, both)];

        let mut sums = [_mm256_set1_epi32(1 << (BITS - 1)); C];
        for (row, weights) in weights.into_iter().enumerate() {
            let load = |pixel: usize| {
                let at = row * from.stride() + indices[pixel] as usize * C;
                // SAFETY: the assertion covers eight bytes of the lower row at the largest index.
                _mm256_set1_epi64x(unsafe {
                    from.bytes().as_ptr().add(at).cast::<i64>().read_unaligned()
                })
            };
            let loads = [0, 2].map(|first| {
                let two = |pixel| _mm256_blend_epi32::<0xcc>(load(pixel), load(pixel + 1));
                _mm256_blend_epi32::<0xf0>(two(first), two(first + 4))
            });
            for (sum, [lower, upper]) in sums.iter_mut().zip(picks) {
                let values = _mm256_or_si256(
                    _mm256_shuffle_epi8(loads[0], lower),
                    _mm256_shuffle_epi8(loads[1], upper),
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
