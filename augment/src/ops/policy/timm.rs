//! RandAugment as timm defines it.

use super::{Change, Warping, check_num_ops, draw_sign};
use crate::chain::Shape;
use crate::error::Result;
use crate::op::Transform;
use crate::ops::checks::{check_probability, check_range};
use crate::ops::{Channels, Interpolation, op};
use crate::{Key, Plan};

/// The longest shift, as a share of the side.
const SHIFT: f64 = 0.45;

op! {
    /// timm's RandAugment: draws a few of fifteen changes, and applies each only sometimes, at a
    /// noisy magnitude. The defaults are those of `rand-m9-mstd0.5-inc1`.
    TimmRandAugment() {
        /// How many are drawn, 2 by default.
        value num_ops: usize = 2,
        /// Their mean strength, where 10 is full: 9 by default.
        value magnitude: f64 = 9.0,
        /// The strength's standard deviation, 0.5 by default. Above 100, the strength is drawn
        /// evenly from 0 to `magnitude`.
        value magnitude_std: f64 = 0.5,
        /// The strength's limit, 10 by default.
        value magnitude_max: f64 = 10.0,
        /// Whether every change grows with the magnitude, as it does by default.
        value increasing: bool = true,
        /// The probability that a change which was drawn is applied, 0.5 by default.
        value p: f64 = 0.5,
        /// By default, each warp is bilinear or bicubic at random.
        some interpolation: Option<Interpolation> = None,
        /// The colour beyond the edge, from 0 to 255: 128 by default.
        into fill: Channels = 128.into(),
    }
}

impl TimmRandAugment {
    /// What timm passes to its function for the change.
    fn amount(&self, change: Change, strength: f64, sign: f64) -> f64 {
        use Change::*;
        let usual = change.paper_amount(strength, sign);
        match (change, self.increasing) {
            (TranslateX | TranslateY, _) => usual * SHIFT,
            (SolarizeAdd, _) => usual.min(128.0),
            (Solarize, false) => usual.min(256.0),
            (Solarize, true) => 256.0 - usual.min(256.0),
            (Posterize, true) => 4.0 - usual,
            (Brightness | Color | Contrast | Sharpness, true) => {
                (1.0 + sign * strength * 0.9).max(0.1)
            }
            _ => usual,
        }
    }
}

impl Transform for TimmRandAugment {
    fn check(&self, shape: &mut Shape) -> Result {
        check_num_ops(self.num_ops)?;
        check_probability(self.p)?;
        check_range("magnitude", [self.magnitude; 2], [0.0, 100.0])?;
        check_range("magnitude_std", [self.magnitude_std; 2], [0.0, 1e6])?;
        check_range("magnitude_max", [self.magnitude_max; 2], [0.0, 100.0])?;
        let interpolation = self.interpolation.unwrap_or_default();
        Warping { interpolation, fill: &self.fill }.check(shape)
    }

    fn plan(&self, key: Key, plan: &mut Plan) -> Result {
        let (size, rng) = (plan.size(), &mut key.rng());
        for _ in 0..self.num_ops {
            let change = Change::PAPER[rng.up_to(Change::PAPER.len() - 1)];
            if !rng.chance(self.p) {
                continue;
            }
            let magnitude = match self.magnitude_std > 100.0 {
                true => rng.uniform(0.0, self.magnitude),
                false => rng.normal(self.magnitude, self.magnitude_std),
            };
            let strength = magnitude.clamp(0.0, self.magnitude_max) / 10.0;
            let amount = plan.note(change.name(), self.amount(change, strength, draw_sign(rng)));
            let amount = match change {
                Change::TranslateX => -amount * size.width as f64,
                Change::TranslateY => -amount * size.height as f64,
                _ => amount,
            };
            let either = [Interpolation::Bilinear, Interpolation::Bicubic][rng.up_to(1)];
            let interpolation = self.interpolation.unwrap_or(either);
            change.apply(amount, Warping { interpolation, fill: &self.fill }, plan)?;
        }
        Ok(())
    }
}
