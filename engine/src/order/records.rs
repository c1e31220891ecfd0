//! The order in which each slot has a record of its own.

use std::sync::Arc;

use infeed_augment::Key;

use super::blocks::{self, Lanes};
use super::{Position, Sampler};
use crate::spec::Spec;
use crate::{Error, Result};

pub(crate) struct RecordOrder {
    sampler: Arc<Sampler>,
    root: Key,
    shuffle: Option<Key>,
    lanes: Option<Lanes>,
    batch_size: u64,
    /// The records in a full batch: fewer than its slots, if they are repeated.
    distinct: u64,
    /// The slots that an epoch could fill, those of a dropped remainder included.
    pub(super) samples_per_epoch: u64,
    pub(super) steps_per_epoch: u64,
}

impl RecordOrder {
    pub(crate) fn new(spec: &Spec, sampler: Arc<Sampler>) -> Result<Self> {
        let (records, batch_size) = (sampler.len(), spec.batch_size as u64);
        let distinct = batch_size.div_ceil(spec.repeats as u64);
        let in_full_batches = (records / distinct).checked_mul(batch_size);
        let samples_per_epoch = in_full_batches
            .and_then(|full| full.checked_add(records % distinct * spec.repeats as u64))
            .ok_or_else(|| Error::spec("an epoch would be too long to count; lower repeats"))?;
        let root = Key::new(spec.seed);
        let lanes = spec.shuffle.spelled_out(spec.batch_size).blocks();
        Ok(Self {
            sampler,
            root,
            shuffle: spec.shuffle.is_on().then(|| root.named("shuffle")),
            lanes: lanes.map(|blocks| Lanes::new(blocks, distinct as usize)),
            batch_size,
            distinct,
            samples_per_epoch,
            steps_per_epoch: spec.remainder().batches(records, distinct),
        })
    }

    /// The records in an epoch, those of a dropped remainder included.
    pub(super) fn records(&self) -> u64 {
        self.sampler.len()
    }

    /// The record at a position, or `None` for padding.
    pub(super) fn record(&self, position: Position) -> Option<u64> {
        let is_filled = position.index < self.samples_per_epoch;
        is_filled.then(|| self.nth_record(position.epoch, self.turn(position.index)))
    }

    /// The `part`-th further record for a position that has one: any of the epoch's, or under a
    /// block shuffle any that is read with its own.
    pub(super) fn partner(&self, position: Position, part: usize) -> u64 {
        let rng = &mut position.key(self.root, "partner").with(part as u64).rng();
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

    /// The steps whose records a block shuffle mixes, if this is one.
    pub(super) fn steps_per_window(&self) -> Option<u64> {
        self.lanes.map(|lanes| lanes.steps_per_window)
    }

    /// The record to try in place of a position's bad one, for the `attempt`-th time. `part` is 0
    /// for its own record.
    pub(super) fn substitute(&self, position: Position, part: usize, attempt: u64) -> u64 {
        let own = position.key(self.root, "substitute").with(attempt);
        let key = if part == 0 { own } else { own.with(part as u64) };
        self.nth_record(position.epoch, key.rng().below(self.sampler.len()))
    }
}
