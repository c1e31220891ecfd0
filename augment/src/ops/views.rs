//! Ops that treat each of a field's views in a fixed way of its own.

use infeed_tensor::Rect;

use super::crop::{check_fits, half};
use super::{Extent, Transforms, op};
use crate::chain::Shape;
use crate::error::Result;
use crate::facts::Needs;
use crate::op::Transform;
use crate::{Key, Op, Plan};

const CROP_LESS: &str = "crop less, or use Resize or Pad first";

op! {
    /// Gives the first view the first op of a list, the second the second, and so on. The field's
    /// `views` must be a multiple of the list's length.
    PerView(transforms: Transforms) {}
}

impl Transform for PerView {
    fn check(&self, shape: &mut Shape) -> Result {
        shape.through_one_of(self.parts())
    }

    fn plan(&self, key: Key, plan: &mut Plan) -> Result {
        let index = plan.view % self.parts().len();
        plan.add(index, &self.parts()[index], key)
    }

    fn is_random(&self) -> bool {
        self.parts().iter().any(|op| op.transform().is_random())
    }

    fn parts(&self) -> &[Op] {
        self.transforms.ops()
    }

    fn declare(&self, needs: &mut Needs) {
        needs.views.push(("PerView", self.parts().len()));
    }
}

op! {
    /// Gives five views the top left, top right, bottom left and bottom right corner, and the
    /// middle. The field's `views` must be a multiple of 5.
    FiveCrop(size: Extent) {}
}

impl Transform for FiveCrop {
    fn check(&self, shape: &mut Shape) -> Result {
        let crop = self.size.checked("size")?;
        check_fits(crop, shape.size.replace(crop).unwrap_or(crop), CROP_LESS)
    }

    fn plan(&self, _: Key, plan: &mut Plan) -> Result {
        let (crop, image) = (self.size.size(), plan.size());
        check_fits(crop, image, CROP_LESS)?;
        let (down, across) = (image.height - crop.height, image.width - crop.width);
        let places = [(0, 0), (0, across), (down, 0), (down, across), (half(down), half(across))];
        let (top, left) = places[plan.view % places.len()];
        plan.crop(Rect { top, left, ..Rect::whole(crop) });
        Ok(())
    }

    fn is_random(&self) -> bool {
        false
    }

    fn declare(&self, needs: &mut Needs) {
        needs.views.push(("FiveCrop", 5));
    }
}
