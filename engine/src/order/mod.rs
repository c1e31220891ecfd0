//! Which record goes into each slot of each step: arithmetic, with no memory of earlier steps.

mod blocks;
mod ids;
mod permutation;
mod sampler;
mod state;

use std::sync::Arc;

use infeed_augment::Key;
use infeed_runtime::Thousands;

use blocks::Lanes;
pub(crate) use ids::Ids;
pub use permutation::Permutation;
pub(crate) use sampler::{Quota, Sampler};
pub(crate) use state::DatasetIdentity;
pub use state::State;

use crate::spec::Spec;
use crate::{Error, Remainder, Result};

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

pub(crate) struct Order {
    sampler: Arc<Sampler>,
    root: Key,
    shuffle: Option<Key>,
    lanes: Option<Lanes>,
    batch_size: u64,
    /// The records in a full batch: fewer than its slots, if they are repeated.
    distinct: u64,
    samples_per_epoch: u64,
    steps_per_epoch: u64,
    start: State,
}

impl Order {
    /// The order of a sampler that is not empty.
    pub(crate) fn new(
        spec: &Spec,
        sampler: &Arc<Sampler>,
        dataset: DatasetIdentity,
    ) -> Result<Self> {
        let (records, batch_size) = (sampler.len(), spec.batch_size as u64);
        let distinct = batch_size.div_ceil(spec.repeats as u64);
        let steps_per_epoch = match spec.remainder() {
            Remainder::Drop => records / distinct,
            Remainder::Pad => records.div_ceil(distinct),
        };
        if steps_per_epoch == 0 {
            return Err(Error::spec(format!(
                "an epoch has {} records, fewer than one batch of {}, and the remainder is \
                 dropped, so there would be no batch; lower batch_size or set remainder=\"pad\"",
                Thousands(records),
                Thousands(distinct),
            )));
        }
        let in_full_batches = (records / distinct).checked_mul(batch_size);
        let samples_per_epoch = in_full_batches
            .and_then(|full| full.checked_add(records % distinct * spec.repeats as u64))
            .ok_or_else(|| Error::spec("an epoch would be too long to count; lower repeats"))?;
        let root = Key::new(spec.seed);
        let lanes = spec.shuffle.spelled_out(spec.batch_size).blocks();
        Ok(Self {
            sampler: Arc::clone(sampler),
            root,
            shuffle: spec.shuffle.is_on().then(|| root.named("shuffle")),
            lanes: lanes.map(|blocks| Lanes::new(blocks, distinct as usize)),
            batch_size,
            distinct,
            samples_per_epoch,
            steps_per_epoch,
            start: State::start(spec, dataset, samples_per_epoch),
        })
    }

    /// The slots that an epoch could fill, those of a dropped remainder included.
    pub(crate) fn samples_per_epoch(&self) -> u64 {
        self.samples_per_epoch
    }

    pub(crate) fn steps_per_epoch(&self) -> u64 {
        self.steps_per_epoch
    }

    /// The position of a slot of the global batch.
    pub(crate) fn position(&self, step: u64, slot: usize) -> Position {
        let (epoch, step) = (step / self.steps_per_epoch, step % self.steps_per_epoch);
        Position { epoch, index: step * self.batch_size + slot as u64 }
    }

    /// The record at a position, or `None` for padding.
    pub(crate) fn record(&self, position: Position) -> Option<u64> {
        let is_filled = position.index < self.samples_per_epoch;
        is_filled.then(|| self.nth_record(position.epoch, self.turn(position.index)))
    }

    /// The `part`-th further record for a position that has one: any of the epoch's, or under a
    /// block shuffle any that is read with its own.
    pub(crate) fn partner(&self, position: Position, part: usize) -> u64 {
        let rng = &mut self.key("partner", position).with(part as u64).rng();
        let turn = match self.lanes {
            Some(lanes) => lanes.neighbour(self.delivered(), self.turn(position.index), rng),
            None => rng.below(self.sampler.len()),
        };
        self.nth_record(position.epoch, turn)
    }

    /// How many records come before a slot's in the epoch. A batch holds its records once each and
    /// then again, which keeps repeats apart.
    fn turn(&self, index: u64) -> u64 {
        let before = index / self.batch_size * self.distinct;
        before + index % self.batch_size % self.distinct.min(self.sampler.len() - before)
    }

    /// The records of an epoch that are in a batch.
    fn delivered(&self) -> u64 {
        self.sampler.len().min(self.steps_per_epoch * self.distinct)
    }

    fn nth_record(&self, epoch: u64, turn: u64) -> u64 {
        let Some(key) = self.shuffle else { return self.sampler.record(epoch, turn, None, 1) };
        let delivered = self.delivered();
        let (block, place) = match self.lanes {
            Some(lanes) if turn < delivered => {
                (lanes.block, lanes.place(key.named("lanes").with(epoch), delivered, turn))
            }
            lanes => (lanes.map_or(1, |lanes| lanes.block), turn),
        };
        let shuffled = blocks::permute(key.with(epoch), self.sampler.len(), block, place);
        self.sampler.record(epoch, shuffled, Some(key.named("parts")), block)
    }

    pub(crate) fn is_shuffled(&self) -> bool {
        self.shuffle.is_some()
    }

    /// The steps whose records a block shuffle mixes, if this is one.
    pub(crate) fn steps_per_window(&self) -> Option<u64> {
        self.lanes.map(|lanes| lanes.steps_per_window.min(self.steps_per_epoch))
    }

    /// The record to try in place of a position's bad one, for the `attempt`-th time. `part` is 0
    /// for its own record.
    pub(crate) fn substitute(&self, position: Position, part: usize, attempt: u64) -> u64 {
        let own = self.key("substitute", position).with(attempt);
        let key = if part == 0 { own } else { own.with(part as u64) };
        self.nth_record(position.epoch, key.rng().below(self.sampler.len()))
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
