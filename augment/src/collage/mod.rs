//! The plans for one sample, which ops such as a mosaic make from several records.
//!
//! They form a tree. A leaf takes a record's image through the ops before the first [`Join`]. Any
//! other node takes a canvas, on which its children's results lie, through the ops up to the next.
//! Most chains have no join, and their collage is a single plan.

mod arrange;
mod follow;
mod run;

use infeed_tensor::{DType, Rect, Size};

pub use run::Canvases;

use crate::geometry::Fill;
use crate::ops::Channels;
use crate::{Drawn, Key, Plan};

/// The most images that one op joins.
const MOST_INPUTS: usize = 4;

/// An op that makes one image of several.
pub(crate) trait Join {
    /// The number of images, and the probability that there is more than one.
    fn inputs(&self) -> (usize, f64);

    /// The canvas's size, given the first image's, and its colour unless the images cover it.
    fn canvas(&self, first: Size) -> (Size, Option<&Channels>);

    /// Draws where images of these sizes go. `plan` is the canvas's.
    fn place(&self, sizes: &[Size], places: &mut [Place], key: Key, plan: &mut Plan);
}

/// Where an image lies on a canvas.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Place {
    /// The row and column of its corner, which may be outside.
    pub corner: [isize; 2],
    /// The weight that the canvas keeps, if the image covers all of it and is blended in.
    pub beneath: Option<f32>,
}

#[derive(Clone, Debug, Default)]
struct Node {
    plan: Plan,
    /// Which of the slot's records it reads, if it is a leaf.
    record: Option<usize>,
    /// The colour of its canvas.
    fill: Option<Fill>,
    /// The node on whose canvas its result lies, and where.
    parent: Option<usize>,
    place: Place,
    is_first_child: bool,
    /// Below the root, the plan for only as much of the result as the parent reads,
    narrowed: Plan,
    /// and where that lies in the parent's region. `None` if it reads nothing of it.
    shown: Option<Rect>,
}

impl Node {
    fn running(&self) -> &Plan {
        if self.parent.is_some() { &self.narrowed } else { &self.plan }
    }
}

/// What will happen to the images of one sample. Reuse it: it keeps its memory.
#[derive(Clone, Debug, Default)]
pub struct Collage {
    /// Children come before their parent. Those from `len` on are spare.
    nodes: Vec<Node>,
    len: usize,
    /// The type of the canvases, if there are any.
    dtype: Option<DType>,
}

impl Collage {
    /// The number of records that it reads.
    pub fn records(&self) -> usize {
        self.nodes().iter().filter(|node| node.record.is_some()).count()
    }

    /// The size of a record's image.
    pub fn source_size(&self, record: usize) -> Size {
        self.nodes[self.leaf(record)].plan.source_size
    }

    /// The only pixels of a record's image that are needed. It is never empty.
    pub fn region(&self, record: usize) -> Rect {
        self.nodes[self.leaf(record)].running().region()
    }

    /// [`Plan::reduce`] for a record's image.
    pub fn reduce(&mut self, record: usize, max_reduction: usize) -> usize {
        let leaf = self.leaf(record);
        let Node { plan, narrowed, parent, .. } = &mut self.nodes[leaf];
        if parent.is_some() { narrowed } else { plan }.reduce(max_reduction)
    }

    /// What each op drew: a join comes after the ops of all its images.
    pub fn parameters(&self) -> Vec<Drawn> {
        self.nodes().iter().flat_map(|node| node.plan.parameters()).collect()
    }

    fn nodes(&self) -> &[Node] {
        &self.nodes[..self.len]
    }

    fn leaf(&self, record: usize) -> usize {
        let found = self.nodes().iter().position(|node| node.record == Some(record));
        found.expect("the collage reads that record")
    }

    /// The nodes from a record's leaf to the root.
    fn path(&self, record: usize) -> impl Iterator<Item = &Node> {
        let leaf = &self.nodes[self.leaf(record)];
        std::iter::successors(Some(leaf), |node| node.parent.map(|parent| &self.nodes[parent]))
    }

    /// Adds a node with no parent, whose plan is still to be started.
    fn push(&mut self, record: Option<usize>) -> &mut Node {
        self.len += 1;
        if self.nodes.len() < self.len {
            self.nodes.push(Node::default());
        }
        let node = &mut self.nodes[self.len - 1];
        (node.record, node.parent, node.fill) = (record, None, None);
        node
    }

    /// Cuts each plan down to what its parent reads, so that little is decoded that no one sees.
    fn narrow(&mut self) {
        for index in (0..self.len).rev() {
            let Some(parent) = self.nodes[index].parent else { continue };
            let read = self.nodes[parent].running().region();
            let Node { plan, narrowed, place, shown, .. } = &mut self.nodes[index];
            let overlap = |corner: isize, len: usize, start: usize, end: usize| {
                let first = corner.max(start as isize);
                let count = (corner + len as isize).min(end as isize) - first;
                (count > 0)
                    .then(|| [first - corner, first - start as isize, count].map(|it| it as usize))
            };
            let rows = overlap(place.corner[0], plan.size().height, read.top, read.bottom());
            let columns = overlap(place.corner[1], plan.size().width, read.left, read.right());
            let rect = |side: usize| {
                let (y, x) = rows.zip(columns)?;
                Some(Rect { top: y[side], left: x[side], height: y[2], width: x[2] })
            };
            *shown = rect(1);
            narrowed.clone_from(plan);
            // An image that is out of sight still gives a pixel, so a bad one is bad anywhere.
            narrowed.crop(rect(0).unwrap_or(Rect::whole(Size::new(1, 1))));
        }
    }
}
