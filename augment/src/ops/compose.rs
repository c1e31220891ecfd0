//! Ops made of other ops.

use super::checks::check_probability;
use super::{Transforms, op};
use crate::chain::Shape;
use crate::error::{Result, ensure};
use crate::op::Transform;
use crate::{Key, Op, Plan};

impl Shape {
    /// What is known of an image that is either this or `other`.
    fn or(self, other: Self) -> Result<Self> {
        ensure!(
            self.channels == other.channels,
            "some samples would have {} channel(s) and others {}; change the channels of all",
            self.channels,
            other.channels
        );
        ensure!(
            self.normalized == other.normalized,
            "only some samples would be normalised; normalise all of them, in an op of its own"
        );
        Ok(Self { size: self.size.filter(|_| self.size == other.size), ..self })
    }

    /// Checks ops of which each image gets one.
    pub(super) fn through_one_of(&mut self, ops: &[Op]) -> Result {
        ensure!(!ops.is_empty(), "there is nothing to choose from; give it at least one op");
        let before = *self;
        for (index, op) in ops.iter().enumerate() {
            let mut after = before;
            op.transform().check(&mut after).map_err(|error| error.in_op(index, op.name()))?;
            *self = if index == 0 { after } else { self.or(after)? };
        }
        Ok(())
    }
}

op! {
    /// Applies a list of ops in order, which makes it one choice of a [`RandomChoice`].
    Compose(transforms: Transforms) {}
}

impl Transform for Compose {
    fn check(&self, shape: &mut Shape) -> Result {
        shape.through(self.transforms.ops())
    }

    fn plan(&self, key: Key, plan: &mut Plan) -> Result {
        plan.add_all(self.transforms.ops(), key)
    }

    fn is_random(&self) -> bool {
        self.transforms.ops().iter().any(|op| op.transform().is_random())
    }

    fn parts(&self) -> &[Op] {
        self.transforms.ops()
    }
}

op! {
    /// Sometimes applies a list of ops: all of them or none.
    RandomApply(transforms: Transforms) {
        /// The probability, 0.5 by default.
        value p: f64 = 0.5,
    }
}

impl Transform for RandomApply {
    fn check(&self, shape: &mut Shape) -> Result {
        check_probability(self.p)?;
        let mut applied = *shape;
        applied.through(self.transforms.ops())?;
        *shape = if self.p == 1.0 { applied } else { shape.or(applied)? };
        Ok(())
    }

    fn plan(&self, key: Key, plan: &mut Plan) -> Result {
        let applied = plan.happens(&mut key.rng(), self.p);
        plan.add_all(if applied { self.transforms.ops() } else { &[] }, key)
    }

    fn parts(&self) -> &[Op] {
        self.transforms.ops()
    }
}

op! {
    /// Applies one op of a list.
    RandomChoice(transforms: Transforms) {
        /// A weight for each op. By default all are equally likely.
        some p: Option<Vec<f64>> = None,
    }
}

impl Transform for RandomChoice {
    fn check(&self, shape: &mut Shape) -> Result {
        let ops = self.transforms.ops();
        if let Some(p) = &self.p {
            ensure!(p.len() == ops.len(), "p has {} weights for {} ops", p.len(), ops.len());
            let total: f64 = p.iter().sum();
            ensure!(
                p.iter().all(|&weight| weight >= 0.0) && total.is_normal(),
                "the weights in p must be finite, none negative and not all zero"
            );
        }
        shape.through_one_of(ops)
    }

    fn plan(&self, key: Key, plan: &mut Plan) -> Result {
        let (ops, mut rng) = (self.transforms.ops(), key.rng());
        let index = match &self.p {
            None => rng.up_to(ops.len() - 1),
            Some(weights) => {
                let (drawn, mut so_far) = (rng.uniform(0.0, weights.iter().sum()), 0.0);
                let reached = weights.iter().position(|weight| {
                    so_far += weight;
                    drawn < so_far
                });
                reached.unwrap_or(ops.len() - 1)
            }
        };
        plan.note("choice", index as f64);
        plan.add(index, &ops[index], key)
    }

    fn parts(&self) -> &[Op] {
        self.transforms.ops()
    }
}
