//! Padding.

use infeed_tensor::Size;

use super::{Channels, Padding, PaddingMode, op};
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
