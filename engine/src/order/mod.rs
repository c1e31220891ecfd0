//! Which records go into each slot of each step: arithmetic, with no memory of earlier steps.
//!
//! Every epoch has the same number of steps, also under aspect buckets and packing.

mod best_fit;
mod blocks;
mod buckets;
mod ids;
mod interleave;
mod packed;
mod permutation;
mod records;
mod rows;
mod sampler;
mod state;

use infeed_augment::Key;
use infeed_runtime::Thousands;

pub(crate) use buckets::BucketOrder;
pub(crate) use ids::Ids;
pub(crate) use packed::{OpenWindows, PackedOrder};
pub use permutation::Permutation;
pub(crate) use records::RecordOrder;
pub(crate) use rows::{RowRule, Segment};
pub(crate) use sampler::{Quota, Sampler};
pub(crate) use state::DatasetIdentity;
pub use state::State;

use crate::spec::Spec;
use crate::{Error, Result};

/// A sample's place in the run. Every random choice about the sample is keyed on it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Position {
    pub(crate) epoch: u64,
    /// Samples before it in the epoch, over all hosts.
    pub(crate) index: u64,
}

impl Position {
    /// The root of the random choices made here for one purpose, given the key of the seed.
    pub(crate) fn key(self, root: Key, purpose: &str) -> Key {
        root.named(purpose).with(self.epoch).with(self.index)
    }
}

/// How an epoch's records make its batches.
pub(crate) enum Batching {
    Records(RecordOrder),
    Buckets(BucketOrder),
    Packed(PackedOrder),
}

pub(crate) struct Order {
    batching: Batching,
    root: Key,
    is_shuffled: bool,
    batch_size: u64,
    samples_per_epoch: u64,
    steps_per_epoch: u64,
    start: State,
}

/// A slot in the order that chooses its records: the pipeline's, or its bucket's.
#[derive(Clone, Copy)]
pub(crate) struct Slot<'a> {
    order: &'a RecordOrder,
    /// Where substitutes come from after the first, since a small bucket may have no good record.
    fullest: &'a RecordOrder,
    position: Position,
}

impl Slot<'_> {
    /// Its own record, or `None` for padding.
    pub(crate) fn record(self) -> Option<u64> {
        self.order.record(self.position)
    }

    /// Its `part`-th further record.
    pub(crate) fn partner(self, part: usize) -> u64 {
        self.order.partner(self.position, part)
    }

    /// The record to try in place of a bad part, for the `attempt`-th time.
    pub(crate) fn substitute(self, part: usize, attempt: u64) -> u64 {
        let order = if attempt == 0 { self.order } else { self.fullest };
        order.substitute(self.position, part, attempt)
    }
}

impl Order {
    pub(crate) fn new(spec: &Spec, batching: Batching, dataset: DatasetIdentity) -> Result<Self> {
        let batch_size = spec.batch_size as u64;
        let (samples_per_epoch, steps_per_epoch) = match &batching {
            Batching::Records(order) => (order.samples_per_epoch, order.steps_per_epoch),
            Batching::Buckets(order) => (order.samples_per_epoch(), order.steps_per_epoch()),
            Batching::Packed(order) => {
                (order.rows(), spec.remainder().batches(order.rows(), batch_size))
            }
        };
        if steps_per_epoch == 0 {
            let (whole, count, unit) = match &batching {
                Batching::Records(order) => ("an epoch", order.records(), "records"),
                Batching::Buckets(order) => {
                    ("the fullest bucket", order.fullest().records(), "records")
                }
                Batching::Packed(order) => ("an epoch", order.rows(), "packed rows"),
            };
            return Err(Error::spec(format!(
                "{whole} has {} {unit}, fewer than one batch of {}, and the remainder is dropped, \
                 so there would be no batch; lower batch_size or set remainder=\"pad\"",
                Thousands(count),
                Thousands(batch_size.div_ceil(spec.repeats as u64)),
            )));
        }
        Ok(Self {
            batching,
            root: Key::new(spec.seed),
            is_shuffled: spec.shuffle.is_on(),
            batch_size,
            samples_per_epoch,
            steps_per_epoch,
            start: State::start(spec, dataset, samples_per_epoch),
        })
    }

    pub(crate) fn batching(&self) -> &Batching {
        &self.batching
    }

    /// The samples in an epoch, where each record of a packed row counts as one.
    pub(crate) fn draws_per_epoch(&self) -> u64 {
        match &self.batching {
            Batching::Packed(order) => order.records(),
            _ => self.samples_per_epoch,
        }
    }

    pub(crate) fn steps_per_epoch(&self) -> u64 {
        self.steps_per_epoch
    }

    /// The position of a row of the global batch.
    pub(crate) fn position(&self, step: u64, row: usize) -> Position {
        let (epoch, step) = (step / self.steps_per_epoch, step % self.steps_per_epoch);
        Position { epoch, index: step * self.batch_size + row as u64 }
    }

    /// A step's aspect bucket, which is 0 if there are none, and where it starts in that.
    fn locate(&self, step: u64) -> (usize, Position) {
        let start = self.position(step, 0);
        let Batching::Buckets(order) = &self.batching else { return (0, start) };
        let (bucket, batch) = order.locate(start.epoch, step % self.steps_per_epoch);
        (bucket, Position { index: batch * self.batch_size, ..start })
    }

    pub(crate) fn bucket(&self, step: u64) -> usize {
        self.locate(step).0
    }

    /// How many rows of a step's global batch are not padding.
    pub(crate) fn filled(&self, step: u64) -> usize {
        let (bucket, start) = self.locate(step);
        (self.samples_in(bucket) - start.index).min(self.batch_size) as usize
    }

    /// The values below the batch size that [`filled`](Self::filled) may have.
    pub(crate) fn remainders(&self) -> impl Iterator<Item = usize> {
        let buckets = if let Batching::Buckets(order) = &self.batching { order.len() } else { 1 };
        let remainders = (0..buckets).map(|it| (self.samples_in(it) % self.batch_size) as usize);
        remainders.filter(|&rows| rows > 0)
    }

    fn samples_in(&self, bucket: usize) -> u64 {
        match &self.batching {
            Batching::Buckets(order) => order.of(bucket).samples_per_epoch,
            _ => self.samples_per_epoch,
        }
    }

    /// The slot for each row of a step. Packed rows have none.
    pub(crate) fn slots<'a>(&'a self, step: u64) -> impl Fn(usize) -> Slot<'a> {
        let (bucket, start) = self.locate(step);
        let (order, fullest) = match &self.batching {
            Batching::Records(order) => (order, order),
            Batching::Buckets(order) => (order.of(bucket), order.fullest()),
            Batching::Packed(_) => unreachable!("a packed row has segments, and no substitutes"),
        };
        move |row| Slot {
            order,
            fullest,
            position: Position { index: start.index + row as u64, ..start },
        }
    }

    pub(crate) fn is_shuffled(&self) -> bool {
        self.is_shuffled
    }

    /// The steps whose records a block shuffle mixes, if this is one.
    pub(crate) fn steps_per_window(&self) -> Option<u64> {
        let steps = match &self.batching {
            Batching::Records(order) => order.steps_per_window(),
            Batching::Buckets(order) => order.of(0).steps_per_window(),
            Batching::Packed(order) => order.rows_read_together.map(|it| it / self.batch_size),
        };
        steps.map(|steps| steps.min(self.steps_per_epoch))
    }

    /// The root of the random choices made at a position for one purpose.
    pub(crate) fn key(&self, purpose: &str, position: Position) -> Key {
        position.key(self.root, purpose)
    }

    /// The state of a run whose next step is `step`.
    pub(crate) fn state_before(&self, step: u64) -> State {
        self.start.at(step, step / self.steps_per_epoch)
    }
}
