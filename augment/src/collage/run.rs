//! Running a collage, one record at a time.

use std::ops::Range;

use infeed_tensor::{DType, Pixels, Rect, Size};

use super::{Collage, Node};
use crate::Scratch;
use crate::error::Result;
use crate::form::Form;
use crate::kernels::mix;
use crate::scratch::Room;

/// A worker's memory for the canvases of a collage, which last from its first record to its last.
#[derive(Debug)]
pub struct Canvases(Scratch);

impl Canvases {
    /// The memory held, which is the most that any one collage has needed.
    pub fn held_bytes(&self) -> usize {
        self.0.held_bytes()
    }
}

impl Default for Canvases {
    fn default() -> Self {
        Self(Scratch::portable())
    }
}

impl Collage {
    fn form(&self, size: Size, channels: usize) -> Form {
        Form { size, channels, dtype: self.dtype.unwrap_or(DType::UInt8) }
    }

    /// The part of a node's canvas that it reads.
    fn canvas_of(&self, node: &Node) -> Form {
        self.form(node.running().region().size(), node.plan.source_channels)
    }

    fn result_of(&self, child: &Node) -> Form {
        self.form(child.narrowed.size(), child.narrowed.channels())
    }

    /// Where the canvas of the node at `index` lies among all.
    fn canvas_range(&self, index: usize) -> Range<usize> {
        let before = self.nodes[..index].iter().filter(|node| node.record.is_none());
        let start = before.map(|node| self.canvas_of(node).bytes().next_multiple_of(64)).sum();
        start..start + self.canvas_of(&self.nodes[index]).bytes()
    }

    /// The bytes of all canvases, and of the largest result that goes onto one.
    fn lens(&self) -> [usize; 2] {
        let results = self.nodes[..self.len - 1].iter().map(|node| self.result_of(node).bytes());
        [self.canvas_range(self.len - 1).end, results.max().unwrap_or(0)]
    }

    fn room(&self) -> Room {
        self.lens().into_iter().fold(Room::NONE, Room::with::<u8>)
    }

    /// The bytes that a fresh [`Scratch`] and [`Canvases`] need for a record whose pixels have the
    /// type `source`.
    pub fn memory_needed(&self, record: usize, source: DType) -> usize {
        let needs = self.path(record).map(|node| {
            node.running().memory_needed(node.record.map_or(self.canvas_of(node).dtype, |_| source))
        });
        let canvases = if self.len > 1 { self.room().bytes() } else { 0 };
        needs.max().unwrap_or(0).saturating_add(canvases)
    }

    /// Takes the pixels of a record's [`region`](Self::region). Once it has had each record in
    /// turn, `out` is complete, as after [`Plan::run`](crate::Plan::run).
    pub fn run(
        &self,
        (record, region): (usize, Pixels),
        scratch: &mut Scratch,
        canvases: &mut Canvases,
        out: &mut [u8],
        on_pass: &mut dyn FnMut(&'static str),
    ) -> Result {
        let mut index = self.leaf(record);
        if self.len == 1 {
            return self.nodes[index].plan.run(region, scratch, out, on_pass);
        }
        let mut arena = canvases.0.arena(self.room())?;
        let [canvases, result] = self.lens().map(|len| arena.take::<u8>(len));
        loop {
            let node = &self.nodes[index];
            let source = match node.record {
                Some(_) => region,
                None => self.canvas_of(node).view(&canvases[self.canvas_range(index)]),
            };
            let Some(parent) = node.parent else {
                return node.plan.run(source, scratch, out, on_pass);
            };
            let result = &mut result[..self.result_of(node).bytes()];
            node.narrowed.run(source, scratch, result, on_pass)?;

            let (canvas, owner) = (&mut canvases[self.canvas_range(parent)], &self.nodes[parent]);
            let form = self.canvas_of(owner);
            if let Some(fill) = owner.fill.filter(|_| node.is_first_child) {
                fill.paint(&owner.plan).cover(form.dtype, canvas);
            }
            match (node.place.beneath, node.shown) {
                (Some(weight), _) => mix::blend(scratch.isa, canvas, result, form.dtype, weight),
                (None, Some(rect)) => paste(result, rect, canvas, form),
                (None, None) => {}
            }
            on_pass("paste");
            // A parent comes straight after its last child.
            if parent != index + 1 {
                return Ok(());
            }
            index = parent;
        }
    }
}

fn paste(image: &[u8], rect: Rect, canvas: &mut [u8], form: Form) {
    let pixel = form.channels * form.dtype.size();
    let rows = canvas.chunks_exact_mut(form.size.width * pixel).skip(rect.top);
    for (row, from) in rows.zip(image.chunks_exact(rect.width * pixel)) {
        row[rect.left * pixel..][..from.len()].copy_from_slice(from);
    }
}
