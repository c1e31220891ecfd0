//! The resizes that a pipeline puts before a field's own ops: to a bucket, or to a grid of patches.

use infeed_tensor::Size;

use crate::chain::Shape;
use crate::error::Result;
use crate::kernels::resize::Filter;
use crate::op::Transform;
use crate::ops::{CenterCrop, Extent, Interpolation, RandomCrop};
use crate::{Key, Plan};

/// A resize that keeps an image's ratio as far as it can.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Fit {
    /// What the image must fit.
    pub target: Target,
    /// It is always antialiased.
    pub interpolation: Interpolation,
}

/// What a [`Fit`] resizes to.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Target {
    /// The image covers this size, and what is left over is cut off.
    Cover {
        /// The size that comes out.
        size: Size,
        /// Whether the crop is anywhere, and not in the middle.
        random_crop: bool,
    },
    /// The image is as large as it can be in so many whole patches.
    Patches {
        /// The side of a patch.
        side: usize,
        /// The most patches.
        count: usize,
    },
}

impl Target {
    /// The size that comes out, or for patches one of the largest: a single row of them.
    pub fn size(self) -> Size {
        match self {
            Self::Cover { size, .. } => size,
            Self::Patches { side, count } => Size::new(side, side.saturating_mul(count)),
        }
    }

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Cover { .. } => "AspectBuckets",
            Self::Patches { .. } => "Patches",
        }
    }
}

/// The rows and columns of patches that an image needs at the largest scale at which `count` suffice.
pub fn patch_grid(image: Size, count: usize) -> Size {
    // At that scale, one of the sides is a whole number of patches.
    let largest = |exact: usize, other: usize| {
        let across = |patches: usize| (patches * other).div_ceil(exact);
        let fitting = (1..=count).take_while(|&patches| patches * across(patches) <= count);
        fitting.last().map_or((0, 0), |patches| (patches, across(patches)))
    };
    let by_height = largest(image.height, image.width);
    let by_width = largest(image.width, image.height);
    Size::new(by_height.0.max(by_width.1), by_height.1.max(by_width.0))
}

impl Transform for Fit {
    fn check(&self, shape: &mut Shape) -> Result {
        let Size { height, width } = self.target.size();
        shape.size = Some(Extent::from((height, width)).checked("size")?);
        Ok(())
    }

    fn plan(&self, key: Key, plan: &mut Plan) -> Result {
        let (image, filter) = (plan.size(), Filter::new(self.interpolation, true));
        match self.target {
            Target::Patches { side, count } => {
                let grid = patch_grid(image, count);
                plan.resize(Size::new(grid.height * side, grid.width * side), filter);
                Ok(())
            }
            Target::Cover { size, random_crop } => {
                let scaled = |side: usize, by: usize, over: usize| (side * by + over / 2) / over;
                let height = scaled(image.height, size.width, image.width).max(size.height);
                let width = scaled(image.width, size.height, image.height).max(size.width);
                plan.resize(Size::new(height, width), filter);
                match random_crop {
                    true => RandomCrop::new((size.height, size.width)).plan(key, plan),
                    false => CenterCrop::new((size.height, size.width)).plan(key, plan),
                }
            }
        }
    }

    fn is_random(&self) -> bool {
        matches!(self.target, Target::Cover { random_crop: true, .. })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_grid_is_the_last_that_fits_as_the_image_grows() {
        let mut rng = Key::new(0).rng();
        for _ in 0..300 {
            let [height, width, count] = [60, 60, 40].map(|most| 1 + rng.below(most) as usize);
            // Every scale at which a side gains a patch is a multiple of 1 / (height * width).
            let grid = |scale: usize| Size::new(scale.div_ceil(width), scale.div_ceil(height));
            let expected = (1..).map(grid).take_while(|grid| grid.area() <= count).last();
            assert_eq!(Some(patch_grid(Size::new(height, width), count)), expected);
        }
    }
}
