//! Ops that multiply and add.

use super::{Channels, op};
use crate::chain::Shape;
use crate::error::{Result, ensure};
use crate::op::Transform;
use crate::pass::Rescale;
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
        plan.rescale(Rescale { gain, bias });
        plan.mark_normalized();
        Ok(())
    }
}
