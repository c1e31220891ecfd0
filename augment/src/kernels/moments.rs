//! The mean and variance of each channel.

use std::ops::{AddAssign, Mul};

use bytemuck::{Pod, cast_slice};
use infeed_tensor::{DType, Pixels};

use super::Isa;
use super::value::{Float, Value, Word, full};
use crate::form::Form;
use crate::scratch::{Arena, Room};

/// The pixels whose values are summed side by side.
const LANES: usize = 128;

pub(crate) fn room(from: Form) -> Room {
    let lanes = Room::NONE.with::<f64>(LANES * from.channels);
    lanes.and(lanes).with::<[f64; 2]>(from.channels)
}

/// Each channel's mean and variance, on the scale from 0 to 1.
pub(crate) fn measure<'a>(isa: Isa, from: Pixels, arena: &mut Arena<'a>) -> &'a mut [[f64; 2]] {
    let moments = arena.take::<[f64; 2]>(from.channels());
    moments.fill([0.0; 2]);
    isa.vectorize(
        #[inline(always)]
        || match from.dtype() {
            DType::UInt8 => sum(from, |value: u8| u32::from(value), moments, arena.lend()),
            DType::UInt16 => sum(from, |value: Word| f64::from(value.get()), moments, arena.lend()),
            _ => sum(from, |value: Float| f64::from(value.get()), moments, arena.lend()),
        },
    );
    let (count, unit) = (from.size().area() as f64, f64::from(full(from.dtype())));
    for [sum, squares] in moments.iter_mut() {
        let mean = *sum / count;
        let variance = beyond_rounding(*squares / count - mean * mean, mean);
        (*sum, *squares) = (mean / unit, variance / (unit * unit));
    }
    moments
}

/// Zero for a deviation within a millionth of the mean, which rounding alone can cause.
pub(crate) fn beyond_rounding(variance: f64, mean: f64) -> f64 {
    if variance <= 1e-12 * mean * mean { 0.0 } else { variance }
}

/// Adds each channel's values and their squares to `totals`.
#[inline(always)]
fn sum<T: Pod, S: Pod + AddAssign + Mul<Output = S> + Into<f64>>(
    from: Pixels,
    widen: impl Fn(T) -> S,
    totals: &mut [[f64; 2]],
    mut arena: Arena,
) {
    let count = LANES * totals.len();
    let (sums, squares) = (arena.take::<S>(count), arena.take::<S>(count));
    let mut blocks = from.rows().flat_map(|row| cast_slice::<_, T>(row).chunks(count)).peekable();
    while blocks.peek().is_some() {
        sums.fill(S::zeroed());
        squares.fill(S::zeroed());
        // So many squares of bytes still fit 32 bits.
        for block in blocks.by_ref().take(1 << 16) {
            for ((sum, square), &value) in sums.iter_mut().zip(&mut *squares).zip(block) {
                *sum += widen(value);
                *square += widen(value) * widen(value);
            }
        }
        for (lane, (&sum, &square)) in sums.iter().zip(&*squares).enumerate() {
            let total = &mut totals[lane % (count / LANES)];
            *total = [total[0] + sum.into(), total[1] + square.into()];
        }
    }
}
