//! The crops of TensorFlow's ImageNet recipes.

use infeed_tensor::{Rect, Size};

use super::checks::{POSITIVE, check_range};
use super::crop::crop_noted;
use super::{Extent, Interpolation, op};
use crate::chain::Shape;
use crate::error::Result;
use crate::kernels::resize::Filter;
use crate::op::Transform;
use crate::{Key, Plan, Rng};

const SHARE: [f64; 2] = [POSITIVE[0], 1.0];

op! {
    /// Crops as TensorFlow's `sample_distorted_bounding_box` does, and resizes to `size`.
    ///
    /// It draws the ratio and then the height evenly, so it gives more small crops than
    /// [`RandomResizedCrop`](super::RandomResizedCrop), which draws the area.
    InceptionCrop(size: Extent) {
        /// The range of the crop's share of the area, 0.05 to 1 by default.
        pair scale: [f64; 2] = [0.05, 1.0],
        /// The range of the crop's width over its height, 0.75 to 1.33 by default.
        pair ratio: [f64; 2] = [0.75, 1.33],
        /// Bilinear by default.
        value interpolation: Interpolation = Interpolation::Bilinear,
        /// Off by default, as in TensorFlow.
        value antialias: bool = false,
        /// An attempt fails if it has less than this share of the image, 0 by default.
        value min_object_covered: f64 = 0.0,
        /// After so many failures the whole image is taken: 100 by default.
        value max_attempts: usize = 100,
        /// In place of the whole image, takes this `fraction` of it as [`CenterResizedCrop`] does.
        some fallback_fraction: Option<f64> = None,
    }
}

impl InceptionCrop {
    fn attempt(&self, image: Size, rng: &mut Rng) -> Option<Rect> {
        let ratio = rng.uniform(self.ratio[0], self.ratio[1]);
        let [least, most] = self.scale.map(|share| share * image.area() as f64);
        let height_for = |area: f64| (area / ratio).sqrt().round_ties_even() as usize;
        let sized = |height| Size::new(height, (height as f64 * ratio).round_ties_even() as usize);
        let widest = ((image.width as f64 + 0.5 - 1e-7) / ratio) as usize;
        let tallest = height_for(most).min(widest).min(image.height);
        let shortest = height_for(least).min(tallest);
        let mut crop = sized(shortest + rng.up_to(tallest - shortest));
        // Rounding may have taken the area just out of its range.
        if (crop.area() as f64) < least {
            crop = sized(crop.height + 1);
        }
        if crop.area() as f64 > most {
            crop = sized(crop.height.saturating_sub(1));
        }
        let least = least.max(self.min_object_covered * image.area() as f64);
        let fits = (least..=most).contains(&(crop.area() as f64)) && Rect::whole(crop).fits(image);
        fits.then(|| {
            // TensorFlow never draws the last place along an axis.
            let [top, left] = [image.height - crop.height, image.width - crop.width]
                .map(|spare| rng.below(spare as u64) as usize);
            Rect { top, left, ..Rect::whole(crop) }
        })
    }
}

impl Transform for InceptionCrop {
    fn check(&self, shape: &mut Shape) -> Result {
        check_range("scale", self.scale, SHARE)?;
        check_range("ratio", self.ratio, POSITIVE)?;
        check_range("min_object_covered", [self.min_object_covered; 2], [0.0, 1.0])?;
        check_range("max_attempts", [self.max_attempts as f64; 2], [1.0, 10_000.0])?;
        check_range("fallback_fraction", [self.fallback_fraction.unwrap_or(1.0); 2], SHARE)?;
        shape.size = Some(self.size.checked("size")?);
        Ok(())
    }

    fn plan(&self, key: Key, plan: &mut Plan) -> Result {
        let (image, size, mut rng) = (plan.size(), self.size.size(), key.rng());
        let drawn = (0..self.max_attempts).find_map(|_| self.attempt(image, &mut rng));
        let fallback = self.fallback_fraction.map(|fraction| middle(image, size, fraction));
        let crop = drawn.filter(|crop| crop.size() != image).or(fallback);
        crop_noted(crop.unwrap_or(Rect::whole(image)), plan);
        plan.resize(size, Filter::new(self.interpolation, self.antialias));
        Ok(())
    }
}

/// A `fraction` of each side of the largest central crop with the ratio of `like`. An odd pixel is
/// left above and to the left.
fn middle(image: Size, like: Size, fraction: f64) -> Rect {
    let sides = [(image.height, like.height), (image.width, like.width)];
    let [(top, height), (left, width)] = sides.map(|(side, wanted)| {
        // Dividing last keeps the side that limits the crop exact.
        let [down, across] = sides.map(|(limit, unit)| limit as f64 * wanted as f64 / unit as f64);
        let len = ((fraction * down.min(across)) as usize).clamp(1, side);
        ((side - len).div_ceil(2), len)
    });
    Rect { top, left, height, width }
}

op! {
    /// Keeps a fraction of the largest central crop that has the ratio of `size`, and resizes it.
    CenterResizedCrop(size: Extent) {
        /// The share of that crop's sides, 0.875 by default.
        value fraction: f64 = 0.875,
        /// Bilinear by default.
        value interpolation: Interpolation = Interpolation::Bilinear,
        /// On by default. Off gives TensorFlow's default resize.
        value antialias: bool = true,
    }
}

impl Transform for CenterResizedCrop {
    fn check(&self, shape: &mut Shape) -> Result {
        shape.size = Some(self.size.checked("size")?);
        check_range("fraction", [self.fraction; 2], SHARE)
    }

    fn plan(&self, _: Key, plan: &mut Plan) -> Result {
        plan.crop(middle(plan.size(), self.size.size(), self.fraction));
        plan.resize(self.size.size(), Filter::new(self.interpolation, self.antialias));
        Ok(())
    }

    fn is_random(&self) -> bool {
        false
    }
}
