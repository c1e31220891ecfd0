//! Flips and quarter turns, which copy pixels exactly.

use infeed_tensor::Size;

use super::checks::check_probability;
use super::op;
use crate::chain::Shape;
use crate::error::Result;
use crate::geometry::Orientation;
use crate::op::Transform;
use crate::{Key, Plan};

macro_rules! flip {
    ($(#[$doc:meta])* $name:ident => $orientation:expr) => {
        op! {
            $(#[$doc])*
            $name() {
                /// The probability, 0.5 by default.
                value p: f64 = 0.5,
            }
        }

        impl Transform for $name {
            fn check(&self, _: &mut Shape) -> Result {
                check_probability(self.p)
            }

            fn plan(&self, key: Key, plan: &mut Plan) -> Result {
                if plan.happens(&mut key.rng(), self.p) {
                    plan.orient($orientation);
                }
                Ok(())
            }
        }
    };
}

flip! {
    /// Sometimes swaps left and right.
    RandomHorizontalFlip => Orientation::MIRRORED
}

flip! {
    /// Sometimes swaps top and bottom.
    RandomVerticalFlip => Orientation::UPSIDE_DOWN
}

op! {
    /// One of the eight combinations of a horizontal flip and quarter turns, each equally likely.
    ///
    /// Half of them swap height and width, so an image that is not square needs a later op that
    /// fixes its size.
    RandomDihedral() {}
}

impl Transform for RandomDihedral {
    fn check(&self, shape: &mut Shape) -> Result {
        shape.size = shape.size.filter(|size| size.height == size.width);
        Ok(())
    }

    fn plan(&self, key: Key, plan: &mut Plan) -> Result {
        let case = key.rng().below(8);
        let (flipped, turns) = (case / 4, case % 4);
        plan.note("flipped", flipped as f64);
        plan.note("turns", turns as f64);
        let first = if flipped == 1 { Orientation::MIRRORED } else { Orientation::UPRIGHT };
        plan.orient((0..turns).fold(first, |so_far, _| so_far.then(Orientation::TURNED)));
        Ok(())
    }
}

op! {
    /// Gives an image that is taller than wide a quarter turn.
    TurnIfTall() {
        /// The direction, anticlockwise by default.
        value clockwise: bool = false,
    }
}

impl Transform for TurnIfTall {
    fn check(&self, shape: &mut Shape) -> Result {
        shape.size = shape.size.map(|s| Size::new(s.height.min(s.width), s.height.max(s.width)));
        Ok(())
    }

    fn plan(&self, _: Key, plan: &mut Plan) -> Result {
        let tall = plan.size().height > plan.size().width;
        plan.note("applied", tall.into());
        if tall {
            let flip =
                if self.clockwise { Orientation::UPSIDE_DOWN } else { Orientation::MIRRORED };
            plan.orient(flip.then(Orientation::TRANSPOSED));
        }
        Ok(())
    }

    fn is_random(&self) -> bool {
        false
    }
}
