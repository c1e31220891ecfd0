//! Interpolating bytes in fixed point, in plain Rust.

use infeed_tensor::Pixels;

use super::{Taps, weights};
use crate::kernels::value::round;

/// The fractional bits of a weight.
pub(super) const BITS: i32 = 14;

pub(super) fn interpolate(from: Pixels, taps: &Taps, cubic: bool, out: &mut [u8]) {
    if cubic { blend::<4>(from, taps, out) } else { blend::<2>(from, taps, out) }
}

/// Blends `N` by `N` pixels.
pub(super) fn blend<const N: usize>(from: Pixels, taps: &Taps, out: &mut [u8]) {
    let (channels, stride) = (from.channels(), from.stride());
    let places = taps.indices.iter().zip(taps.across).zip(taps.down);
    for (((&index, &across), &down), out) in places.zip(out.chunks_exact_mut(channels)) {
        let across = weights::<N>(across).map(|weight| weight * (1 << BITS) as f32);
        let grid = weights::<N>(down).map(|down| across.map(|across| round(across * down)));
        let corner = index as usize * channels - (N / 2 - 1) * (stride + channels);
        for (channel, out) in out.iter_mut().enumerate() {
            let mut sum = 1 << (BITS - 1);
            for (y, row) in grid.iter().enumerate() {
                for (x, weight) in row.iter().enumerate() {
                    sum += i32::from(from.bytes()[corner + y * stride + x * channels + channel])
                        * weight;
                }
            }
            *out = (sum >> BITS).clamp(0, 255) as u8;
        }
    }
}
