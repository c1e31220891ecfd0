//! Random values for every pixel, and erasing.

use std::sync::LazyLock;

use infeed_tensor::{DType, Rect};

use super::Isa;
use super::value::{full, load, store};
use crate::custom::ImageMut;
use crate::{Key, Rng};

const QUANTILES: usize = 1 << 14;
const BLOCK: usize = 512;

/// Evenly spaced quantiles of the standard normal distribution, which reach four deviations.
static NORMAL: LazyLock<Box<[f32; QUANTILES]>> = LazyLock::new(|| {
    let (mut table, mut z) = (Box::new([0.0; QUANTILES]), 0.0);
    for rank in 0..QUANTILES / 2 {
        // Newton's method, from the quantile before.
        let mass = (rank as f64 + 0.5) / QUANTILES as f64;
        for _ in 0..4 {
            let density = libm::exp(-0.5 * z * z) / std::f64::consts::TAU.sqrt();
            z += (mass - 0.5 * libm::erf(z / std::f64::consts::SQRT_2)) / density;
        }
        (table[QUANTILES / 2 + rank], table[QUANTILES / 2 - 1 - rank]) = (z as f32, -z as f32);
    }
    table
});

/// Fills `out` with what `value` makes of 16 random bits.
#[inline(always)]
fn draw(rng: &mut Rng, out: &mut [f32], value: impl Fn(u16) -> f32) {
    for four in out.as_chunks_mut::<4>().0 {
        let bits = rng.bits();
        *four = [0, 16, 32, 48].map(|shift| value((bits >> shift) as u16));
    }
}

#[inline(always)]
fn draw_normal(rng: &mut Rng, out: &mut [f32]) {
    let table = &**NORMAL;
    draw(rng, out, |bits| table[usize::from(bits) % QUANTILES]);
}

/// Gaussian noise, on the scale from 0 to 1.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Noise {
    pub mean: f32,
    pub sigma: f32,
    pub clip: bool,
    pub key: Key,
}

pub(crate) fn add(isa: Isa, noise: Noise, image: ImageMut) {
    let (dtype, mut rng) = (image.form.dtype, noise.key.rng());
    let (mean, sigma) = (noise.mean * full(dtype), noise.sigma * full(dtype));
    let (low, high) =
        if noise.clip { (0.0, full(dtype)) } else { (f32::NEG_INFINITY, f32::INFINITY) };
    let (mut draws, mut values) = ([0.0; BLOCK], [0.0; BLOCK]);
    isa.vectorize(
        #[inline(always)]
        || {
            for block in image.bytes.chunks_mut(BLOCK * dtype.size()) {
                draw_normal(&mut rng, &mut draws);
                load(block, dtype, &mut values);
                for (value, draw) in values.iter_mut().zip(&draws) {
                    *value = (*value + (mean + sigma * draw)).clamp(low, high);
                }
                store(&values, dtype, block);
            }
        },
    );
}

/// The rows of `rect`.
pub(crate) fn rows_in<'a>(image: ImageMut<'a>, rect: Rect) -> impl Iterator<Item = &'a mut [u8]> {
    let pixel = image.form.channels * image.form.dtype.size();
    let rows = image.bytes.chunks_exact_mut(image.form.size.width * pixel).skip(rect.top);
    rows.take(rect.height).map(move |row| &mut row[rect.left * pixel..rect.right() * pixel])
}

/// Overwrites `rect` with standard normal values, or else with uniform ones over the type's range.
pub(crate) fn scramble(image: ImageMut, rect: Rect, normal: bool, key: Key) {
    let (dtype, mut rng, mut draws) = (image.form.dtype, key.rng(), [0.0; BLOCK]);
    let level = if dtype == DType::UInt8 { 1.0 } else { 1.0 / 255.0 };
    for block in rows_in(image, rect).flat_map(|row| row.chunks_mut(BLOCK * dtype.size())) {
        let draws = &mut draws[..(block.len() / dtype.size()).next_multiple_of(4)];
        if normal {
            draw_normal(&mut rng, draws);
        } else {
            draw(&mut rng, draws, |bits| f32::from(bits as u8) * level);
        }
        store(draws, dtype, block);
    }
}
