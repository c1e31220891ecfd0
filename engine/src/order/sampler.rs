//! Which records an epoch holds, and how often each.

use std::ops::Range;

use infeed_augment::Key;

use super::{Ids, blocks};

/// The samples of an epoch, before they are shuffled.
#[derive(Debug, PartialEq)]
pub(crate) enum Sampler {
    /// Each record once.
    Once(Ids),
    /// A quota of draws from each part. A part is read round and round, continuing from epoch to
    /// epoch, so that its records are used equally often whether the quota is large or small.
    Quotas(Vec<Quota>),
}

#[derive(Debug, PartialEq)]
pub(crate) struct Quota {
    pub(crate) indices: Range<u64>,
    pub(crate) part: Sampler,
}

impl Sampler {
    /// Shares `total` draws out among parts that are not empty, in proportion to their weights.
    pub(crate) fn weighted(parts: Vec<(f64, Self)>, total: u64) -> Self {
        let sum: f64 = parts.iter().map(|(weight, _)| weight).sum();
        let (mut weight_so_far, mut start) = (0.0, 0);
        let quotas = parts.into_iter().map(|(weight, part)| {
            weight_so_far += weight;
            let end = (weight_so_far / sum * total as f64).round() as u64;
            Quota { indices: std::mem::replace(&mut start, end)..end, part }
        });
        Self::Quotas(quotas.collect())
    }

    pub(crate) fn len(&self) -> u64 {
        match self {
            Self::Once(ids) => ids.len(),
            Self::Quotas(quotas) => quotas.last().map_or(0, |quota| quota.indices.end),
        }
    }

    /// Whether some part's weight is too small for it to get a single draw.
    pub(crate) fn starves_a_part(&self) -> bool {
        matches!(self, Self::Quotas(quotas) if quotas.iter().any(|quota| quota.indices.is_empty()))
    }

    /// The record at `index` of `epoch`. With a key, each round through a part has its own order,
    /// of blocks of `block` records.
    pub(crate) fn record(&self, epoch: u64, index: u64, shuffle: Option<Key>, block: u64) -> u64 {
        let quotas = match self {
            Self::Once(ids) => return ids.get(index),
            Self::Quotas(quotas) => quotas,
        };
        let number = quotas.partition_point(|quota| quota.indices.end <= index);
        let Quota { indices, part } = &quotas[number];
        let draw = u128::from(epoch) * u128::from(indices.end - indices.start)
            + u128::from(index - indices.start);
        let len = part.len();
        let (round, index) = ((draw / u128::from(len)) as u64, (draw % u128::from(len)) as u64);
        let key = shuffle.map(|key| key.with(number as u64));
        let shuffled =
            key.map(|key| blocks::permute(key.named("round").with(round), len, block, index));
        part.record(round, shuffled.unwrap_or(index), key, block)
    }

    /// A hash that differs when the epochs do.
    pub(crate) fn digest(&self, key: Key) -> Key {
        match self {
            Self::Once(Ids::All(range)) => key.named("all").with(range.start).with(range.end),
            Self::Once(Ids::Listed(ids)) => {
                ids.iter().fold(key.named("listed"), |key, &id| key.with(id))
            }
            Self::Quotas(quotas) => quotas.iter().fold(key.named("quotas"), |key, quota| {
                quota.part.digest(key.with(quota.indices.end))
            }),
        }
    }
}
