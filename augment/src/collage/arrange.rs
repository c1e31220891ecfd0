//! Drawing a chain's collage.

use infeed_tensor::{DType, Size};

use super::{Collage, Join, MOST_INPUTS, Place};
use crate::error::{Result, ensure};
use crate::facts::Facts;
use crate::follow::PlacedBox;
use crate::geometry::Fill;
use crate::plan::Output;
use crate::{Chain, Key, Layout, Op};

/// The last op that joins images, with its position.
fn last_join(ops: &[Op]) -> Option<(usize, &dyn Join)> {
    ops.iter().enumerate().rev().find_map(|(index, op)| Some((index, op.transform().as_join()?)))
}

/// The key for the ops on each image that the join at `index` takes.
fn input_keys(index: usize, join: &dyn Join, key: Key) -> impl Iterator<Item = Key> + use<> {
    let ((most, p), key) = (join.inputs(), key.with(index as u64).named("inputs"));
    (0..if key.rng().chance(p) { most } else { 1 }).map(move |input| key.with(input as u64))
}

fn count_records(ops: &[Op], key: Key) -> usize {
    last_join(ops).map_or(1, |(index, join)| {
        input_keys(index, join, key).map(|key| count_records(&ops[..index], key)).sum()
    })
}

/// The type of the canvases for images of which some are finer than bytes, or none.
pub(super) fn canvas_dtype(records: &[Facts]) -> DType {
    if records.iter().any(|facts| facts.is_deep) { DType::Float32 } else { DType::UInt8 }
}

impl Chain {
    /// The number of records that a sample takes under this key.
    pub fn records(&self, key: Key) -> usize {
        if self.most_records() == 1 { 1 } else { count_records(&self.ops, key) }
    }

    /// Draws every random parameter for one view of a sample, made of so many
    /// [`records`](Self::records). With one, its plan is the one that [`plan`](Self::plan) draws.
    pub fn arrange(
        &self,
        records: &[Facts],
        view: usize,
        key: Key,
        collage: &mut Collage,
    ) -> Result {
        let wanted = self.records(key);
        ensure!(records.len() == wanted, "the ops need {wanted} records, not {}", records.len());
        for (record, facts) in records.iter().enumerate() {
            self.check_size(facts.size).map_err(|error| error.in_record(record))?;
        }
        (collage.len, collage.dtype) = (0, Some(canvas_dtype(records)));
        let mut arranger = Arranger { chain: self, records, view, collage };
        arranger.add(&self.ops, key, self.output())?;
        collage.narrow();
        Ok(())
    }

    /// The most scratch that many draws need for images of `size`, canvases included.
    pub fn usual_memory(&self, size: Size, dtype: DType) -> usize {
        let features = self.needs().features.iter().map(|name| (name.clone(), vec![1.0]));
        let is_deep = dtype != DType::UInt8;
        let facts = Facts { is_deep, features: features.collect(), ..Facts::of_size(size) };
        let (records, mut collage) = (vec![facts; self.most_records()], Collage::default());
        let needs = (0..16).filter_map(|view| {
            let key = Key::new(view as u64);
            self.arrange(&records[..self.records(key)], view, key, &mut collage).ok()?;
            (0..collage.records()).map(|record| collage.memory_needed(record, dtype)).max()
        });
        needs.max().unwrap_or(0)
    }
}

struct Arranger<'a> {
    chain: &'a Chain,
    records: &'a [Facts],
    view: usize,
    collage: &'a mut Collage,
}

impl Arranger<'_> {
    /// Adds the tree for some leading ops of the chain, and returns its root.
    fn add(&mut self, ops: &[Op], key: Key, output: Output) -> Result<usize> {
        let record = self.collage.records();
        let first_op = match last_join(ops) {
            Some((index, join)) => {
                self.add_canvas(&ops[..=index], join, key, output)?;
                index + 1
            }
            None => {
                let (plan, facts) =
                    (&mut self.collage.push(Some(record)).plan, &self.records[record]);
                plan.start(facts.size, self.chain.input_channels(), output);
                plan.facts.clone_from(facts);
                0
            }
        };
        let root = self.collage.len - 1;
        let plan = &mut self.collage.nodes[root].plan;
        plan.view = self.view;
        let planned = (first_op..ops.len()).try_for_each(|index| plan.add(index, &ops[index], key));
        planned.map(|()| root).map_err(|error| error.in_record(record))
    }

    /// Adds the images that the last of `ops` joins, and then their canvas.
    fn add_canvas(&mut self, ops: &[Op], join: &dyn Join, key: Key, output: Output) -> Result {
        let (index, mut children) = (ops.len() - 1, Vec::with_capacity(MOST_INPUTS));
        let on_canvas = Output::Pixels(canvas_dtype(self.records), Layout::ChannelsLast);
        for key in input_keys(index, join, key) {
            children.push(self.add(&ops[..index], key, on_canvas)?);
        }
        let parent = self.collage.len;
        self.collage.push(None);
        let (below, [node, ..]) = self.collage.nodes.split_at_mut(parent) else {
            unreachable!("it was just added")
        };
        let sizes: Vec<_> = children.iter().map(|&child| below[child].plan.size()).collect();
        let (canvas, fill) = join.canvas(sizes[0]);
        let (plan, first) = (&mut node.plan, &below[children[0]].plan);
        plan.start(canvas, first.channels(), output);
        plan.begin(index, &ops[index]);
        plan.facts = Facts { features: first.facts.features.clone(), ..Facts::of_size(canvas) };
        node.fill = fill.map(|fill| Fill::Colour(plan.colour(fill)));

        let places = &mut [Place::default(); MOST_INPUTS][..sizes.len()];
        join.place(&sizes, places, key.with(index as u64), plan);
        for (rank, (&child, &place)) in children.iter().zip(&*places).enumerate() {
            let child = &mut below[child];
            (child.parent, child.place, child.is_first_child) = (Some(parent), place, rank == 0);
            let placing = child.placing(canvas);
            let boxes = child.plan.boxes_so_far().filter_map(|placed| placed.through(placing));
            plan.facts.boxes.extend(boxes.map(|PlacedBox { corners, .. }| corners));
        }
        Ok(())
    }
}
