//! Blurring and sharpening.

use bytemuck::{cast_slice, cast_slice_mut};
use infeed_tensor::{DType, Pixels, Size};

use super::Isa;
use super::colour::Level;
use super::value::{Float, Value};
use crate::form::Form;
use crate::scratch::{Arena, Room};

/// A Gaussian that reaches `radius` pixels each way from its centre.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Gaussian {
    pub sigma: f64,
    pub radius: Size,
}

impl Gaussian {
    /// The weights from the centre outwards.
    fn weights<'a>(self, radius: usize, arena: &mut Arena<'a>) -> &'a [f32] {
        let bell =
            |at: usize| libm::exp(-0.5 * (at as f64 / self.sigma) * (at as f64 / self.sigma));
        let weights = arena.take::<f32>(radius + 1);
        weights.iter_mut().enumerate().for_each(|(at, weight)| *weight = bell(at) as f32);
        let total = 2.0 * weights.iter().sum::<f32>() - 1.0;
        weights.iter_mut().for_each(|weight| *weight /= total);
        weights
    }
}

pub(crate) fn blur_room(from: Form, Gaussian { radius, .. }: Gaussian) -> Room {
    let row = Room::NONE.with::<f32>(from.row_values());
    row.and(row).with::<f32>(radius.height + 1).with::<f32>(radius.width + 1)
}

/// `from` has a margin of the Gaussian's radius.
pub(crate) fn blur(isa: Isa, from: Pixels, gaussian: Gaussian, out: &mut [u8], arena: Arena) {
    isa.vectorize(
        #[inline(always)]
        || match from.dtype() {
            DType::UInt8 => blur_values::<u8>(from, gaussian, out, arena),
            _ => blur_values::<Float>(from, gaussian, cast_slice_mut(out), arena),
        },
    );
}

#[inline(always)]
fn blur_values<T: Value>(from: Pixels, gaussian: Gaussian, out: &mut [T], mut arena: Arena) {
    let (Size { height: up, width: left }, channels) = (gaussian.radius, from.channels());
    let (vertical, horizontal) =
        (gaussian.weights(up, &mut arena), gaussian.weights(left, &mut arena));
    let wide = arena.take::<f32>(from.size().width * channels);
    let sums = arena.take::<f32>(wide.len() - 2 * left * channels);
    for (y, out) in (up..).zip(out.chunks_exact_mut(sums.len())) {
        let row = |at: isize| cast_slice::<_, T>(from.row(y.wrapping_add_signed(at)));
        convolve(vertical, row, (T::get, T::plus), wide);
        let shifted = |at: isize| &wide[left.wrapping_add_signed(at) * channels..];
        convolve(horizontal, shifted, (|value| value, |a, b| a + b), sums);
        out.iter_mut().zip(&*sums).for_each(|(out, &sum)| *out = T::put(sum));
    }
}

/// Sums the lines at each distance from the middle one, under symmetric weights.
#[inline(always)]
fn convolve<'a, T: Copy + 'a>(
    weights: &[f32],
    line: impl Fn(isize) -> &'a [T],
    (get, add): (impl Fn(T) -> f32, impl Fn(T, T) -> f32),
    sums: &mut [f32],
) {
    let len = sums.len();
    let line = |distance: isize| &line(distance)[..len];
    // Adds the lines at some distances beyond `done` in one pass, which keeps each sum in a register.
    macro_rules! sweep {
        ($done:expr, |$at:ident| $so_far:expr $(, $step:literal: $before:ident $after:ident $weight:ident)*) => {{
            $(let ($before, $after) = (line(-(($done + $step) as isize)), line(($done + $step) as isize));)*
            $(let $weight = weights[$done + $step];)*
            for $at in 0..len {
                sums[$at] = $so_far $(+ add($before[$at], $after[$at]) * $weight)*;
            }
        }};
    }
    macro_rules! up_to_four {
        ($done:expr, |$at:ident| $so_far:expr) => {
            match weights.len() - 1 - $done {
                0 => sweep!($done, |$at| $so_far),
                1 => sweep!($done, |$at| $so_far, 1: a e w),
                2 => sweep!($done, |$at| $so_far, 1: a e w, 2: b f x),
                3 => sweep!($done, |$at| $so_far, 1: a e w, 2: b f x, 3: c g y),
                _ => sweep!($done, |$at| $so_far, 1: a e w, 2: b f x, 3: c g y, 4: d h z),
            }
        };
    }
    let (middle, centre, first) = (line(0), weights[0], 0);
    up_to_four!(first, |at| get(middle[at]) * centre);
    for done in (4..weights.len() - 1).step_by(4) {
        up_to_four!(done, |at| sums[at]);
    }
}

pub(crate) fn sharpen_room(from: Form) -> Room {
    Room::NONE.with::<f32>(from.row_values())
}

/// Moves each value away from Pillow's smoothing of it, by `factor`. The outermost pixels stay.
/// Floats must be aligned.
pub(crate) fn sharpen(isa: Isa, from: Pixels, factor: f32, out: &mut [u8], arena: Arena) {
    isa.vectorize(
        #[inline(always)]
        || match from.dtype() {
            DType::UInt8 => {
                let round = |smooth: f32| (smooth + 8_388_608.0) - 8_388_608.0;
                sharpen_levels::<u8>(from, factor, round, out, arena);
            }
            _ => sharpen_levels::<f32>(from, factor, |smooth| smooth, cast_slice_mut(out), arena),
        },
    );
}

#[inline(always)]
fn sharpen_levels<T: Level>(
    from: Pixels,
    factor: f32,
    round: impl Fn(f32) -> f32,
    out: &mut [T],
    mut arena: Arena,
) {
    let (Size { height, width }, channels) = (from.size(), from.channels());
    let columns = arena.take::<f32>(width * channels);
    for (y, out) in out.chunks_exact_mut(columns.len()).enumerate() {
        let row = |y: usize| cast_slice::<_, T>(from.row(y));
        out.copy_from_slice(row(y));
        if y == 0 || y + 1 == height || width < 3 {
            continue;
        }
        for (((sum, above), here), below) in
            columns.iter_mut().zip(row(y - 1)).zip(row(y)).zip(row(y + 1))
        {
            *sum = above.get() + here.get() + below.get();
        }
        let threes = columns.iter().zip(&columns[channels..]).zip(&columns[2 * channels..]);
        for (out, ((left, middle), right)) in out[channels..].iter_mut().zip(threes) {
            let smooth = round((left + middle + right + 4.0 * out.get()) * (1.0 / 13.0));
            *out = T::clip(smooth + factor * (out.get() - smooth));
        }
    }
}
