//! Interleaving in AVX2.

use std::arch::x86_64::*;

use bytemuck::cast;
use infeed_simd::x86::transpose_lanes;
use infeed_simd::{load, store};

/// Interleaves the first `channels` of the rows, and returns the number of pixels done.
#[target_feature(enable = "avx2")]
pub(super) fn weave(rows: &[&[u8]; 8], channels: usize, out: &mut [u8]) -> usize {
    // After a transposition of pairs, a lane holds two pixels, with their channels alternating.
    let mut pack = [0u8; 16];
    for channel in 0..channels {
        (pack[channel], pack[channels + channel]) = (2 * channel as u8, 2 * channel as u8 + 1);
    }
    let pack = _mm256_broadcastsi128_si256(cast(pack));
    let mut done = 0;
    while (done + 32) * channels + 16 <= out.len() {
        let mut pairs = [_mm256_setzero_si256(); 8];
        for (pair, row) in pairs.iter_mut().zip(rows) {
            *pair = load(&row[done..]);
        }
        pairs = transpose_lanes(pairs);
        for pair in &mut pairs {
            *pair = _mm256_shuffle_epi8(*pair, pack);
        }
        let pairs: [[__m128i; 2]; 8] = cast(pairs);
        for index in 0..16 {
            store(&mut out[(done + 2 * index) * channels..], pairs[index % 8][index / 8]);
        }
        done += 32;
    }
    done
}
