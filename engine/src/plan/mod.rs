//! The step plan: what a host's batch holds at each step. It is the only code that walks the order.
//!
//! It is pure, and no step depends on the one before. The loader asks it for a step's shapes and
//! for the records of some slots, and assumes neither that shapes stay the same nor how records are
//! chosen.

mod rows;

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use infeed_augment::Key;
use infeed_runtime::sync::Mutex;

pub(crate) use rows::Rows;

use crate::order::{Batching, OpenWindows, Order, Position, Segment};
use crate::sample::Recipe;
use crate::{FieldShape, State};

/// One record that goes into a slot. A slot with no draw is padding. Of several, which are its
/// parts, the first is the slot's own, unless they are packed side by side.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Draw {
    pub(crate) slot: usize,
    pub(crate) id: u64,
    /// In a packed row, the tokens that it gives.
    pub(crate) segment: Segment,
}

/// The arrays of one host's batch.
pub(crate) struct Shapes {
    pub(crate) fields: Vec<FieldShape>,
    /// The bytes of one slot in each array.
    pub(crate) slot_lens: Arc<[usize]>,
}

pub(crate) struct StepPlan {
    order: Arc<Order>,
    recipe: Arc<Recipe>,
    steps: Range<u64>,
    rows: Rows,
    /// The rows of a padded batch, by the number that are filled, if they are others.
    padded_rows: BTreeMap<usize, Rows>,
    /// For each aspect bucket.
    shapes: Vec<Shapes>,
    /// These only save work.
    windows: Mutex<OpenWindows>,
}

impl Shapes {
    fn new(global: &[FieldShape], slots: usize) -> Self {
        let on_this_host = |field: &FieldShape| {
            FieldShape::new(field.name(), field.dtype(), [&[slots], &field.shape()[1..]].concat())
        };
        let slot_len = |field: &FieldShape| {
            field.shape()[1..].iter().product::<usize>() * field.dtype().size()
        };
        Self {
            fields: global.iter().map(on_this_host).collect(),
            slot_lens: global.iter().map(slot_len).collect(),
        }
    }
}

impl StepPlan {
    /// The plan for some rows of the global batch.
    pub(crate) fn new(
        order: Arc<Order>,
        steps: Range<u64>,
        rows: Rows,
        recipe: &Arc<Recipe>,
    ) -> Self {
        Self {
            order,
            recipe: Arc::clone(recipe),
            steps,
            shapes: recipe.buckets().map(|it| Shapes::new(it.shapes(), rows.slots())).collect(),
            rows,
            padded_rows: BTreeMap::new(),
            windows: Mutex::default(),
        }
    }

    /// The steps to load.
    pub(crate) fn steps(&self) -> Range<u64> {
        self.steps.clone()
    }

    /// Gives host `index` of `count` an even share of the records in a padded batch, in
    /// whole mixing groups. Its other slots are rows beyond the batch, which are padding too.
    pub(crate) fn spread_remainder(
        &mut self,
        (index, count): (usize, usize),
        batch_size: usize,
        group_size: usize,
    ) {
        for records in self.order.remainders() {
            let groups = records.div_ceil(group_size);
            let edge = |host: usize| (host * groups).div_ceil(count) * group_size;
            let own = edge(index)..edge(index + 1);
            let padding = batch_size..batch_size + self.slots() - own.len();
            self.padded_rows.insert(records, Rows::new([own, padding]));
        }
    }

    /// The rows of the global batch that this host's slots are at a step.
    pub(crate) fn rows(&self, step: u64) -> &Rows {
        if self.padded_rows.is_empty() {
            return &self.rows;
        }
        self.padded_rows.get(&self.order.filled(step)).unwrap_or(&self.rows)
    }

    /// The slots in this host's batch.
    pub(crate) fn slots(&self) -> usize {
        self.rows.slots()
    }

    /// How a step's slots are filled.
    pub(crate) fn recipe(&self, step: u64) -> &Recipe {
        self.recipe.of_bucket(self.order.bucket(step))
    }

    /// The shapes at a step.
    pub(crate) fn shapes(&self, step: u64) -> &Shapes {
        &self.shapes[self.order.bucket(step)]
    }

    /// The shapes that a step may have.
    pub(crate) fn possible_shapes(&self) -> &[Shapes] {
        &self.shapes
    }

    /// The bytes of a slot in each array, which no step's exceed. Buffers are made for them.
    pub(crate) fn largest_slot_lens(&self) -> Vec<usize> {
        let largest = |array| self.shapes.iter().map(|it| it.slot_lens[array]).fold(0, usize::max);
        (0..self.shapes[0].fields.len()).map(largest).collect()
    }

    /// The records of some slots at a step, in the order of the slots.
    pub(crate) fn draws(&self, step: u64, slots: Range<usize>) -> impl Iterator<Item = Draw> {
        let (rows, mut draws) = (self.rows(step), Vec::with_capacity(slots.len()));
        if let Batching::Packed(order) = self.order.batching() {
            let mut windows = self.windows.lock();
            for slot in slots {
                let row = order.row(self.order.position(step, rows.of_slot(slot)), &mut windows);
                draws.extend(row.iter().map(|&(id, segment)| Draw { slot, id, segment }));
            }
            return draws.into_iter();
        }
        let slot_of_row = self.order.slots(step);
        for slot in slots {
            let (in_order, segment) = (slot_of_row(rows.of_slot(slot)), Segment::default());
            let Some(own) = in_order.record() else { break };
            let records = self.recipe.records(|| self.key("augment", step, slot));
            let ids = std::iter::once(own).chain((1..records).map(|part| in_order.partner(part)));
            draws.extend(ids.map(|id| Draw { slot, id, segment }));
        }
        draws.into_iter()
    }

    /// The draws in a usual slot, and in the fullest.
    pub(crate) fn draws_per_slot(&self) -> [usize; 2] {
        match self.order.batching() {
            Batching::Packed(order) => [order.mean_segments(), order.most_segments],
            _ => [self.recipe.most_records(); 2],
        }
    }

    /// The record to try in place of a slot's bad part, for the `attempt`-th time.
    pub(crate) fn substitute(&self, step: u64, slot: usize, part: usize, attempt: u64) -> u64 {
        self.order.slots(step)(self.rows(step).of_slot(slot)).substitute(part, attempt)
    }

    /// The root of the random choices made for a slot, for one purpose.
    pub(crate) fn key(&self, purpose: &str, step: u64, slot: usize) -> Key {
        self.order.key(purpose, self.position(step, slot))
    }

    /// The root of the random choices made for a whole step, the same on every host.
    pub(crate) fn step_key(&self, purpose: &str, step: u64) -> Key {
        self.order.key(purpose, self.order.position(step, 0))
    }

    pub(crate) fn epoch(&self, step: u64) -> u64 {
        step / self.steps_per_epoch()
    }

    pub(crate) fn steps_per_epoch(&self) -> u64 {
        self.order.steps_per_epoch()
    }

    /// The samples in an epoch over all hosts, where each record of a packed row counts as one.
    pub(crate) fn draws_per_epoch(&self) -> u64 {
        self.order.draws_per_epoch()
    }

    pub(crate) fn is_shuffled(&self) -> bool {
        self.order.is_shuffled()
    }

    /// The steps that draw on the same blocks, if this is a block shuffle.
    pub(crate) fn steps_per_window(&self) -> Option<u64> {
        self.order.steps_per_window()
    }

    /// Whether this step opens a window of so many steps. Windows start afresh in every epoch.
    pub(crate) fn starts_window(&self, step: u64, steps: u64) -> bool {
        (step % self.steps_per_epoch()).is_multiple_of(steps)
    }

    /// The state of a run whose next step is `step`.
    pub(crate) fn state_before(&self, step: u64) -> State {
        self.order.state_before(step)
    }

    fn position(&self, step: u64, slot: usize) -> Position {
        self.order.position(step, self.rows(step).of_slot(slot))
    }
}
