//! Padding.

use infeed_tensor::Size;

use super::checks::{check_probability, check_range};
use super::{Channels, Extent, Padding, PaddingMode, op};
use crate::chain::Shape;
use crate::error::Result;
use crate::op::Transform;
use crate::{Key, Plan};

op! {
    /// Adds a margin around the image.
    Pad(padding: Padding) {
        /// The colour of constant padding, from 0 (the default) to 255.
        into fill: Channels = 0.into(),
        /// What the margin shows. Constant by default.
        value padding_mode: PaddingMode = PaddingMode::Constant,
    }
}

impl Transform for Pad {
    fn check(&self, shape: &mut Shape) -> Result {
        self.padding.check()?;
        shape.size = shape.size.map(|size| self.padding.around(size));
        self.fill.check_colour("fill", shape)
    }

    fn plan(&self, _: Key, plan: &mut Plan) -> Result {
        plan.surround(self.padding, self.padding_mode, &self.fill);
        Ok(())
    }

    fn is_random(&self) -> bool {
        false
    }
}

op! {
    /// Pads an image that is smaller than `size`, below and to the right.
    PadIfSmaller(size: Extent) {
        /// The colour of the padding, from 0 (the default) to 255.
        into fill: Channels = 0.into(),
    }
}

impl PadIfSmaller {
    fn padding_for(&self, image: Size) -> Padding {
        let Size { height, width } = self.size.size();
        (0, 0, width.saturating_sub(image.width), height.saturating_sub(image.height)).into()
    }
}

impl Transform for PadIfSmaller {
    fn check(&self, shape: &mut Shape) -> Result {
        self.size.checked("size")?;
        shape.size = shape.size.map(|size| self.padding_for(size).around(size));
        self.fill.check_colour("fill", shape)
    }

    fn plan(&self, _: Key, plan: &mut Plan) -> Result {
        plan.surround(self.padding_for(plan.size()), PaddingMode::Constant, &self.fill);
        Ok(())
    }

    fn is_random(&self) -> bool {
        false
    }
}

op! {
    /// Sometimes puts the image at a random place on a larger canvas, as SSD does.
    RandomZoomOut() {
        /// The colour of the canvas, from 0 (the default) to 255.
        into fill: Channels = 0.into(),
        /// The range of the canvas's sides over the image's, 1 to 4 by default.
        pair side_range: [f64; 2] = [1.0, 4.0],
        /// The probability, 0.5 by default.
        value p: f64 = 0.5,
    }
}

impl Transform for RandomZoomOut {
    fn check(&self, shape: &mut Shape) -> Result {
        check_probability(self.p)?;
        check_range("side_range", self.side_range, [1.0, 100.0])?;
        shape.size = None;
        self.fill.check_colour("fill", shape)
    }

    fn plan(&self, key: Key, plan: &mut Plan) -> Result {
        let (image, rng) = (plan.size(), &mut key.rng());
        if plan.happens(rng, self.p) {
            let factor = rng.uniform(self.side_range[0], self.side_range[1]);
            let [(left, right), (top, bottom)] = [image.width, image.height].map(|side| {
                let spare = (side as f64 * factor) as usize - side;
                let before = rng.below(spare as u64) as usize;
                (before, spare - before)
            });
            for (name, pixels) in
                [("left", left), ("top", top), ("right", right), ("bottom", bottom)]
            {
                plan.note(name, pixels as f64);
            }
            plan.surround((left, top, right, bottom).into(), PaddingMode::Constant, &self.fill);
        }
        Ok(())
    }
}

impl Plan {
    pub(super) fn surround(&mut self, padding: Padding, mode: PaddingMode, fill: &Channels) {
        let [left, top, ..] = padding.sides();
        let border = self.border(mode, fill);
        self.pad(padding.around(self.size()), top, left, border);
    }

    /// Pads evenly up to `canvas`. An odd pixel goes below or to the right.
    pub(super) fn centre_on(&mut self, canvas: Size, fill: &Channels) {
        let Size { height, width } = self.size();
        let border = self.border(PaddingMode::Constant, fill);
        self.pad(canvas, (canvas.height - height) / 2, (canvas.width - width) / 2, border);
    }
}
