//! Ops that blur, add noise or erase.

use infeed_tensor::{Rect, Size};

use super::checks::{ANY, POSITIVE, check_probability, check_range};
use super::resize::draw_sides;
use super::{Erasure, Extent, Span, op};
use crate::chain::Shape;
use crate::error::{Result, ensure};
use crate::kernels::blur::Gaussian;
use crate::kernels::noise::Noise;
use crate::op::Transform;
use crate::pass::{Edit, Pass};
use crate::{Key, Plan, Rng};

op! {
    /// Blurs with a Gaussian of random width. The edges are reflected.
    ///
    /// `kernel_size` is odd: one number, or `(width, height)` as in torchvision.
    GaussianBlur(kernel_size: Extent) {
        /// The standard deviation in pixels, or its range: 0.1 to 2 by default.
        into sigma: Span = (0.1, 2.0).into(),
    }
}

impl Transform for GaussianBlur {
    fn check(&self, _: &mut Shape) -> Result {
        let kernel = self.kernel_size.checked("kernel_size")?;
        ensure!(kernel.area() % 2 == 1, "kernel_size is {kernel}, but both sides must be odd");
        check_range("sigma", self.sigma.exactly(), POSITIVE)
    }

    fn plan(&self, key: Key, plan: &mut Plan) -> Result {
        let [low, high] = self.sigma.exactly();
        let sigma = plan.note("sigma", key.rng().uniform(low, high));
        // Beyond five deviations lies less than a millionth of the weight.
        let radius = |side: usize| (side / 2).min((5.0 * sigma).ceil() as usize);
        let Size { height: across, width: down } = self.kernel_size.size();
        plan.push(Pass::Blur(Gaussian { sigma, radius: Size::new(radius(down), radius(across)) }));
        Ok(())
    }
}

op! {
    /// Adds independent normal noise to every value, on the scale from 0 to 1.
    GaussianNoise() {
        /// 0 by default.
        value mean: f64 = 0.0,
        /// The standard deviation, 0.1 by default.
        value sigma: f64 = 0.1,
        /// Whether results are clipped to the range from 0 to 1, as they are by default.
        value clip: bool = true,
    }
}

impl Transform for GaussianNoise {
    fn check(&self, shape: &mut Shape) -> Result {
        check_range("mean", [self.mean; 2], ANY)?;
        ensure!(
            !(self.clip && shape.normalized),
            "it would clip normalised values; turn clip off, or put it before the normalisation"
        );
        check_range("sigma", [self.sigma; 2], [0.0, ANY[1]])
    }

    fn plan(&self, key: Key, plan: &mut Plan) -> Result {
        let noise =
            Noise { mean: self.mean as f32, sigma: self.sigma as f32, clip: self.clip, key };
        plan.push(Pass::Edit(Edit::Noise(noise)));
        Ok(())
    }
}

/// A rectangle that is centred on a random pixel and cut by the edges. `len_for` gives each of its
/// sides from the image's.
pub(super) fn rect_around_a_pixel(
    image: Size,
    len_for: impl Fn(usize) -> usize,
    rng: &mut Rng,
) -> Rect {
    let [(top, height), (left, width)] = [image.height, image.width].map(|side| {
        let (centre, len) = (rng.up_to(side - 1), len_for(side));
        let start = centre.saturating_sub(len / 2);
        (start, (centre + len.div_ceil(2)).min(side) - start)
    });
    Rect { top, left, height, width }
}

impl Plan {
    pub(super) fn erase(&mut self, rect: Rect, value: &Erasure, rng: &mut Rng) {
        self.note_rect(rect);
        let edit = match value.colour() {
            _ if rect.size().area() == 0 => return,
            Some(colour) => Edit::Erase { rect, colour: self.colour(colour) },
            None => {
                Edit::Scramble { rect, normal: self.is_normalized(), key: Key::new(rng.bits()) }
            }
        };
        self.push(Pass::Edit(edit));
    }
}

op! {
    /// Sometimes overwrites one rectangle of random area and aspect ratio.
    RandomErasing() {
        /// The probability, 0.5 by default.
        value p: f64 = 0.5,
        /// The range of its share of the area, 0.02 to 0.33 by default.
        pair scale: [f64; 2] = [0.02, 0.33],
        /// The range of its height over its width, 0.3 to 3.3 by default.
        pair ratio: [f64; 2] = [0.3, 3.3],
        /// What it is filled with, 0 by default.
        into value: Erasure = 0.into(),
    }
}

impl Transform for RandomErasing {
    fn check(&self, shape: &mut Shape) -> Result {
        check_probability(self.p)?;
        check_range("scale", self.scale, [0.0, 1.0])?;
        check_range("ratio", self.ratio, POSITIVE)?;
        self.value.check(shape)
    }

    fn plan(&self, key: Key, plan: &mut Plan) -> Result {
        let (image, rng) = (plan.size(), &mut key.rng());
        if !plan.happens(rng, self.p) {
            return Ok(());
        }
        let fitting = (0..10)
            .map(|_| draw_sides(image, self.scale, self.ratio, rng))
            .find(|&[height, width]| height < image.height && width < image.width);
        if let Some([height, width]) = fitting {
            let (top, left) = (rng.up_to(image.height - height), rng.up_to(image.width - width));
            plan.erase(Rect { top, left, height, width }, &self.value, rng);
        }
        Ok(())
    }
}

op! {
    /// Sometimes overwrites several small rectangles. Each is centred on a random pixel, so the
    /// image's edges may cut it.
    CoarseDropout() {
        /// The probability, 0.5 by default.
        value p: f64 = 0.5,
        /// The number of rectangles, 8 by default.
        value holes: usize = 8,
        /// Their sides as a share of the image's, or its range: 0.1 by default.
        into size: Span = 0.1.into(),
        /// What they are filled with, 0 by default.
        into value: Erasure = 0.into(),
    }
}

impl Transform for CoarseDropout {
    fn check(&self, shape: &mut Shape) -> Result {
        check_probability(self.p)?;
        check_range("holes", [self.holes as f64; 2], [0.0, 10_000.0])?;
        check_range("size", self.size.exactly(), [0.0, 1.0])?;
        self.value.check(shape)
    }

    fn plan(&self, key: Key, plan: &mut Plan) -> Result {
        let (image, rng, [low, high]) = (plan.size(), &mut key.rng(), self.size.exactly());
        let holes = if plan.happens(rng, self.p) { self.holes } else { 0 };
        for _ in 0..holes {
            let share = rng.uniform(low, high);
            let hole =
                rect_around_a_pixel(image, |side| (share * side as f64).round() as usize, rng);
            plan.erase(hole, &self.value, rng);
        }
        Ok(())
    }
}
