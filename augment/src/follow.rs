//! Masks and boxes, which follow an image's geometry and nothing else that happens to it.

use infeed_tensor::{DType, Rect, Size};

use crate::affine::Affine;
use crate::error::{Result, ensure};
use crate::geometry::{Fill, Geometry, Sampling};
use crate::kernels::labels;
use crate::kernels::resize::Filter;
use crate::ops::Interpolation;
use crate::pass::Pass;
use crate::plan::{Output, Plan};

/// How a mask's labels come out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MaskFormat {
    dtype: DType,
    ignore: i64,
}

impl MaskFormat {
    /// Labels keep their values in `dtype`. Where the image shows a fill colour, they are `ignore`.
    pub fn new(dtype: DType, ignore: i64) -> Result<Self> {
        let range = labels::range(dtype);
        ensure!(range.is_some(), "a mask cannot be {dtype}; use an integer type or float32");
        ensure!(
            range.is_some_and(|range| range.contains(&ignore)),
            "the ignore value {ignore} does not fit {dtype}; change it, or use a wider type"
        );
        Ok(Self { dtype, ignore })
    }
}

/// What is left of a box.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct PlacedBox {
    /// `x0, y0, x1, y1` in output pixels, inside the image.
    pub corners: [f64; 4],
    /// The share of its area that was not cut off.
    pub visible: f64,
}

impl PlacedBox {
    fn area(self) -> f64 {
        let [x0, y0, x1, y1] = self.corners;
        (x1 - x0).max(0.0) * (y1 - y0).max(0.0)
    }

    fn moved(self, map: Affine) -> Self {
        Self { corners: map.bounds(self.corners), ..self }
    }

    /// The part inside `rect`, measured from its corner.
    fn within(self, rect: Rect) -> Option<Self> {
        let (start, len) = ([rect.left, rect.top], [rect.width, rect.height]);
        let clip = |i: usize| (self.corners[i] - start[i % 2] as f64).clamp(0.0, len[i % 2] as f64);
        let clipped = Self { corners: std::array::from_fn(clip), ..self };
        // Rounding must not keep a box that only touches the edge.
        let share = clipped.area() / self.area();
        (share > 1e-9).then_some(Self { visible: self.visible * share.min(1.0), ..clipped })
    }
}

impl Plan {
    fn geometries(&self) -> impl Iterator<Item = (&'static str, Geometry)> {
        self.passes.iter().filter_map(|(name, pass)| match pass {
            Pass::Geometry(geometry) => Some((*name, *geometry)),
            _ => None,
        })
    }

    /// Makes `mask` the plan that takes a mask of `size` through this plan's geometry, by nearest
    /// neighbours. It runs like any other, on integers at full size, and writes channels last.
    pub fn follow_with_mask(
        &self,
        size: Size,
        channels: usize,
        format: MaskFormat,
        mask: &mut Plan,
    ) -> Result {
        ensure!(
            size == self.source_size,
            "the mask is {size} but its image is {}; store both at the same size",
            self.source_size
        );
        mask.start(size, channels, Output::Labels(format.dtype));
        mask.passes.clear();
        for (name, mut geometry) in self.geometries() {
            match &mut geometry.sampling {
                Sampling::Copy => {}
                Sampling::Resize { filter, .. } => *filter = Filter::Nearest,
                Sampling::Pad { border, .. } => border.fill = Fill::Label(format.ignore),
                Sampling::Warp { border, interpolation, .. } => {
                    border.fill = Fill::Label(format.ignore);
                    *interpolation = Interpolation::Nearest;
                }
            }
            mask.passes.push((name, Pass::Geometry(geometry)));
        }
        Ok(())
    }

    /// Takes `x0, y0, x1, y1` in pixels of the full-size image through the plan's geometry. A
    /// warped box is the upright one around its corners. `None` if none of its area is left.
    pub fn follow_with_box(&self, corners: [f64; 4]) -> Option<PlacedBox> {
        self.geometries().try_fold(PlacedBox { corners, visible: 1.0 }, |placed, (_, geometry)| {
            let on_canvas = placed.within(geometry.window)?.moved(geometry.window_to_canvas());
            let turn = geometry.orientation.affine(geometry.view.size());
            Some(on_canvas.within(geometry.view)?.moved(turn))
        })
    }
}
