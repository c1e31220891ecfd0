//! Masks, boxes, points and other images, which follow an image's geometry and nothing else that happens to it.

use infeed_tensor::{DType, Rect, Size};

use crate::affine::{Affine, Point};
use crate::error::{Result, ensure};
use crate::geometry::{Border, Fill, Geometry, Sampling, corners};
use crate::kernels::resize::Filter;
use crate::kernels::{labels, warp};
use crate::ops::{Interpolation, PaddingMode};
use crate::pass::Pass;
use crate::plan::{Output, PerChannel, Plan};

/// How a mask's labels come out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MaskFormat {
    pub(crate) dtype: DType,
    pub(crate) ignore: i64,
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

    /// Its whole self, before any geometry.
    pub(crate) fn new(corners: [f64; 4]) -> Self {
        Self { corners, visible: 1.0 }
    }

    pub(crate) fn through(self, geometry: Geometry) -> Option<Self> {
        let on_canvas = self.within(geometry.window)?.moved(geometry.window_to_canvas());
        let turn = geometry.orientation.affine(geometry.view.size());
        Some(on_canvas.within(geometry.view)?.moved(turn))
    }

    pub(crate) fn is_centred_in(self, rect: Rect) -> bool {
        let bounds = corners(rect);
        (0..2).all(|axis| {
            let centre = self.corners[axis].midpoint(self.corners[axis + 2]);
            bounds[axis] < centre && centre < bounds[axis + 2]
        })
    }

    /// The intersection with `rect` over their union.
    pub(crate) fn overlap(self, rect: Rect) -> f64 {
        let shared = self.within(rect).map_or(0.0, Self::area);
        shared / (self.area() + rect.size().area() as f64 - shared)
    }
}

/// A crop that drops the boxes whose centre it cuts off.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Gate {
    /// The passes that were complete, and the one into which the crop may since have been folded.
    passes: usize,
    last: Option<Geometry>,
    crop: Rect,
}

impl Pass {
    fn geometry(&self) -> Option<Geometry> {
        if let Self::Geometry(geometry) = self { Some(*geometry) } else { None }
    }
}

impl Geometry {
    /// Where a point of the input shows, if it does. One on an edge counts as inside.
    pub(crate) fn follow_with_point(self, point: Point) -> Option<Point> {
        let is_inside = |point: Point, rect: Rect| {
            let bounds = corners(rect);
            (0..2)
                .all(|axis| (bounds[axis] - 1e-6..=bounds[axis + 2] + 1e-6).contains(&point[axis]))
        };
        let moved = self.affine().apply(point);
        (is_inside(point, self.window) && is_inside(moved, Rect::whole(self.size())))
            .then_some(moved)
    }
}

impl Plan {
    fn named_geometries(&self) -> impl Iterator<Item = (&'static str, Geometry)> {
        self.passes.iter().filter_map(|(name, pass)| Some((*name, pass.geometry()?)))
    }

    pub(crate) fn geometries(&self) -> impl Iterator<Item = Geometry> {
        self.named_geometries().map(|(_, geometry)| geometry)
    }

    /// Makes `mask` the plan that takes a mask of the image's size through this plan's geometry, by
    /// nearest neighbours. It runs like any other, on integers at full size, and writes channels last.
    pub fn follow_with_mask(&self, channels: usize, format: MaskFormat, mask: &mut Plan) {
        mask.start(self.source_size, channels, Output::Labels(format.dtype));
        mask.passes.clear();
        for (name, mut geometry) in self.named_geometries() {
            match &mut geometry.sampling {
                Sampling::Resize { filter, .. } => *filter = Filter::Nearest,
                Sampling::Warp { interpolation, .. } => *interpolation = Interpolation::Nearest,
                Sampling::Copy | Sampling::Pad { .. } => {}
            }
            if let Some(border) = geometry.border_mut() {
                border.fill = Fill::Label(format.ignore);
            }
            mask.append(name, geometry);
        }
    }

    /// Starts `image` as the plan that takes an image `scale` times as large through this plan's
    /// geometry. Its own ops can be added after that.
    pub(crate) fn follow_with_image(
        &self,
        (scale, channels): (usize, usize),
        output: Output,
        image: &mut Plan,
    ) -> Result {
        let Size { height, width } = self.source_size;
        image.start(Size::new(height * scale, width * scale), channels, output);
        image.passes.clear();
        for (name, geometry) in self.named_geometries() {
            let mut geometry = geometry.enlarged(scale);
            let (size, warps) =
                (geometry.window.size(), matches!(geometry.sampling, Sampling::Warp { .. }));
            ensure!(!warps || warp::can_read(size), "an image of {size} is too large to warp");
            if let Some(Border { mode, fill: Fill::Colour(colour) }) = geometry.border_mut() {
                ensure!(
                    *mode != PaddingMode::Constant || self.is_level(*colour),
                    "the image that it follows is filled by {name} after it is normalised, and that \
                     value is no colour; normalise both images last"
                );
                // A reflection leaves out one pixel at the edge, however large the pixels are.
                ensure!(
                    *mode != PaddingMode::Reflect || scale == 1,
                    "the image that it follows is reflected by {name}, which would shift a larger \
                     image against it; use \"symmetric\" there"
                );
                *colour = image.borrow_colour(self, *colour);
            }
            image.append(name, geometry);
        }
        Ok(())
    }

    /// Another plan's colour, repeated or cut to this one's channels.
    pub(crate) fn borrow_colour(&mut self, other: &Self, colour: PerChannel) -> PerChannel {
        let values = other.numbers(colour);
        let factor = other.levels_in_unit() / self.levels_in_unit();
        self.per_channel(|channel| f64::from(values[channel % values.len()]) * factor)
    }

    /// Takes `x0, y0, x1, y1` in pixels of the full-size image through the plan's geometry. A
    /// warped box is the upright one around its corners. `None` if it is dropped.
    pub fn follow_with_box(&self, corners: [f64; 4]) -> Option<PlacedBox> {
        self.carry(PlacedBox::new(corners))
    }

    pub(crate) fn carry(&self, placed: PlacedBox) -> Option<PlacedBox> {
        let passes = |gate: &Gate| {
            let before = self.passes[..gate.passes].iter().filter_map(|(_, pass)| pass.geometry());
            let at_gate = before.chain(gate.last).try_fold(placed, PlacedBox::through);
            at_gate.is_some_and(|placed| placed.is_centred_in(gate.crop))
        };
        let moved = self.geometries().try_fold(placed, PlacedBox::through);
        moved.filter(|_| self.gates.iter().all(passes))
    }

    /// The record's boxes after the ops so far.
    pub(crate) fn boxes_so_far(&self) -> impl Iterator<Item = PlacedBox> {
        self.facts.boxes.iter().filter_map(|&corners| self.follow_with_box(corners))
    }

    /// Drops the boxes whose centre lies outside `crop` of the image so far.
    pub(crate) fn keep_boxes_centred_in(&mut self, crop: Rect) {
        let last = self.passes.last().and_then(|(_, pass)| pass.geometry());
        self.gates.push(Gate { passes: self.passes.len() - 1, last, crop });
    }
}
