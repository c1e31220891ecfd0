//! Ops that make one image of several records'.

use infeed_tensor::Size;

use super::checks::{POSITIVE, check_probability, check_range};
use super::{Channels, Extent, op};
use crate::chain::Shape;
use crate::collage::{Join, Place};
use crate::error::{Error, Result, ensure};
use crate::facts::Needs;
use crate::op::Transform;
use crate::{Key, Plan};

fn alone() -> Result {
    Err(Error::new("it needs several records, which only a pipeline can give it"))
}

op! {
    /// Lays four records' images around a random point of a canvas of `size`, each with a corner at
    /// that point, as YOLO does.
    ///
    /// The ops before it apply to each image apart, and those after it to the canvas. Masks and
    /// boxes come from all four records.
    Mosaic(size: Extent) {
        /// The probability, 1 by default. Otherwise one image lies in the middle of the canvas.
        value p: f64 = 1.0,
        /// The range of the point, as shares of each side: 0.25 to 0.75 by default.
        pair center: [f64; 2] = [0.25, 0.75],
        /// The colour of the canvas, from 0 to 255: 114 by default.
        into fill: Channels = 114.into(),
    }
}

impl Transform for Mosaic {
    fn check(&self, shape: &mut Shape) -> Result {
        check_probability(self.p)?;
        check_range("center", self.center, [0.0, 1.0])?;
        shape.size = Some(self.size.checked("size")?);
        shape.require_unit_range()?;
        self.fill.check_colour("fill", shape)
    }

    fn plan(&self, _: Key, _: &mut Plan) -> Result {
        alone()
    }

    fn as_join(&self) -> Option<&dyn Join> {
        Some(self)
    }
}

impl Join for Mosaic {
    fn inputs(&self) -> (usize, f64) {
        (4, self.p)
    }

    fn canvas(&self, _: Size) -> (Size, Option<&Channels>) {
        (self.size.size(), Some(&self.fill))
    }

    fn place(&self, sizes: &[Size], places: &mut [Place], key: Key, plan: &mut Plan) {
        let sides = |size: Size| [size.height as isize, size.width as isize];
        let (canvas, mut rng) = (sides(plan.size()), key.rng());
        if let ([size], [place]) = (sizes, &mut *places) {
            place.corner = [0, 1].map(|axis| (canvas[axis] - sides(*size)[axis]) / 2);
            return;
        }
        let point = [("y", canvas[0]), ("x", canvas[1])].map(|(name, side)| {
            let share = rng.uniform(self.center[0], self.center[1]);
            plan.note(name, (share * side as f64).trunc()) as isize
        });
        for (quarter, (place, &size)) in places.iter_mut().zip(sizes).enumerate() {
            let is_before = [quarter < 2, quarter % 2 == 0].map(isize::from);
            place.corner = [0, 1].map(|axis| point[axis] - is_before[axis] * sides(size)[axis]);
        }
    }
}

op! {
    /// Blends two records' images and keeps the boxes of both, as detectors do. For class labels,
    /// use the pipeline's `mix`.
    ///
    /// The ops before it apply to each image apart, and must fix their size.
    MixUp() {
        /// The weights come from Beta(alpha, alpha): 32 by default, which keeps them near a half.
        value alpha: f64 = 32.0,
        /// The probability, 1 by default.
        value p: f64 = 1.0,
    }
}

impl Transform for MixUp {
    fn check(&self, shape: &mut Shape) -> Result {
        check_probability(self.p)?;
        check_range("alpha", [self.alpha; 2], POSITIVE)?;
        ensure!(
            shape.size.is_some(),
            "the images may differ in size; put it after an op that fixes one"
        );
        shape.require_unit_range()
    }

    fn plan(&self, _: Key, _: &mut Plan) -> Result {
        alone()
    }

    fn declare(&self, needs: &mut Needs) {
        (needs.boxes, needs.blends) = (Some("MixUp"), true);
    }

    fn as_join(&self) -> Option<&dyn Join> {
        Some(self)
    }
}

impl Join for MixUp {
    fn inputs(&self) -> (usize, f64) {
        (2, self.p)
    }

    fn canvas(&self, first: Size) -> (Size, Option<&Channels>) {
        (first, None)
    }

    fn place(&self, _: &[Size], places: &mut [Place], key: Key, plan: &mut Plan) {
        if let [_, second] = places {
            second.beneath = Some(plan.note("weight", key.rng().beta(self.alpha)) as f32);
        }
    }
}
