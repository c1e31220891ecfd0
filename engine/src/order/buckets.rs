//! Aspect buckets: each has an order of its own, and their batches are interleaved.

use std::sync::Arc;

use infeed_augment::Key;

use super::interleave::Interleaving;
use super::{RecordOrder, Sampler};
use crate::Result;
use crate::spec::Spec;

pub(crate) struct BucketOrder {
    orders: Vec<RecordOrder>,
    batches: Interleaving,
    shuffle: Option<Key>,
}

impl BucketOrder {
    /// With the records of each bucket.
    pub(crate) fn new(spec: &Spec, samplers: Vec<Sampler>) -> Result<Self> {
        let orders = samplers.into_iter().map(|it| RecordOrder::new(spec, Arc::new(it)));
        let orders = orders.collect::<Result<Vec<_>>>()?;
        Ok(Self {
            batches: Interleaving::new(orders.iter().map(|order| order.steps_per_epoch)),
            orders,
            shuffle: spec.shuffle.is_on().then(|| Key::new(spec.seed).named("buckets")),
        })
    }

    pub(super) fn len(&self) -> usize {
        self.orders.len()
    }

    pub(super) fn of(&self, bucket: usize) -> &RecordOrder {
        &self.orders[bucket]
    }

    /// The bucket of one of an epoch's steps, and which of that bucket's batches it is.
    pub(super) fn locate(&self, epoch: u64, step: u64) -> (usize, u64) {
        self.batches.at(step, self.shuffle.map(|key| key.with(epoch)))
    }

    pub(super) fn steps_per_epoch(&self) -> u64 {
        self.batches.len()
    }

    pub(super) fn samples_per_epoch(&self) -> u64 {
        self.orders.iter().map(|order| order.samples_per_epoch).sum()
    }

    pub(super) fn fullest(&self) -> &RecordOrder {
        self.orders.iter().max_by_key(|order| order.records()).expect("there is a bucket")
    }

    /// The records that no epoch delivers, since their buckets fill no batch.
    pub(crate) fn never_delivered(&self) -> u64 {
        self.orders.iter().filter(|it| it.steps_per_epoch == 0).map(RecordOrder::records).sum()
    }
}
