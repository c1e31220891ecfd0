//! torchvision's policies.

use infeed_tensor::Size;

use super::{Change, Warping, check_num_ops, draw_sign, learned};
use crate::chain::Shape;
use crate::error::Result;
use crate::op::Transform;
use crate::ops::checks::check_range;
use crate::ops::{AutoAugmentPolicy, Channels, Interpolation, op};
use crate::{Key, Plan, Rng};

const CHANGES: [Change; 14] = {
    use Change::*;
    [
        ShearX,
        ShearY,
        TranslateX,
        TranslateY,
        Rotate,
        Brightness,
        Color,
        Contrast,
        Sharpness,
        Posterize,
        Solarize,
        AutoContrast,
        Equalize,
        Identity,
    ]
};

/// How far each kind of change goes at the highest magnitude.
struct Menu<'a> {
    slope: f64,
    /// Pixels across and down.
    shift: [f64; 2],
    degrees: f64,
    factor: f64,
    dropped_bits: f64,
    warping: Warping<'a>,
}

impl<'a> Menu<'a> {
    fn usual(image: Size, warping: Warping<'a>) -> Self {
        let shift = [image.width, image.height].map(|side| 150.0 / 331.0 * side as f64);
        Self { slope: 0.3, shift, degrees: 30.0, factor: 0.9, dropped_bits: 4.0, warping }
    }

    /// Draws one of the fourteen changes.
    fn apply_one(&self, strength: f64, rng: &mut Rng, plan: &mut Plan) -> Result {
        self.apply(CHANGES[rng.up_to(CHANGES.len() - 1)], strength, rng, plan)
    }

    /// Draws a sign. `strength` is from 0 to 1.
    fn apply(&self, change: Change, strength: f64, rng: &mut Rng, plan: &mut Plan) -> Result {
        use Change::*;
        let signed = draw_sign(rng) * strength;
        let is_factor = matches!(change, Brightness | Color | Contrast | Sharpness);
        let magnitude = match change {
            ShearX | ShearY => signed * self.slope,
            TranslateX => (signed * self.shift[0]).trunc(),
            TranslateY => (signed * self.shift[1]).trunc(),
            Rotate => signed * self.degrees,
            Posterize => 8.0 - (strength * self.dropped_bits).round_ties_even(),
            Solarize => ((255.0 * (1.0 - strength)) as f32).into(),
            _ if is_factor => signed * self.factor,
            _ => 0.0,
        };
        plan.note(change.name(), magnitude);
        change.apply(if is_factor { 1.0 + magnitude } else { magnitude }, self.warping, plan)
    }
}

fn check_policy(bins: usize, warping: Warping, shape: &Shape) -> Result {
    check_range("num_magnitude_bins", [bins as f64; 2], [2.0, 1e6])?;
    warping.check(shape)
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
        let warping = Warping { interpolation: self.interpolation, fill: &self.fill };
        check_policy(self.num_magnitude_bins, warping, shape)?;
        check_num_ops(self.num_ops)?;
        check_range(
            "magnitude",
            [self.magnitude as f64; 2],
            [0.0, (self.num_magnitude_bins - 1) as f64],
        )
    }

    fn plan(&self, key: Key, plan: &mut Plan) -> Result {
        let warping = Warping { interpolation: self.interpolation, fill: &self.fill };
        let menu = Menu::usual(plan.size(), warping);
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
        let warping = Warping { interpolation: self.interpolation, fill: &self.fill };
        check_policy(self.num_magnitude_bins, warping, shape)
    }

    fn plan(&self, key: Key, plan: &mut Plan) -> Result {
        let menu = Menu {
            slope: 0.99,
            shift: [32.0; 2],
            degrees: 135.0,
            factor: 0.99,
            dropped_bits: 6.0,
            warping: Warping { interpolation: self.interpolation, fill: &self.fill },
        };
        let (most, mut rng) = (self.num_magnitude_bins - 1, key.rng());
        menu.apply_one(rng.up_to(most) as f64 / most as f64, &mut rng, plan)
    }
}

op! {
    /// Applies one of 25 learned pairs of changes, each with its own probability and magnitude.
    AutoAugment() {
        /// The dataset that they were learned on, ImageNet by default.
        value policy: AutoAugmentPolicy = AutoAugmentPolicy::Imagenet,
        /// Bilinear by default.
        value interpolation: Interpolation = Interpolation::Bilinear,
        /// The colour beyond the edge, from 0 (the default) to 255.
        into fill: Channels = 0.into(),
    }
}

impl Transform for AutoAugment {
    fn check(&self, shape: &mut Shape) -> Result {
        Warping { interpolation: self.interpolation, fill: &self.fill }.check(shape)
    }

    fn plan(&self, key: Key, plan: &mut Plan) -> Result {
        let warping = Warping { interpolation: self.interpolation, fill: &self.fill };
        let (menu, mut rng) = (Menu::usual(plan.size(), warping), key.rng());
        let pairs = learned::pairs(self.policy);
        let choice = rng.up_to(pairs.len() - 1);
        plan.note("choice", choice as f64);
        for (change, tenths, magnitude) in pairs[choice] {
            if rng.below(10) < tenths {
                menu.apply(change, f64::from(magnitude) / 9.0, &mut rng, plan)?;
            }
        }
        Ok(())
    }
}
