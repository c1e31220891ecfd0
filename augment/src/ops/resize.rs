//! Ops that resize.

use infeed_tensor::{Rect, Size};

use super::checks::{POSITIVE, check_range};
use super::crop::{crop_anywhere, crop_noted};
use super::{Channels, Extent, Interpolation, op};
use crate::chain::Shape;
use crate::error::{Result, ensure};
use crate::kernels::resize::Filter;
use crate::op::Transform;
use crate::{Key, Plan, Rng};

op! {
    /// Resizes to `(height, width)`, or, given one number, so that the shorter side has that length.
    Resize(size: Extent) {
        /// Bilinear by default.
        value interpolation: Interpolation = Interpolation::Bilinear,
        /// With one number as the size, shrinks further if the longer side would exceed this.
        into max_size: Option<usize> = None,
        /// On by default. Off gives TensorFlow's default resize.
        value antialias: bool = true,
    }
}

impl Resize {
    fn target(&self, image: Size) -> Size {
        let Some(mut short) = self.size.single() else { return self.size.size() };
        let scaled =
            |n: usize, by: usize, over: usize| (n as f64 * by as f64 / over as f64) as usize;
        let mut long = scaled(short, image.height.max(image.width), image.height.min(image.width));
        if let Some(max_size) = self.max_size.filter(|&max_size| long > max_size) {
            (short, long) = (scaled(max_size, short, long).max(1), max_size);
        }
        if image.width <= image.height { Size::new(long, short) } else { Size::new(short, long) }
    }
}

impl Transform for Resize {
    fn check(&self, shape: &mut Shape) -> Result {
        let size = self.size.checked("size")?;
        ensure!(
            self.max_size.is_none_or(|max| self.size.single().is_some_and(|short| max > short)),
            "max_size needs a size that is one number, and must be larger than it"
        );
        shape.size = match self.size.single() {
            Some(_) => shape.size.map(|image| self.target(image)),
            None => Some(size),
        };
        Ok(())
    }

    fn plan(&self, _: Key, plan: &mut Plan) -> Result {
        plan.resize(self.target(plan.size()), Filter::new(self.interpolation, self.antialias));
        Ok(())
    }

    fn is_random(&self) -> bool {
        false
    }
}

op! {
    /// Resizes so that the shorter side is at least `min_size` and below `max_size`, at random.
    RandomResize(value min_size: usize, value max_size: usize) {
        /// Bilinear by default.
        value interpolation: Interpolation = Interpolation::Bilinear,
        /// On by default. Off gives TensorFlow's default resize.
        value antialias: bool = true,
    }
}

impl Transform for RandomResize {
    fn check(&self, shape: &mut Shape) -> Result {
        let Self { min_size, max_size, .. } = *self;
        Extent::from(min_size).checked("min_size")?;
        Extent::from(max_size).checked("max_size")?;
        ensure!(min_size <= max_size, "min_size is {min_size}, above max_size; swap them");
        shape.size = None;
        Ok(())
    }

    fn plan(&self, key: Key, plan: &mut Plan) -> Result {
        let size = self.min_size + key.rng().below((self.max_size - self.min_size) as u64) as usize;
        plan.note("size", size as f64);
        let resize = Resize::new(size).interpolation(self.interpolation);
        resize.antialias(self.antialias).plan(key, plan)
    }
}

op! {
    /// Resizes the image to fit inside `target_size` with its ratio kept, times a random factor.
    ///
    /// `target_size` is one number, or `(width, height)` as in torchvision.
    ScaleJitter(target_size: Extent) {
        /// The range of the factor, 0.1 to 2 by default.
        pair scale_range: [f64; 2] = [0.1, 2.0],
        /// Bilinear by default.
        value interpolation: Interpolation = Interpolation::Bilinear,
        /// On by default. Off gives TensorFlow's default resize.
        value antialias: bool = true,
    }
}

impl Transform for ScaleJitter {
    fn check(&self, shape: &mut Shape) -> Result {
        self.target_size.checked("target_size")?;
        shape.size = None;
        check_range("scale_range", self.scale_range, [POSITIVE[0], 100.0])
    }

    fn plan(&self, key: Key, plan: &mut Plan) -> Result {
        let (image, [low, high]) = (plan.size(), self.scale_range);
        let scale = plan.note("scale", key.rng().uniform(low, high));
        let Size { height: across, width: down } = self.target_size.size();
        let side = |side: usize| {
            // Dividing last keeps the side that limits the fit exact.
            let fitted = |target: usize, limit: usize| side as f64 * target as f64 / limit as f64;
            ((fitted(down, image.height).min(fitted(across, image.width)) * scale) as usize).max(1)
        };
        let filter = Filter::new(self.interpolation, self.antialias);
        plan.resize(Size::new(side(image.height), side(image.width)), filter);
        Ok(())
    }

    fn is_random(&self) -> bool {
        self.scale_range[0] != self.scale_range[1]
    }
}

op! {
    /// Crops a part of random area and aspect ratio, and resizes it to `size`.
    RandomResizedCrop(size: Extent) {
        /// The range of the crop's share of the area, 0.08 to 1 by default.
        pair scale: [f64; 2] = [0.08, 1.0],
        /// The range of the crop's width over its height, 3/4 to 4/3 by default.
        pair ratio: [f64; 2] = [3.0 / 4.0, 4.0 / 3.0],
        /// Bilinear by default.
        value interpolation: Interpolation = Interpolation::Bilinear,
        /// On by default. Off gives TensorFlow's default resize.
        value antialias: bool = true,
    }
}

/// Draws a share of `image`'s area and a log-uniform ratio, and returns the two sides: the one that
/// grows with the ratio first.
pub(super) fn draw_sides(
    image: Size,
    scale: [f64; 2],
    ratio: [f64; 2],
    rng: &mut Rng,
) -> [usize; 2] {
    let area = image.area() as f64 * rng.uniform(scale[0], scale[1]);
    let ratio = libm::exp(rng.uniform(libm::log(ratio[0]), libm::log(ratio[1])));
    [area * ratio, area / ratio].map(|square| square.sqrt().round_ties_even() as usize)
}

impl RandomResizedCrop {
    /// The largest central crop whose ratio is in range.
    fn fallback(&self, image: Size) -> Rect {
        let (height, width) = (image.height as f64, image.width as f64);
        let whole = |side: f64| (side.round_ties_even() as usize).max(1);
        let mut crop = Rect::whole(image);
        if width / height < self.ratio[0] {
            crop.height = whole(width / self.ratio[0]);
        } else if width / height > self.ratio[1] {
            crop.width = whole(height * self.ratio[1]);
        }
        Rect { top: (image.height - crop.height) / 2, left: (image.width - crop.width) / 2, ..crop }
    }
}

impl Transform for RandomResizedCrop {
    fn check(&self, shape: &mut Shape) -> Result {
        check_range("scale", self.scale, [0.0, POSITIVE[1]])?;
        check_range("ratio", self.ratio, POSITIVE)?;
        shape.size = Some(self.size.checked("size")?);
        Ok(())
    }

    fn plan(&self, key: Key, plan: &mut Plan) -> Result {
        let (image, mut rng) = (plan.size(), key.rng());
        let drawn = (0..10)
            .map(|_| draw_sides(image, self.scale, self.ratio, &mut rng))
            .map(|[width, height]| Size::new(height, width))
            .find(|&crop| crop.area() > 0 && Rect::whole(crop).fits(image));
        match drawn {
            Some(crop) => crop_anywhere(crop, &mut rng, plan),
            None => crop_noted(self.fallback(image), plan),
        }
        plan.resize(self.size.size(), Filter::new(self.interpolation, self.antialias));
        Ok(())
    }
}

op! {
    /// Resizes the image to fit inside `size` with its aspect ratio kept, and pads it evenly.
    Letterbox(size: Extent) {
        /// The colour of the bars, from 0 (the default) to 255.
        into fill: Channels = 0.into(),
        /// Bilinear by default.
        value interpolation: Interpolation = Interpolation::Bilinear,
        /// On by default. Off gives TensorFlow's default resize.
        value antialias: bool = true,
    }
}

impl Transform for Letterbox {
    fn check(&self, shape: &mut Shape) -> Result {
        shape.size = Some(self.size.checked("size")?);
        self.fill.check_colour("fill", shape)
    }

    fn plan(&self, _: Key, plan: &mut Plan) -> Result {
        let (canvas, image) = (self.size.size(), plan.size());
        let zoom = (canvas.height as f64 / image.height as f64)
            .min(canvas.width as f64 / image.width as f64);
        let side = |side: usize| ((side as f64 * zoom).round_ties_even() as usize).max(1);
        let fitted = Size::new(side(image.height), side(image.width));
        plan.resize(fitted, Filter::new(self.interpolation, self.antialias));
        plan.centre_on(canvas, &self.fill);
        Ok(())
    }

    fn is_random(&self) -> bool {
        false
    }
}
