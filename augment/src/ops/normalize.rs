//! Ops that multiply and add.

use super::checks::{ANY, POSITIVE, check_range};
use super::{Channels, op};
use crate::chain::Shape;
use crate::error::{Result, ensure};
use crate::facts::Needs;
use crate::op::Transform;
use crate::pass::Linear;
use crate::{Key, Plan};

op! {
    /// `(value - mean) / std` for each channel, on values from 0 to 1. The output becomes `float32`
    /// unless another float type is asked for.
    Normalize(mean: Channels, std: Channels) {}
}

impl Transform for Normalize {
    fn check(&self, shape: &mut Shape) -> Result {
        self.mean.check("mean", shape.channels)?;
        self.std.check("std", shape.channels)?;
        ensure!(self.std.all().iter().all(|std| std.abs() > 1e-30), "std must not be zero");
        shape.normalized = true;
        Ok(())
    }

    fn plan(&self, _: Key, plan: &mut Plan) -> Result {
        let gain = plan.per_channel(|c| 1.0 / self.std.get(c));
        let bias = plan.per_channel(|c| -self.mean.get(c) / self.std.get(c));
        plan.rescale(Linear { gain, bias });
        plan.mark_normalized();
        Ok(())
    }

    fn is_random(&self) -> bool {
        false
    }
}

op! {
    /// [`Normalize`] with the mean and the deviation that each record holds in two features, such
    /// as those of its experiment. Each has one number, or one for each channel.
    ///
    /// `max_value` is what stands for white in them: 255 if they were measured on bytes.
    NormalizeByFeatures(mean: String, std: String, max_value: f64) {}
}

impl Transform for NormalizeByFeatures {
    fn check(&self, shape: &mut Shape) -> Result {
        shape.normalized = true;
        check_range("max_value", [self.max_value; 2], [POSITIVE[0], 1e10])
    }

    fn plan(&self, key: Key, plan: &mut Plan) -> Result {
        let [mean, std] = [&self.mean, &self.std].map(|name| {
            let numbers = plan.facts.feature(name).iter().map(|number| number / self.max_value);
            Channels::from(numbers.collect::<Vec<_>>())
        });
        mean.check(&format!("feature {:?}", self.mean), plan.channels())?;
        std.check(&format!("feature {:?}", self.std), plan.channels())?;
        ensure!(
            std.all().iter().all(|&std| std > 1e-30),
            "feature {:?} holds a deviation that is not above zero; correct it",
            self.std
        );
        Normalize::new(mean, std).plan(key, plan)
    }

    fn is_random(&self) -> bool {
        false
    }

    fn declare(&self, needs: &mut Needs) {
        needs.features.extend([self.mean.clone(), self.std.clone()]);
    }
}

op! {
    /// Gives each sample a mean of 0 and a standard deviation of 1. What is flat becomes 0. The
    /// output becomes `float32` unless another float type is asked for.
    Standardize() {
        /// Whether each channel is measured by itself, as it is by default.
        value per_channel: bool = true,
    }
}

impl Transform for Standardize {
    fn check(&self, shape: &mut Shape) -> Result {
        shape.normalized = true;
        Ok(())
    }

    fn plan(&self, _: Key, plan: &mut Plan) -> Result {
        plan.standardize(self.per_channel);
        plan.mark_normalized();
        Ok(())
    }

    fn is_random(&self) -> bool {
        false
    }
}

op! {
    /// Multiplies each channel by its own normal gain around 1, and adds its own normal bias around
    /// 0, on the scale from 0 to 1. It does not clip, but a later colour op, clipped noise or an
    /// integer output does.
    RandomGainBias() {
        /// The standard deviation of the gains, 0.1 by default.
        value gain: f64 = 0.1,
        /// The standard deviation of the biases, 0.1 by default.
        value bias: f64 = 0.1,
    }
}

impl Transform for RandomGainBias {
    fn check(&self, _: &mut Shape) -> Result {
        check_range("gain", [self.gain; 2], [0.0, ANY[1]])?;
        check_range("bias", [self.bias; 2], [0.0, ANY[1]])
    }

    fn plan(&self, key: Key, plan: &mut Plan) -> Result {
        let mut rng = key.rng();
        let gain = plan.per_channel(|_| rng.normal(1.0, self.gain));
        let bias = plan.per_channel(|_| rng.normal(0.0, self.bias));
        for (name, numbers) in [("gain", gain), ("bias", bias)] {
            for channel in 0..plan.channels() {
                plan.note(name, plan.numbers(numbers)[channel].into());
            }
        }
        plan.rescale(Linear { gain, bias });
        Ok(())
    }
}
