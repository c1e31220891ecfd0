//! RandAugment as big_vision defines it, with the slips that its published models were trained on.

use super::{Change, Warping, check_num_ops, draw_sign};
use crate::affine::Affine;
use crate::chain::Shape;
use crate::error::Result;
use crate::kernels::colour::Colour;
use crate::op::Transform;
use crate::ops::checks::check_range;
use crate::ops::noise::rect_around_a_pixel;
use crate::ops::{Interpolation, op};
use crate::{Key, Plan};

const GREY: i32 = 128;
/// The pixels of a shift, and of half a cutout's side, at magnitude 10.
const SHIFT: f64 = 100.0;
const CUTOUT: f64 = 40.0;

op! {
    /// big_vision's RandAugment: applies a few of sixteen changes at one magnitude. Warps take the
    /// nearest pixel, and leave grey beyond the edge.
    BigVisionRandAugment() {
        /// How many are drawn, 2 by default.
        value num_ops: usize = 2,
        /// Their strength, from 0 to 20: 10 by default.
        value magnitude: f64 = 10.0,
    }
}

fn apply(change: Change, amount: f64, warping: Warping, plan: &mut Plan) -> Result {
    // TensorFlow shears about the first pixel's centre. The nudge makes halves round up, as there.
    let shear = |slopes| Affine::shear(slopes).about([0.5; 2]).then(Affine::shift([-1e-3; 2]));
    match change {
        Change::ShearX => warping.warp(shear([amount, 0.0]), plan),
        Change::ShearY => warping.warp(shear([0.0, amount]), plan),
        Change::TranslateX | Change::TranslateY => {
            change.apply(-(amount + 0.5).floor(), warping, plan)
        }
        // The threshold is made a byte, so 256 inverts everything.
        Change::Solarize => change.apply(amount % 256.0, warping, plan),
        // What is meant to be the mean level is the mean count of a histogram's 256 bins.
        Change::Contrast => {
            let level = (plan.size().area() / 256).min(255) as u8;
            plan.recolour(Colour::Stretch { level, factor: amount as f32 });
            Ok(())
        }
        _ => change.apply(amount, warping, plan),
    }
}

impl Transform for BigVisionRandAugment {
    fn check(&self, shape: &mut Shape) -> Result {
        check_num_ops(self.num_ops)?;
        check_range("magnitude", [self.magnitude; 2], [0.0, 20.0])?;
        Warping { interpolation: Interpolation::Nearest, fill: &GREY.into() }.check(shape)
    }

    fn plan(&self, key: Key, plan: &mut Plan) -> Result {
        let warping = Warping { interpolation: Interpolation::Nearest, fill: &GREY.into() };
        let (strength, rng) = (self.magnitude / 10.0, &mut key.rng());
        for _ in 0..self.num_ops {
            let Some(&change) = Change::PAPER.get(rng.up_to(Change::PAPER.len())) else {
                let side = 2 * plan.note("Cutout", (strength * CUTOUT).trunc()) as usize;
                plan.erase(rect_around_a_pixel(plan.size(), |_| side, rng), &GREY.into(), rng);
                continue;
            };
            let is_shift = matches!(change, Change::TranslateX | Change::TranslateY);
            let unit = if is_shift { SHIFT } else { 1.0 };
            let amount = unit * change.paper_amount(strength, draw_sign(rng));
            apply(change, plan.note(change.name(), amount), warping, plan)?;
        }
        Ok(())
    }
}
