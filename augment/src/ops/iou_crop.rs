//! SSD's crop, which looks at the boxes.

use infeed_tensor::{Rect, Size};

use super::checks::{POSITIVE, check_range};
use super::crop::crop_noted;
use super::op;
use crate::chain::Shape;
use crate::error::{Result, ensure};
use crate::facts::Needs;
use crate::follow::PlacedBox;
use crate::op::Transform;
use crate::{Key, Plan, Rng};

/// An image is left whole once so many thresholds have failed, which bounds the search.
const ROUNDS: usize = 100;

op! {
    /// SSD's crop: draws a threshold, and then crops until one holds the centre of a box that it
    /// overlaps by that much. Boxes whose centre lies outside are dropped.
    ///
    /// The image needs a `Boxes` field that follows it. One with no box is left whole.
    RandomIoUCrop() {
        /// The least share of each side that is kept, 0.3 by default.
        value min_scale: f64 = 0.3,
        /// The largest, 1 by default.
        value max_scale: f64 = 1.0,
        /// The crop's least width over its height, 0.5 by default.
        value min_aspect_ratio: f64 = 0.5,
        /// The largest, 2 by default.
        value max_aspect_ratio: f64 = 2.0,
        /// The thresholds of intersection over union. One of 1 leaves the image whole.
        into sampler_options: Vec<f64> = vec![0.0, 0.1, 0.3, 0.5, 0.7, 0.9, 1.0],
        /// The crops that are tried for a threshold, 40 by default.
        value trials: usize = 40,
    }
}

impl RandomIoUCrop {
    fn draw(&self, image: Size, rng: &mut Rng) -> Option<Rect> {
        let [(top, height), (left, width)] = [image.height, image.width].map(|side| {
            let len = (side as f64 * rng.uniform(self.min_scale, self.max_scale)) as usize;
            (rng.below((side - len) as u64) as usize, len)
        });
        let ratios = self.min_aspect_ratio..=self.max_aspect_ratio;
        ratios.contains(&(width as f64 / height as f64)).then_some(Rect {
            top,
            left,
            height,
            width,
        })
    }

    fn search(&self, image: Size, boxes: &[PlacedBox], rng: &mut Rng) -> Option<Rect> {
        for _ in 0..if boxes.is_empty() { 0 } else { ROUNDS } {
            let threshold = self.sampler_options[rng.up_to(self.sampler_options.len() - 1)];
            if threshold >= 1.0 {
                return None;
            }
            let suits = |&crop: &Rect| {
                boxes.iter().any(|it| it.is_centred_in(crop) && it.overlap(crop) >= threshold)
            };
            let found = (0..self.trials).filter_map(|_| self.draw(image, rng)).find(suits);
            if found.is_some() {
                return found;
            }
        }
        None
    }
}

impl Transform for RandomIoUCrop {
    fn check(&self, shape: &mut Shape) -> Result {
        check_range("(min_scale, max_scale)", [self.min_scale, self.max_scale], [0.0, 1.0])?;
        let ratios = [self.min_aspect_ratio, self.max_aspect_ratio];
        check_range("(min_aspect_ratio, max_aspect_ratio)", ratios, POSITIVE)?;
        check_range("trials", [self.trials as f64; 2], [1.0, 10_000.0])?;
        ensure!(!self.sampler_options.is_empty(), "sampler_options is empty; list a threshold");
        for &threshold in &self.sampler_options {
            check_range("sampler_options", [threshold; 2], [0.0, 1.0])?;
        }
        shape.size = None;
        Ok(())
    }

    fn plan(&self, key: Key, plan: &mut Plan) -> Result {
        let boxes: Vec<_> = plan.boxes_so_far().collect();
        if let Some(crop) = self.search(plan.size(), &boxes, &mut key.rng()) {
            plan.keep_boxes_centred_in(crop);
            crop_noted(crop, plan);
        }
        Ok(())
    }

    fn declare(&self, needs: &mut Needs) {
        needs.boxes = Some("RandomIoUCrop");
    }
}
