//! Crops, which copy pixels exactly.

use infeed_tensor::{Rect, Size};

use super::{Channels, Extent, Padding, PaddingMode, op};
use crate::chain::Shape;
use crate::error::{Result, ensure};
use crate::op::Transform;
use crate::{Key, Plan};

pub(super) fn check_fits(crop: Size, image: Size, way_out: &str) -> Result {
    ensure!(
        Rect::whole(crop).fits(image),
        "the crop is {crop} but the image is only {image}; {way_out}"
    );
    Ok(())
}

/// Draws a place for `crop` in the image, and crops there.
pub(super) fn crop_anywhere(crop: Size, rng: &mut crate::Rng, plan: &mut Plan) {
    let image = plan.size();
    let top = rng.up_to(image.height - crop.height);
    let left = rng.up_to(image.width - crop.width);
    crop_noted(Rect { top, left, ..Rect::whole(crop) }, plan);
}

/// Halves round to even, as Python's do.
pub(super) fn half(spare: usize) -> usize {
    (spare as f64 / 2.0).round_ties_even() as usize
}

pub(super) fn crop_noted(rect: Rect, plan: &mut Plan) {
    plan.note_rect(rect);
    plan.crop(rect);
}

op! {
    /// Keeps the middle of the image.
    ///
    /// An image that turns out to be smaller is padded with zeros. If its size is known when the
    /// pipeline is built, the op is refused instead.
    CenterCrop(size: Extent) {}
}

impl Transform for CenterCrop {
    fn check(&self, shape: &mut Shape) -> Result {
        let crop = self.size.checked("size")?;
        let image = shape.size.replace(crop);
        check_fits(crop, image.unwrap_or(crop), "crop less, or use Resize or Pad first")
    }

    fn plan(&self, _: Key, plan: &mut Plan) -> Result {
        let (crop, image) = (self.size.size(), plan.size());
        let kept = Size::new(crop.height.min(image.height), crop.width.min(image.width));
        let (top, left) = (half(image.height - kept.height), half(image.width - kept.width));
        plan.crop(Rect { top, left, ..Rect::whole(kept) });
        plan.centre_on(crop, &0.into());
        Ok(())
    }

    fn is_random(&self) -> bool {
        false
    }
}

op! {
    /// Keeps a part of the image of a fixed size, at a random place.
    RandomCrop(size: Extent) {
        /// Pads the image first. None by default.
        into padding: Padding = 0.into(),
        /// Pads an image that is smaller than the crop, instead of failing. Off by default.
        value pad_if_needed: bool = false,
        /// The colour of constant padding, from 0 (the default) to 255.
        into fill: Channels = 0.into(),
        /// What the padding shows. Constant by default.
        value padding_mode: PaddingMode = PaddingMode::Constant,
    }
}

impl RandomCrop {
    /// All the padding around an image of `size`.
    fn padding_for(&self, size: Size) -> Result<Padding> {
        let (crop, padded) = (self.size.size(), self.padding.around(size));
        if !self.pad_if_needed {
            check_fits(crop, padded, "crop less, resize first or set pad_if_needed")?;
        }
        // The shortfall goes on both sides, so that the image can land anywhere in the crop.
        let x = crop.width.saturating_sub(padded.width);
        let y = crop.height.saturating_sub(padded.height);
        let [left, top, right, bottom] = self.padding.sides();
        Ok((left + x, top + y, right + x, bottom + y).into())
    }
}

impl Transform for RandomCrop {
    fn check(&self, shape: &mut Shape) -> Result {
        self.padding.check()?;
        self.fill.check_colour("fill", shape)?;
        let image = shape.size.replace(self.size.checked("size")?);
        image.map_or(Ok(()), |image| self.padding_for(image).map(drop))
    }

    fn plan(&self, key: Key, plan: &mut Plan) -> Result {
        plan.surround(self.padding_for(plan.size())?, self.padding_mode, &self.fill);
        crop_anywhere(self.size.size(), &mut key.rng(), plan);
        Ok(())
    }
}
