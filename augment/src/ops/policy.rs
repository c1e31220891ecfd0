//! Policies that draw from a fixed menu of changes, as torchvision's do.

use super::checks::check_range;
use super::warp::centre_of;
use super::{Channels, Interpolation, PaddingMode, op};
use crate::affine::Affine;
use crate::chain::Shape;
use crate::error::Result;
use crate::kernels::colour::Colour;
use crate::op::Transform;
use crate::pass::Pass;
use crate::{Key, Plan, Rng};

/// How far each kind of change goes at the highest magnitude.
struct Menu<'a> {
    slope: f64,
    /// Pixels across and down.
    shift: [f64; 2],
    degrees: f64,
    factor: f64,
    dropped_bits: f64,
    interpolation: Interpolation,
    fill: &'a Channels,
}

impl Menu<'_> {
    /// Draws one of the fourteen changes and a sign. `strength` is from 0 to 1.
    fn apply_one(&self, strength: f64, rng: &mut Rng, plan: &mut Plan) -> Result {
        let (size, choice) = (plan.size(), rng.below(14));
        let signed = if rng.chance(0.5) { -strength } else { strength };
        let (slope, shift) = (signed * self.slope, self.shift.map(|most| (signed * most).trunc()));
        let map = match choice {
            0 => Affine::shear([plan.note("ShearX", slope), 0.0]),
            1 => Affine::shear([0.0, plan.note("ShearY", slope)]),
            2 => Affine::shift([plan.note("TranslateX", shift[0]), 0.0]),
            3 => Affine::shift([0.0, plan.note("TranslateY", shift[1])]),
            4 => Affine::turn(-plan.note("Rotate", signed * self.degrees)).about(centre_of(size)),
            _ => {
                self.recolour(choice - 5, signed, plan);
                return Ok(());
            }
        };
        let border = plan.border(PaddingMode::Constant, self.fill);
        plan.warp(map, size, self.interpolation, border)
    }

    fn recolour(&self, choice: u64, signed: f64, plan: &mut Plan) {
        let change = signed * self.factor;
        let factor = (1.0 + change) as f32;
        let bits = 8.0 - (signed.abs() * self.dropped_bits).round_ties_even();
        let threshold = (255.0 * (1.0 - signed.abs())) as f32;
        let (name, magnitude, colour) = match choice {
            0 => ("Brightness", change, Some(Colour::Brightness(factor))),
            1 => ("Color", change, Some(Colour::Saturation(factor))),
            2 => ("Contrast", change, Some(Colour::Contrast(factor))),
            3 => {
                plan.push(Pass::Sharpen(factor));
                ("Sharpness", change, None)
            }
            4 => ("Posterize", bits, Some(Colour::Posterize(bits as u32))),
            5 => ("Solarize", threshold.into(), Some(Colour::Solarize(threshold))),
            6 => ("AutoContrast", 0.0, Some(Colour::Autocontrast)),
            7 => ("Equalize", 0.0, Some(Colour::Equalize)),
            _ => ("Identity", 0.0, None),
        };
        plan.note(name, magnitude);
        colour.into_iter().for_each(|colour| plan.recolour(colour));
    }
}

fn check_policy(bins: usize, fill: &Channels, shape: &Shape) -> Result {
    check_range("num_magnitude_bins", [bins as f64; 2], [2.0, 1e6])?;
    shape.require_rgb_or_grey("this policy")?;
    shape.require_unit_range()?;
    fill.check_colour("fill", shape)
}

op! {
    /// Applies a few of fourteen changes of geometry and colour, all at one magnitude.
    RandAugment() {
        /// How many are drawn, 2 by default.
        value num_ops: usize = 2,
        /// Their strength, below `num_magnitude_bins`: 9 by default.
        value magnitude: usize = 9,
        /// The number of strengths, 31 by default.
        value num_magnitude_bins: usize = 31,
        /// Bilinear by default.
        value interpolation: Interpolation = Interpolation::Bilinear,
        /// The colour beyond the edge, from 0 (the default) to 255.
        into fill: Channels = 0.into(),
    }
}

impl Transform for RandAugment {
    fn check(&self, shape: &mut Shape) -> Result {
        check_policy(self.num_magnitude_bins, &self.fill, shape)?;
        check_range("num_ops", [self.num_ops as f64; 2], [0.0, 1000.0])?;
        check_range(
            "magnitude",
            [self.magnitude as f64; 2],
            [0.0, (self.num_magnitude_bins - 1) as f64],
        )
    }

    fn plan(&self, key: Key, plan: &mut Plan) -> Result {
        let menu = Menu {
            slope: 0.3,
            shift: [plan.size().width, plan.size().height].map(|side| 150.0 / 331.0 * side as f64),
            degrees: 30.0,
            factor: 0.9,
            dropped_bits: 4.0,
            interpolation: self.interpolation,
            fill: &self.fill,
        };
        let (strength, mut rng) =
            (self.magnitude as f64 / (self.num_magnitude_bins - 1) as f64, key.rng());
        (0..self.num_ops).try_for_each(|_| menu.apply_one(strength, &mut rng, plan))
    }
}

op! {
    /// Applies one of fourteen changes of geometry and colour, at a random magnitude.
    TrivialAugmentWide() {
        /// The number of strengths, 31 by default.
        value num_magnitude_bins: usize = 31,
        /// Bilinear by default.
        value interpolation: Interpolation = Interpolation::Bilinear,
        /// The colour beyond the edge, from 0 (the default) to 255.
        into fill: Channels = 0.into(),
    }
}

impl Transform for TrivialAugmentWide {
    fn check(&self, shape: &mut Shape) -> Result {
        check_policy(self.num_magnitude_bins, &self.fill, shape)
    }

    fn plan(&self, key: Key, plan: &mut Plan) -> Result {
        let menu = Menu {
            slope: 0.99,
            shift: [32.0; 2],
            degrees: 135.0,
            factor: 0.99,
            dropped_bits: 6.0,
            interpolation: self.interpolation,
            fill: &self.fill,
        };
        let (most, mut rng) = (self.num_magnitude_bins - 1, key.rng());
        menu.apply_one(rng.up_to(most) as f64 / most as f64, &mut rng, plan)
    }
}
