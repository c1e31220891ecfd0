//! Rotations and other affine warps.

use infeed_tensor::Size;

use super::checks::{ANY, POSITIVE, check_range};
use super::{Channels, Distribution, Interpolation, PaddingMode, Shear, Span, op};
use crate::affine::{Affine, Point};
use crate::chain::Shape;
use crate::error::{Result, ensure};
use crate::op::Transform;
use crate::{Key, Plan, Rng};

/// The steepest shear, in degrees.
const STEEPEST: f64 = 89.0;

pub(super) fn centre_of(size: Size) -> Point {
    [size.width as f64 / 2.0, size.height as f64 / 2.0]
}

fn check_centre(center: Option<Point>) -> Result {
    center.into_iter().flatten().try_for_each(|at| check_range("center", [at; 2], ANY))
}

op! {
    /// Shears, rotates, zooms and shifts the image about its centre, and keeps its size.
    ///
    /// `degrees` is the range of the clockwise rotation; one number `d` means `(-d, d)`.
    RandomAffine(degrees: Span) {
        /// The largest shifts, as shares of the width and of the height. None by default.
        xy translate: Option<[f64; 2]> = None,
        /// The range of the zoom. None by default.
        pair scale: Option<[f64; 2]> = None,
        /// The range of the shear in degrees, along x or along both axes. None by default.
        some shear: Option<Shear> = None,
        /// Bilinear by default.
        value interpolation: Interpolation = Interpolation::Bilinear,
        /// The colour beyond the edge, from 0 (the default) to 255.
        into fill: Channels = 0.into(),
        /// The fixed point in pixels, in place of the centre.
        xy center: Option<[f64; 2]> = None,
        /// What lies beyond the edge. Constant by default.
        value padding_mode: PaddingMode = PaddingMode::Constant,
        /// How every parameter is drawn from its range. Uniform by default.
        value distribution: Distribution = Distribution::Uniform,
        /// Whether both axes zoom alike, as they do by default.
        value keep_ratio: bool = true,
    }
}

impl RandomAffine {
    fn draw(&self, [low, high]: [f64; 2], rng: &mut Rng) -> f64 {
        match self.distribution {
            Distribution::Uniform => rng.uniform(low, high),
            Distribution::Normal => rng.normal((low + high) / 2.0, (high - low) / 2.0),
        }
    }
}

impl Transform for RandomAffine {
    fn check(&self, shape: &mut Shape) -> Result {
        check_range("degrees", self.degrees.signed(), ANY)?;
        for share in self.translate.into_iter().flatten() {
            check_range("translate", [share; 2], [0.0, 1.0])?;
        }
        self.scale.map_or(Ok(()), |scale| check_range("scale", scale, POSITIVE))?;
        for range in self.shear.into_iter().flat_map(Shear::ranges) {
            check_range("shear", range, [-STEEPEST, STEEPEST])?;
        }
        check_centre(self.center)?;
        self.interpolation.check_warps()?;
        self.fill.check_colour("fill", shape)
    }

    fn plan(&self, key: Key, plan: &mut Plan) -> Result {
        let (size, rng) = (plan.size(), &mut key.rng());
        let angle = plan.note("angle", self.draw(self.degrees.signed(), rng));
        let [x, y] = self.translate.unwrap_or_default();
        let shift =
            [("translate_x", x * size.width as f64), ("translate_y", y * size.height as f64)].map(
                |(name, most)| plan.note(name, self.draw([-most, most], rng).round_ties_even()),
            );
        // The tail of a normal distribution must not mirror the image or shrink it to nothing.
        let range = self.scale.unwrap_or([1.0; 2]);
        let [x, y] = [(); 2].map(|()| self.draw(range, rng).max(range[0] / 10.0));
        let zoom =
            [plan.note("scale_x", x), plan.note("scale_y", if self.keep_ratio { x } else { y })];
        let [x, y] = self.shear.map(Shear::ranges).unwrap_or_default();
        let slopes = [("shear_x", x), ("shear_y", y)].map(|(name, range)| {
            libm::tan(
                plan.note(name, self.draw(range, rng).clamp(-STEEPEST, STEEPEST)).to_radians(),
            )
        });
        let linear = Affine::shear(slopes).then(Affine::turn(angle)).then(Affine::zoom(zoom));
        let map = linear.about(self.center.unwrap_or(centre_of(size))).then(Affine::shift(shift));
        let border = plan.border(self.padding_mode, &self.fill);
        plan.warp(map, size, self.interpolation, border)
    }
}

op! {
    /// Rotates the image.
    ///
    /// `degrees` is the range of the anticlockwise rotation; one number `d` means `(-d, d)`.
    RandomRotation(degrees: Span) {
        /// Bilinear by default.
        value interpolation: Interpolation = Interpolation::Bilinear,
        /// Grows the image to hold all of the rotated one, so that a later op has to fix the size.
        /// Off by default.
        value expand: bool = false,
        /// The fixed point in pixels, in place of the centre.
        xy center: Option<[f64; 2]> = None,
        /// The colour beyond the edge, from 0 (the default) to 255.
        into fill: Channels = 0.into(),
        /// What lies beyond the edge. Constant by default.
        value padding_mode: PaddingMode = PaddingMode::Constant,
    }
}

/// The size that Pillow expands a rotated image to.
fn expanded(size: Size, angle: f64) -> Size {
    if angle.abs() % 180.0 == 90.0 {
        return Size::new(size.width, size.height);
    }
    let whole = [0.0, 0.0, size.width as f64, size.height as f64];
    let [x0, y0, x1, y1] = Affine::turn(angle).about(centre_of(size)).bounds(whole);
    Size::new((y1.ceil() - y0.floor()) as usize, (x1.ceil() - x0.floor()) as usize)
}

impl Transform for RandomRotation {
    fn check(&self, shape: &mut Shape) -> Result {
        let [low, high] = self.degrees.signed();
        check_range("degrees", [low, high], ANY)?;
        check_centre(self.center)?;
        self.interpolation.check_warps()?;
        if self.expand {
            ensure!(self.center.is_none(), "expand rotates about the centre; leave center out");
            shape.size = shape.size.filter(|_| low == high).map(|size| expanded(size, low));
        }
        self.fill.check_colour("fill", shape)
    }

    fn plan(&self, key: Key, plan: &mut Plan) -> Result {
        let (size, [low, high]) = (plan.size(), self.degrees.signed());
        let angle = plan.note("angle", key.rng().uniform(low, high));
        let canvas = if self.expand { expanded(size, angle) } else { size };
        let [from, to] = [size, canvas].map(|size| self.center.unwrap_or(centre_of(size)));
        let map =
            Affine::shift(from.map(|at| -at)).then(Affine::turn(-angle)).then(Affine::shift(to));
        let border = plan.border(self.padding_mode, &self.fill);
        plan.warp(map, canvas, self.interpolation, border)
    }
}
