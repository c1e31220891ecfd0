//! Changes of colour, in place. On bytes they round as Pillow's do, but for hue, which rounds as
//! torchvision's does on tensors.

#[cfg(target_arch = "x86_64")]
mod avx2;
mod histogram;
mod level;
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
        Colour::Brightness(factor) => each(values, |value| T::clip(value.get() * factor)),
        Colour::Contrast(factor) => {
            let mean = mean_grey(isa, values, form.channels);
            each(values, |value| T::clip(mean + factor * (value.get() - mean)));
        }
        Colour::Saturation(factor) => T::map_rgb(
            isa,
            values,
            #[inline(always)]
            |[r, g, b]| {
                let grey = T::luma([r, g, b]);
                [grey + factor * (r - grey), grey + factor * (g - grey), grey + factor * (b - grey)]
            },
        ),
        Colour::Hue(turn) => T::map_rgb(
            isa,
            values,
            #[inline(always)]
            |rgb| {
                let [r, g, b] = turn_hue(rgb, turn);
                [r * T::HEADROOM, g * T::HEADROOM, b * T::HEADROOM]
            },
        ),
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

/// Keeps a pixel's largest and smallest value and moves it around the wheel. The hue is held in
/// sixths of a turn times the chroma, which saves dividing by it.
#[inline(always)]
fn turn_hue([r, g, b]: [f32; 3], turn: f32) -> [f32; 3] {
    let larger = |a: f32, b: f32| if a > b { a } else { b };
    let smaller = |a: f32, b: f32| if a < b { a } else { b };
    let most = larger(larger(r, g), b);
    let chroma = most - smaller(smaller(r, g), b);
    let (two, three) = (2.0 * chroma, 3.0 * chroma);
    let from_green_or_blue = if most == g { b - r + two } else { r - g - two };
    let hue = if most == r { g - b } else { from_green_or_blue } + chroma * (6.0 * turn);
    // A channel is full within one sixth of its primary, and empty beyond two.
    let channel = |primary: f32| {
        let from_opposite = ((hue - primary).abs() - three).abs();
        let distance = (three - from_opposite).abs();
        most - smaller(larger(distance - chroma, 0.0), chroma)
    };
    [channel(0.0), channel(two), channel(-two)]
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
