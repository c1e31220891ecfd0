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
        let (samples, batch_size) = (sampler.len(), spec.batch_size as u64);
        let steps_per_epoch = match spec.remainder() {
            Remainder::Drop => samples / batch_size,
            Remainder::Pad => samples.div_ceil(batch_size),
        };
        if steps_per_epoch == 0 {
            return Err(Error::spec(format!(
                "an epoch has {} records, fewer than one batch of {}, and the remainder is \
                 dropped, so there would be no batch; lower batch_size or set remainder=\"pad\"",
                Thousands(samples),
                Thousands(batch_size),
            )));
        }
        let root = Key::new(spec.seed);
        Ok(Self {
            sampler: Arc::clone(sampler),
            root,
            shuffle: spec.shuffle.is_on().then(|| root.named("shuffle")),
            lanes: spec.shuffle.blocks().map(|blocks| Lanes::new(blocks, spec.batch_size)),
            batch_size,
            steps_per_epoch,
            start: State::start(spec, dataset, samples),
        })
    }

    pub(crate) fn samples_per_epoch(&self) -> u64 {
        self.sampler.len()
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
    pub(crate) fn record(&self, Position { epoch, index }: Position) -> Option<u64> {
        let len = self.sampler.len();
        (index < len).then(|| {
            let Some(key) = self.shuffle else { return self.sampler.record(epoch, index, None, 1) };
            let delivered = len.min(self.steps_per_epoch * self.batch_size);
            let (block, place) = match self.lanes {
                Some(lanes) if index < delivered => {
                    (lanes.block, lanes.place(key.named("lanes").with(epoch), delivered, index))
                }
                lanes => (lanes.map_or(1, |lanes| lanes.block), index),
            };
            let shuffled = blocks::permute(key.with(epoch), len, block, place);
            self.sampler.record(epoch, shuffled, Some(key.named("parts")), block)
        })
    }

    pub(crate) fn is_shuffled(&self) -> bool {
        self.shuffle.is_some()
    }

    /// The steps whose records a block shuffle mixes, if this is one.
    pub(crate) fn steps_per_window(&self) -> Option<u64> {
        self.lanes.map(|lanes| lanes.steps_per_window.min(self.steps_per_epoch))
    }

    /// The record to try in place of a bad one, for the `attempt`-th time.
    pub(crate) fn substitute(&self, position: Position, attempt: u64) -> u64 {
        let index = self.key("substitute", position).with(attempt).rng().below(self.sampler.len());
        self.record(Position { index, ..position }).expect("the index is within the epoch")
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
