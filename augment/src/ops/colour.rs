//! Ops that change colours.

use super::checks::{POSITIVE, check_level, check_probability, check_range};
use super::{Span, op};
use crate::chain::Shape;
use crate::error::{Result, ensure};
use crate::kernels::colour::Colour;
use crate::op::Transform;
use crate::pass::{Edit, Pass};
use crate::{Key, Plan};

impl Shape {
    pub(super) fn require_unit_range(&self) -> Result {
        ensure!(!self.normalized, "it needs values from 0 to 1; put it before the normalisation");
        Ok(())
    }

    pub(super) fn require_rgb_or_grey(&self, what: &str) -> Result {
        let channels = self.channels;
        ensure!(
            channels == 1 || channels == 3,
            "{what} needs 1 or 3 channels, but the image has {channels}; leave it out, or use \
             RandomGainBias, which takes any number"
        );
        Ok(())
    }
}

impl Plan {
    /// Leaves out changes that would do nothing.
    pub(super) fn recolour(&mut self, colour: Colour) {
        use Colour::{Brightness, Contrast, Hue, Saturation};
        match colour {
            Brightness(1.0) | Contrast(1.0) | Saturation(1.0) | Hue(0.0) => {}
            Saturation(_) | Hue(_) if self.channels() == 1 => {}
            _ => self.push(Pass::Edit(Edit::Colour(colour))),
        }
    }
}

op! {
    /// Changes brightness, contrast, saturation and hue by random amounts, in random order.
    ///
    /// Each takes a range of factors, or one number `x` for `(max(0, 1 - x), 1 + x)`.
    ColorJitter() {
        /// Multiplies every value.
        some brightness: Option<Span> = None,
        /// Multiplies the distance from the image's mean brightness.
        some contrast: Option<Span> = None,
        /// Multiplies the distance from the pixel's grey.
        some saturation: Option<Span> = None,
        /// Turns the colour wheel by a share from -0.5 to 0.5. One number `x` means `(-x, x)`.
        some hue: Option<Span> = None,
    }
}

/// A name, a range and the change that a number from it stands for.
type Jitter = (&'static str, [f64; 2], fn(f32) -> Colour);

impl ColorJitter {
    fn jitters(&self) -> [Jitter; 4] {
        let factors = |span: Option<Span>| span.map_or([1.0; 2], Span::factors);
        [
            ("brightness", factors(self.brightness), Colour::Brightness),
            ("contrast", factors(self.contrast), Colour::Contrast),
            ("saturation", factors(self.saturation), Colour::Saturation),
            ("hue", self.hue.map_or([0.0; 2], Span::signed), Colour::Hue),
        ]
    }
}

impl Transform for ColorJitter {
    fn check(&self, shape: &mut Shape) -> Result {
        for (index, (name, range, _)) in self.jitters().into_iter().enumerate() {
            let (limits, neutral) =
                if name == "hue" { ([-0.5, 0.5], 0.0) } else { ([0.0, POSITIVE[1]], 1.0) };
            check_range(name, range, limits)?;
            if index >= 2 && range != [neutral; 2] {
                shape.require_rgb_or_grey(name)?;
            }
        }
        shape.require_unit_range()
    }

    fn plan(&self, key: Key, plan: &mut Plan) -> Result {
        let (mut jitters, mut rng) = (self.jitters(), key.rng());
        for last in (1..jitters.len()).rev() {
            jitters.swap(last, rng.up_to(last));
        }
        for (name, [low, high], change) in jitters {
            let amount = plan.note(name, rng.uniform(low, high));
            plan.recolour(change(amount as f32));
        }
        Ok(())
    }
}

op! {
    /// Turns the hue, and multiplies the saturation and the value of HSV, as YOLO's recipes do.
    RandomHSV() {
        /// The largest turn, as a share of the colour wheel: 0.015 by default.
        value hue: f64 = 0.015,
        /// The largest distance of the saturation's factor from 1, 0.7 by default.
        value saturation: f64 = 0.7,
        /// The same for the value, 0.4 by default.
        value value: f64 = 0.4,
    }
}

impl Transform for RandomHSV {
    fn check(&self, shape: &mut Shape) -> Result {
        check_range("hue", [self.hue; 2], [0.0, 0.5])?;
        check_range("saturation", [self.saturation; 2], [0.0, 1.0])?;
        check_range("value", [self.value; 2], [0.0, 1.0])?;
        shape.require_rgb_or_grey("HSV")?;
        shape.require_unit_range()
    }

    fn plan(&self, key: Key, plan: &mut Plan) -> Result {
        let mut rng = key.rng();
        let hue = plan.note("hue", rng.uniform(-self.hue, self.hue));
        let [saturation, value] = [("saturation", self.saturation), ("value", self.value)]
            .map(|(name, most)| plan.note(name, rng.uniform(1.0 - most, 1.0 + most)) as f32);
        // The gains come first, or they would magnify the rounding of the turn.
        plan.recolour(match plan.channels() == 1 || (saturation, value) == (1.0, 1.0) {
            true => Colour::Brightness(value),
            false => Colour::Gains { saturation, value },
        });
        plan.recolour(Colour::Hue(hue as f32));
        Ok(())
    }
}

op! {
    /// Keeps only the brightness of an RGB image.
    Grayscale() {
        /// 1 (the default), or 3 for an RGB image whose channels are equal.
        value num_output_channels: usize = 1,
    }
}

impl Transform for Grayscale {
    fn check(&self, shape: &mut Shape) -> Result {
        shape.require_rgb_or_grey("grayscale")?;
        let wanted = self.num_output_channels;
        ensure!(wanted == 1 || wanted == 3, "num_output_channels is {wanted}, but must be 1 or 3");
        ensure!(wanted <= shape.channels, "it cannot add channels; decode with channels=3");
        shape.channels = wanted;
        shape.require_unit_range()
    }

    fn plan(&self, _: Key, plan: &mut Plan) -> Result {
        if self.num_output_channels < plan.channels() {
            plan.push(Pass::Grey);
        } else {
            plan.recolour(Colour::Saturation(0.0));
        }
        Ok(())
    }

    fn is_random(&self) -> bool {
        false
    }
}

op! {
    /// Turns each value `v` into `255 - v`.
    Invert() {}
}

impl Transform for Invert {
    fn check(&self, shape: &mut Shape) -> Result {
        shape.require_unit_range()
    }

    fn plan(&self, _: Key, plan: &mut Plan) -> Result {
        plan.recolour(Colour::Invert);
        Ok(())
    }

    fn is_random(&self) -> bool {
        false
    }
}

/// Declares an op that makes one fixed change with some probability.
macro_rules! sometimes {
    (
        $(#[$doc:meta])*
        $name:ident($($argument:ident: $type:ty),*), p = $p:literal,
        |$op:pat_param, $shape:pat_param| $check:expr, |$plan:ident| $change:expr
    ) => {
        op! {
            $(#[$doc])*
            $name($(value $argument: $type),*) {
                #[doc = concat!("The probability, ", $p, " by default.")]
                value p: f64 = $p,
            }
        }

        impl Transform for $name {
            fn check(&self, shape: &mut Shape) -> Result {
                let ($op, $shape) = (self, &*shape);
                $check.and(check_probability(self.p)).and(shape.require_unit_range())
            }

            fn plan(&self, key: Key, $plan: &mut Plan) -> Result {
                let $op = self;
                if $plan.happens(&mut key.rng(), self.p) {
                    $change;
                }
                Ok(())
            }
        }
    };
}

sometimes! {
    /// Sometimes makes the image grey. It keeps its number of channels.
    RandomGrayscale(), p = 0.1,
    |_, shape| shape.require_rgb_or_grey("grayscale"),
    |plan| plan.recolour(Colour::Saturation(0.0))
}

sometimes! {
    /// Sometimes turns each value `v` into `255 - v`.
    RandomInvert(), p = 0.5,
    |_, _| Ok(()),
    |plan| plan.recolour(Colour::Invert)
}

sometimes! {
    /// Sometimes inverts the values from `threshold` (0 to 255) up.
    RandomSolarize(threshold: f64), p = 0.5,
    |op, _| check_level("threshold", op.threshold),
    |plan| plan.recolour(Colour::Solarize(op.threshold as f32))
}

sometimes! {
    /// Sometimes keeps only the top `bits` (0 to 8) of each value.
    RandomPosterize(bits: u32), p = 0.5,
    |op, _| check_range("bits", [op.bits.into(); 2], [0.0, 8.0]),
    |plan| plan.recolour(Colour::Posterize(op.bits))
}

sometimes! {
    /// Sometimes stretches each channel to the full range.
    RandomAutocontrast(), p = 0.5,
    |_, _| Ok(()),
    |plan| plan.recolour(Colour::Autocontrast)
}

sometimes! {
    /// Sometimes flattens each channel's histogram.
    RandomEqualize(), p = 0.5,
    |_, _| Ok(()),
    |plan| plan.recolour(Colour::Equalize)
}

sometimes! {
    /// Sometimes sharpens: a factor of 0 smooths, 1 changes nothing and 2 doubles fine detail.
    RandomAdjustSharpness(sharpness_factor: f64), p = 0.5,
    |op, _| check_range("sharpness_factor", [op.sharpness_factor; 2], [0.0, POSITIVE[1]]),
    |plan| plan.push(Pass::Sharpen(op.sharpness_factor as f32))
}
