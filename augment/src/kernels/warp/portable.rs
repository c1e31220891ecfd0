//! Bilinear warping of bytes, in plain Rust.

use infeed_tensor::Pixels;

use super::Taps;

/// The fractional bits of a weight.
pub(super) const BITS: i32 = 14;

pub(super) fn bilinear(from: Pixels, taps: &Taps, out: &mut [u8]) {
    let (channels, one) = (from.channels(), 1 << BITS);
    let places = taps.indices.iter().zip(taps.across).zip(taps.down);
    for (((&index, &across), &down), out) in places.zip(out.chunks_exact_mut(channels)) {
        let [right, below, both] = [across, down, across * down].map(|w| (w * one as f32) as i32);
        let weights = [one - right - below + both, right - both, below - both, both];
        let upper = &from.bytes()[index as usize * channels..];
        let lower = &upper[from.stride()..];
        for (c, out) in out.iter_mut().enumerate() {
            let values = [upper[c], upper[channels + c], lower[c], lower[channels + c]];
            let sum: i32 = values.iter().zip(weights).map(|(&v, w)| i32::from(v) * w).sum();
            *out = ((sum + one / 2) >> BITS) as u8;
        }
    }
}
