//! The step plan: what a host's batch holds at each step. It is the only code that walks the order.
//!
//! It is pure, and no step depends on the one before. The loader asks it for a step's shapes and
//! for the records of some slots, and assumes neither that shapes stay the same nor how records are
//! chosen.

mod rows;

use std::ops::Range;
use std::sync::Arc;

use infeed_augment::Key;

pub(crate) use rows::Rows;

use crate::order::{Order, Position};
use crate::sample::Recipe;
use crate::{FieldShape, State};

/// One record that goes into a slot. A slot with no draw is padding. Of several, which are its
/// parts, the first is the slot's own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Draw {
    pub(crate) slot: usize,
    pub(crate) id: u64,
}

/// The arrays of one host's batch.
pub(crate) struct Shapes {
    pub(crate) fields: Vec<FieldShape>,
    /// The bytes of one slot in each array.
    pub(crate) slot_lens: Arc<[usize]>,
}

pub(crate) struct StepPlan {
    order: Order,
    recipe: Arc<Recipe>,
    steps: Range<u64>,
    rows: Rows,
    /// The rows of an epoch's last step, if they are others.
    last_rows: Option<Rows>,
    shapes: Shapes,
}

impl StepPlan {
    /// The plan for some rows of the global batch.
    pub(crate) fn new(order: Order, steps: Range<u64>, rows: Rows, recipe: &Arc<Recipe>) -> Self {
        let global = recipe.shapes();
        let on_this_host = |field: &FieldShape| {
            FieldShape::new(
                field.name(),
                field.dtype(),
                [&[rows.slots()], &field.shape()[1..]].concat(),
            )
        };
        let slot_len = |field: &FieldShape| {
            field.shape()[1..].iter().product::<usize>() * field.dtype().size()
        };
        let fields = global.iter().map(on_this_host).collect();
        Self {
            order,
            recipe: Arc::clone(recipe),
            steps,
            shapes: Shapes { fields, slot_lens: global.iter().map(slot_len).collect() },
            rows,
            last_rows: None,
        }
    }

    /// The steps to load.
    pub(crate) fn steps(&self) -> Range<u64> {
        self.steps.clone()
    }

    /// Gives host `index` of `count` an even share of the records in an epoch's padded batch, in
    /// whole mixing groups. Its other slots are rows beyond the batch, which are padding too.
    pub(crate) fn spread_remainder(
        &mut self,
        (index, count): (usize, usize),
        batch_size: usize,
        group_size: usize,
    ) {
        let records = self.samples_per_epoch() - (self.steps_per_epoch() - 1) * batch_size as u64;
        if records < batch_size as u64 {
            let groups = (records as usize).div_ceil(group_size);
            let edge = |host: usize| (host * groups).div_ceil(count) * group_size;
            let own = edge(index)..edge(index + 1);
            let padding = batch_size..batch_size + self.slots() - own.len();
            self.last_rows = Some(Rows::new([own, padding]));
        }
    }

    /// The rows of the global batch that this host's slots are at a step.
    pub(crate) fn rows(&self, step: u64) -> &Rows {
        let is_last = step % self.steps_per_epoch() == self.steps_per_epoch() - 1;
        self.last_rows.as_ref().filter(|_| is_last).unwrap_or(&self.rows)
    }

    /// The slots in this host's batch.
    pub(crate) fn slots(&self) -> usize {
        self.rows.slots()
    }

    /// The shapes at a step.
    pub(crate) fn shapes(&self, _step: u64) -> &Shapes {
        &self.shapes
    }

    /// Shapes that no step's exceed, for which buffers are made.
    pub(crate) fn largest_shapes(&self) -> &Shapes {
        &self.shapes
    }

    /// The records of some slots at a step, in the order of the slots.
    pub(crate) fn draws(&self, step: u64, slots: Range<usize>) -> impl Iterator<Item = Draw> {
        let filled = slots.map_while(move |slot| {
            let position = self.position(step, slot);
            Some((slot, position, self.order.record(position)?))
        });
        filled.flat_map(move |(slot, position, own)| {
            let records = self.recipe.records(|| self.order.key("augment", position));
            let partners = (1..records).map(move |part| self.order.partner(position, part));
            std::iter::once(own).chain(partners).map(move |id| Draw { slot, id })
        })
    }

    /// The most draws that a slot can have.
    pub(crate) fn most_draws(&self) -> usize {
        self.recipe.most_records()
    }

    /// The record to try in place of a slot's bad part, for the `attempt`-th time.
    pub(crate) fn substitute(&self, step: u64, slot: usize, part: usize, attempt: u64) -> u64 {
        self.order.substitute(self.position(step, slot), part, attempt)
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

    /// The samples in an epoch, over all hosts.
    pub(crate) fn samples_per_epoch(&self) -> u64 {
        self.order.samples_per_epoch()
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
