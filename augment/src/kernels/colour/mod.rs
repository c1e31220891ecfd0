//! Changes of colour, in place. On bytes they round as Pillow's do, but for hue, which Pillow
//! quantises coarsely.

#[cfg(target_arch = "x86_64")]
mod avx2;
mod histogram;
mod level;
#[cfg(target_arch = "x86_64")]
mod multiplier;
mod portable;

use bytemuck::{cast_slice, cast_slice_mut};
use infeed_tensor::{DType, Pixels};
pub(super) use level::Level;

use super::Isa;
use crate::custom::ImageMut;
use crate::form::Form;
use crate::scratch::{Arena, Room};

/// A factor of 1 changes nothing.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Colour {
    Brightness(f32),
    Contrast(f32),
    /// For RGB. A factor of 0 makes it grey.
    Saturation(f32),
    /// For RGB: a share of the colour wheel, from -0.5 to 0.5.
    Hue(f32),
    /// Multiplies each value's distance from a level.
    Stretch {
        level: u8,
        factor: f32,
    },
    /// For RGB: multiplies the saturation and the value of HSV, each up to its limit.
    Gains {
        saturation: f32,
        value: f32,
    },
    /// Adds this level to the values in the darker half.
    LiftShadows(u8),
    /// Inverts values from this level up.
    Solarize(f32),
    Invert,
    /// Keeps this many bits.
    Posterize(u32),
    Autocontrast,
    Equalize,
}

pub(crate) fn room(colour: Colour, image: Form) -> Room {
    match colour {
        Colour::Autocontrast => histogram::autocontrast_room(image),
        Colour::Equalize => histogram::equalize_room(image),
        _ => Room::NONE,
    }
}

pub(crate) fn run(isa: Isa, colour: Colour, image: ImageMut, arena: Arena) {
    isa.vectorize(
        #[inline(always)]
        || match image.form.dtype {
            DType::UInt8 => change::<u8>(isa, colour, image.bytes, image.form, arena),
            _ => change::<f32>(isa, colour, cast_slice_mut(image.bytes), image.form, arena),
        },
    );
}

#[inline(always)]
fn change<T: Level>(isa: Isa, colour: Colour, values: &mut [T], form: Form, arena: Arena) {
    #[inline(always)]
    fn each<T: Level>(values: &mut [T], change: impl Fn(T) -> T) {
        values.iter_mut().for_each(|value| *value = change(*value));
    }

    match colour {
        Colour::Brightness(factor) => T::stretch(isa, values, 0.0, factor),
        Colour::Contrast(factor) => {
            let mean = mean_grey(isa, values, form.channels);
            T::stretch(isa, values, mean, factor);
        }
        Colour::Saturation(factor) => T::saturate(isa, values, factor),
        Colour::Hue(turn) => T::turn_hue(isa, values, turn),
        Colour::Stretch { level, factor } => {
            T::stretch(isa, values, T::from_byte(level).get(), factor);
        }
        Colour::Gains { saturation, value } => {
            T::gain(isa, values, 1.0 / saturation.max(1e-6), value);
        }
        Colour::LiftShadows(level) => {
            let (half, lift) = (T::at_least(128.0), T::from_byte(level));
            each(values, |value| if value < half { value.raised(lift) } else { value });
        }
        Colour::Solarize(level) => {
            let least = T::at_least(level);
            each(values, |value| if value >= least { value.inverted() } else { value });
        }
        Colour::Invert => each(values, T::inverted),
        Colour::Posterize(bits) => each(values, |value| value.posterized(bits)),
        Colour::Autocontrast => histogram::autocontrast(values, form, arena),
        Colour::Equalize => histogram::equalize(values, form.channels, arena),
    }
}

/// The mean brightness of RGB pixels, or else the mean of all values.
#[inline(always)]
fn mean_grey<T: Level>(isa: Isa, values: &[T], channels: usize) -> f32 {
    let (mut greys, mut total) = ([T::zeroed(); 256], 0.0);
    if channels != 3 {
        return T::nearest(T::sum(values) / values.len() as f64);
    }
    for pixels in values.chunks(3 * greys.len()) {
        let greys = &mut greys[..pixels.len() / 3];
        T::greys(isa, pixels, greys);
        total += T::sum(greys);
    }
    T::nearest(total / (values.len() / 3) as f64)
}

/// Writes the brightness of each RGB pixel.
pub(crate) fn grey(isa: Isa, from: Pixels, out: &mut [u8]) {
    let rows = from.rows().zip(out.chunks_exact_mut(from.row_len() / 3));
    isa.vectorize(
        #[inline(always)]
        || {
            for (row, out) in rows {
                match from.dtype() {
                    DType::UInt8 => u8::greys(isa, row, out),
                    _ => f32::greys(isa, cast_slice(row), cast_slice_mut(out)),
                }
            }
        },
    );
}
