//! Taking masks, boxes, points and other images through a collage's geometry.

use infeed_tensor::{DType, Rect, Size};

use super::arrange::canvas_dtype;
use super::{Collage, Node};
use crate::affine::Affine;
use crate::error::Result;
use crate::facts::Facts;
use crate::follow::{MaskFormat, PlacedBox};
use crate::geometry::{Border, Fill, Geometry, corners};
use crate::ops::{Interpolation, PaddingMode};
use crate::plan::Output;
use crate::{Chain, Key, Layout};

impl Node {
    /// The move of its result onto its parent's canvas. Only positions are taken through it.
    pub(super) fn placing(&self, canvas: Size) -> Geometry {
        let mut placing = Geometry::identity(self.plan.size());
        let [top, left] = self.place.corner.map(|at| at as f64);
        let border = Border { mode: PaddingMode::Constant, fill: Fill::Label(0) };
        placing.warp(Affine::shift([left, top]), canvas, Interpolation::Nearest, border);
        placing
    }
}

impl Collage {
    fn placing_of(&self, node: &Node) -> Option<Geometry> {
        node.parent.map(|parent| node.placing(self.nodes[parent].plan.source_size))
    }

    /// All that moves a record's image, in order.
    fn geometries(&self, record: usize) -> impl Iterator<Item = Geometry> {
        self.path(record).flat_map(|node| node.plan.geometries().chain(self.placing_of(node)))
    }

    fn affine(&self, record: usize) -> Affine {
        self.geometries(record).fold(Affine::shift([0.0; 2]), |map, next| map.then(next.affine()))
    }

    /// [`Plan::follow_with_box`](crate::Plan::follow_with_box) for a box on a record's image.
    pub fn follow_with_box(&self, record: usize, corners: [f64; 4]) -> Option<PlacedBox> {
        self.path(record).try_fold(PlacedBox::new(corners), |placed, node| {
            let placed = node.plan.carry(placed)?;
            self.placing_of(node).into_iter().try_fold(placed, PlacedBox::through)
        })
    }

    /// Where x and y of a record's image are in the result, unless they were cut off.
    pub fn follow_with_point(&self, record: usize, point: [f64; 2]) -> Option<[f64; 2]> {
        self.geometries(record).try_fold(point, |point, next| next.follow_with_point(point))
    }

    /// Whether a record's image comes out with left and right swapped.
    pub fn mirrors(&self, record: usize) -> bool {
        self.affine(record).mirrors()
    }

    /// `x0, y0, x1, y1` around all of a record's image, had nothing been cut off, in the result's
    /// pixels.
    pub fn extent(&self, record: usize) -> [f64; 4] {
        self.affine(record).bounds(corners(Rect::whole(self.source_size(record))))
    }

    /// Makes `mask` the collage that takes masks through this one's geometry, by nearest neighbours:
    /// one for each record, or `only` one record's.
    pub fn follow_with_mask(
        &self,
        only: Option<usize>,
        channels: usize,
        format: MaskFormat,
        mask: &mut Self,
    ) {
        // Labels are read as integers, whatever they come out as.
        let dtype = if format.dtype.is_float() { DType::Int32 } else { format.dtype };
        (mask.len, mask.dtype) = (0, Some(dtype));
        let mut add = |node: &Node| {
            let next = mask.len + 1;
            let copy = mask.push_like(node, 1);
            let format =
                if node.parent.is_some() { MaskFormat { dtype, ..format } } else { format };
            node.plan.follow_with_mask(channels, format, &mut copy.plan);
            (copy.fill, copy.place.beneath) = (Some(Fill::Label(format.ignore)), None);
            if only.is_some() {
                (copy.parent, copy.is_first_child) = (node.parent.map(|_| next), true);
            }
        };
        match only {
            Some(record) => self.path(record).for_each(&mut add),
            None => self.nodes().iter().for_each(&mut add),
        }
        mask.narrow();
    }

    /// Adds a node in the place of another collage's, for images `scale` times as large.
    fn push_like(&mut self, other: &Node, scale: usize) -> &mut Node {
        let node = self.push(other.record);
        (node.parent, node.is_first_child) = (other.parent, other.is_first_child);
        node.place = other.place;
        node.place.corner = other.place.corner.map(|at| at * scale as isize);
        node
    }
}

impl Chain {
    /// Makes `collage` take images that are `scale` times as large as the `leader`'s through its
    /// geometry, and then through this chain, which must join no images.
    pub fn arrange_after(
        &self,
        (leader, scale): (&Collage, usize),
        records: &[Facts],
        view: usize,
        key: Key,
        collage: &mut Collage,
    ) -> Result {
        let dtype = canvas_dtype(records);
        (collage.len, collage.dtype) = (0, Some(dtype));
        for node in leader.nodes() {
            let copy = collage.push_like(node, scale);
            let on_canvas = node.parent.map(|_| Output::Pixels(dtype, Layout::ChannelsLast));
            let output = on_canvas.unwrap_or(self.output());
            copy.plan.facts.clone_from(&records[0]);
            node.plan.follow_with_image((scale, self.input_channels()), output, &mut copy.plan)?;
            if let Some(Fill::Colour(colour)) = node.fill {
                copy.fill = Some(Fill::Colour(copy.plan.borrow_colour(&node.plan, colour)));
            }
            if node.parent.is_none() {
                copy.plan.view = view;
                copy.plan.add_all(&self.ops, key)?;
            }
        }
        collage.narrow();
        Ok(())
    }
}
