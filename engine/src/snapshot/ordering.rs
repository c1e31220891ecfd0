//! A snapshot's order, with the sizes of its records where the batches depend on them.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use infeed_augment::Key;

use super::Snapshot;
use crate::order::{Batching, BucketOrder, DatasetIdentity, Order, PackedOrder, RecordOrder};
use crate::records::{Measure, UNKNOWN_SIZE};
use crate::sample::{ImageRatio, TokenCount, in_field};
use crate::{AspectBuckets, OnError, Result};

impl Snapshot {
    /// The order in which the pipeline reads its records. The first call may have to measure them.
    pub(crate) fn order(&self) -> Result<&Arc<Order>> {
        if let Some(order) = self.order.get() {
            return Ok(order);
        }
        let (spec, sampler) = (&*self.spec, self.records.sampler()?);
        let (batching, digest) = match (self.token_count(), self.image_ratio()) {
            (Some(count), _) => self.pack(&count)?,
            (_, Some((buckets, ratio))) => self.bucket(buckets, &ratio)?,
            _ => (Batching::Records(RecordOrder::new(spec, Arc::clone(sampler))?), 0),
        };
        let tokenizers = self.tokenizers_digest();
        let identity = DatasetIdentity { tokenizers, batching: digest, ..self.records.identity() };
        let order =
            Order::new(spec, batching, identity).map_err(|it| it.at(self.records.name()))?;
        Ok(self.order.get_or_init(|| order.into()))
    }

    /// Leaves any sizes that the order needs in the cache, and beside the shards if asked. Returns
    /// the field that was measured, and the files beside the shards.
    pub(crate) fn index_sizes(
        &self,
        threads: usize,
        beside: bool,
    ) -> Result<Option<(&str, Vec<PathBuf>)>> {
        self.check_features(threads)?;
        let records = &self.records;
        Ok(match (self.token_count(), self.image_ratio()) {
            (Some(count), _) => Some((count.name(), records.index_sizes(&count, threads, beside)?)),
            (_, Some((buckets, ratio))) => {
                Some((&buckets.field, records.index_sizes(&ratio, threads, beside)?))
            }
            _ => None,
        })
    }

    /// Whether the order has records in it that could not be measured.
    pub(crate) fn met_unknown_size(&self) -> bool {
        self.met_unknown_size.load(Relaxed)
    }

    fn token_count(&self) -> Option<TokenCount<'_>> {
        self.recipe.token_count(&self.encoders)
    }

    fn image_ratio(&self) -> Option<(&AspectBuckets, ImageRatio<'_>)> {
        let buckets = self.spec.aspect_buckets.as_ref()?;
        Some((buckets, self.recipe.image_ratio(&buckets.field)?))
    }

    fn pack(&self, count: &TokenCount) -> Result<(Batching, u64)> {
        let mut lens = self.sizes(count.name(), count, |len| count.packed_len(len).map(drop))?;
        // A bad record keeps a place in some row, where the loader reports it.
        let is_known = |len: &u32| *len != UNKNOWN_SIZE;
        for len in &mut lens {
            *len = Some(*len).filter(is_known).and_then(|it| count.fit(it)).unwrap_or(0);
        }
        let (rule, sampler) = (count.rule(), self.records.sampler()?);
        let settings = Key::new(rule.row_len.into()).with(rule.join.into());
        let digest = sampler.all_ids().map(|id| lens[id as usize]).fold(0, fold);
        let order = PackedOrder::new(&self.spec, sampler, (rule, lens), self.threads)?;
        Ok((Batching::Packed(order), settings.with(digest).bits()))
    }

    fn bucket(&self, buckets: &AspectBuckets, ratio: &ImageRatio) -> Result<(Batching, u64)> {
        let mut of_record = self.sizes(&buckets.field, ratio, |_| Ok(()))?;
        let (sampler, mut counts) = (self.records.sampler()?, vec![0_u64; buckets.sizes.len()]);
        let nearest = buckets.nearest();
        for size in of_record.iter_mut().filter(|size| **size != UNKNOWN_SIZE) {
            *size = nearest(f32::from_bits(*size)) as u32;
        }
        for id in sampler.all_ids() {
            counts.get_mut(of_record[id as usize] as usize).into_iter().for_each(|it| *it += 1);
        }
        // A bad record goes where it has the most substitutes.
        let fullest = (0..counts.len()).max_by_key(|&bucket| counts[bucket]).unwrap_or(0);
        let bucket_of = |id: u64| match of_record[id as usize] {
            UNKNOWN_SIZE => fullest,
            bucket => bucket as usize,
        };
        let digest = sampler.all_ids().map(|id| bucket_of(id) as u32).fold(0, fold);
        let order = BucketOrder::new(&self.spec, sampler.split(counts.len(), bucket_of))?;
        Ok((Batching::Buckets(order), Key::new(counts.len() as u64).with(digest).bits()))
    }

    /// Unless bad records are tolerated, it fails now on one that would end the run later.
    fn sizes(
        &self,
        field: &str,
        measure: &impl Measure,
        check: impl Fn(u32) -> Result<()>,
    ) -> Result<Vec<u32>> {
        // A wrong name should not cost a pass over the dataset.
        self.check_features(self.threads)?;
        let (records, shards) = (&self.records, self.records.shards());
        let mut sizes = records.sizes(measure, self.threads)?;
        let mut ids = records.sampler()?.all_ids();
        if self.spec.on_error != OnError::Fail {
            self.met_unknown_size.store(ids.any(|id| sizes[id as usize] == UNKNOWN_SIZE), Relaxed);
            return Ok(sizes);
        }
        for id in ids {
            let size = &mut sizes[id as usize];
            if *size == UNKNOWN_SIZE {
                *size = records.size_of(measure, id).map_err(|error| in_field(field, error))?;
            }
            check(*size).map_err(|error| in_field(field, error.at(shards.place(id))))?;
        }
        Ok(sizes)
    }
}

/// A digest that is cheap enough for every record. Saved states hold it.
fn fold(digest: u64, size: u32) -> u64 {
    (digest.rotate_left(23) ^ u64::from(size)).wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15)
}
