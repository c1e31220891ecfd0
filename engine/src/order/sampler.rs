//! Which records an epoch holds, and how often each.

use std::mem::replace;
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
    /// So many draws, each record in proportion to its weight. `ends` are the running sums of the
    /// weights, which come to about [`Self::WHOLE_WEIGHT`].
    Proportional { ids: Ids, ends: Vec<u64>, draws: u64 },
}

#[derive(Debug, PartialEq)]
pub(crate) struct Quota {
    pub(crate) indices: Range<u64>,
    pub(crate) part: Sampler,
}

impl Sampler {
    const WHOLE_WEIGHT: f64 = (1_u64 << 46) as f64;

    /// Shares `draws` out among records, of whose weights some must be above 0.
    pub(crate) fn proportional(ids: Ids, weights: &[f64], draws: u64) -> Self {
        let (sum, mut end) = (weights.iter().sum::<f64>(), 0);
        let ends = weights.iter().map(|weight| {
            end += (weight / sum * Self::WHOLE_WEIGHT).ceil() as u64;
            end
        });
        Self::Proportional { ids, ends: ends.collect(), draws }
    }

    /// Shares `total` draws out among parts that are not empty, in proportion to their weights.
    pub(crate) fn weighted(parts: Vec<(f64, Self)>, total: u64) -> Self {
        let sum: f64 = parts.iter().map(|(weight, _)| weight).sum();
        let (mut weight_so_far, mut start) = (0.0, 0);
        let quotas = parts.into_iter().map(|(weight, part)| {
            weight_so_far += weight;
            let end = (weight_so_far / sum * total as f64).round() as u64;
            Quota { indices: replace(&mut start, end)..end, part }
        });
        Self::Quotas(quotas.collect())
    }

    pub(crate) fn len(&self) -> u64 {
        match self {
            Self::Once(ids) => ids.len(),
            Self::Quotas(quotas) => quotas.last().map_or(0, |quota| quota.indices.end),
            Self::Proportional { draws, .. } => *draws,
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
            Self::Proportional { ids, ends, draws } => {
                // Evenly spaced draws give each record its share to within one. The golden ratio
                // shifts them from epoch to epoch, so that the remainders even out too.
                let shift = (epoch + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32;
                let share = u128::from(index) << 32 | u128::from(shift);
                let point = (share * u128::from(ends[ends.len() - 1]) / u128::from(*draws)) >> 32;
                return ids.get(ends.partition_point(|&end| u128::from(end) <= point) as u64);
            }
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

    /// The parts that are not made of others, each with its draws in an epoch.
    pub(super) fn leaves(&self) -> Vec<(f64, &Self)> {
        let Self::Quotas(quotas) = self else { return vec![(self.len() as f64, self)] };
        let mut leaves = Vec::new();
        for Quota { indices, part } in quotas {
            let rounds = (indices.end - indices.start) as f64 / part.len() as f64;
            leaves.extend(part.leaves().into_iter().map(|(draws, leaf)| (draws * rounds, leaf)));
        }
        leaves
    }

    /// The records of a sampler that is not made of others.
    fn ids(&self) -> &Ids {
        match self {
            Self::Once(ids) | Self::Proportional { ids, .. } => ids,
            Self::Quotas(_) => unreachable!("it is made of others"),
        }
    }

    /// Every record that it may draw.
    pub(crate) fn all_ids(&self) -> impl Iterator<Item = u64> {
        self.leaves().into_iter().flat_map(|(_, leaf)| leaf.ids().iter())
    }

    /// One sampler for each of `count` groups. A record is drawn as often as before, to within the
    /// rounding of its part's draws in its group.
    pub(crate) fn split(&self, count: usize, group_of: impl Fn(u64) -> usize) -> Vec<Self> {
        let mut groups: Vec<Vec<Quota>> = (0..count).map(|_| Vec::new()).collect();
        for (draws, leaf) in self.leaves() {
            let ends = if let Self::Proportional { ends, .. } = leaf { &ends[..] } else { &[] };
            let (mut members, mut before) = (vec![(Vec::new(), Vec::new()); count], 0);
            for (index, id) in leaf.ids().iter().enumerate() {
                let (ids, weights) = &mut members[group_of(id)];
                ids.push(id);
                weights
                    .extend(ends.get(index).map(|&end| (end - replace(&mut before, end)) as f64));
            }
            let whole = ends.last().copied().unwrap_or(leaf.len()) as f64;
            for (quotas, (ids, weights)) in groups.iter_mut().zip(members) {
                let weight = if ends.is_empty() { ids.len() as f64 } else { weights.iter().sum() };
                if weight == 0.0 {
                    continue;
                }
                let (ids, draws) = (Ids::Listed(ids.into()), (draws * weight / whole).round());
                let draws = (draws as u64).max(1);
                let part = match ends.is_empty() {
                    true => Self::Once(ids),
                    false => Self::proportional(ids, &weights, draws),
                };
                let start = quotas.last().map_or(0, |quota| quota.indices.end);
                quotas.push(Quota { indices: start..start + draws, part });
            }
        }
        let joined = |mut quotas: Vec<Quota>| match self {
            Self::Quotas(_) => Self::Quotas(quotas),
            _ => quotas.pop().map_or(Self::Once(Ids::All(0..0)), |only| only.part),
        };
        groups.into_iter().map(joined).collect()
    }

    /// A hash that differs when the epochs do.
    pub(crate) fn digest(&self, key: Key) -> Key {
        match self {
            Self::Once(Ids::All(range)) => key.named("all").with(range.start).with(range.end),
            Self::Once(Ids::Listed(ids)) => {
                ids.iter().fold(key.named("listed"), |key, &id| key.with(id))
            }
            Self::Proportional { ids, ends, draws } => ids
                .iter()
                .zip(ends)
                .fold(key.named("proportional").with(*draws), |key, (id, &end)| {
                    key.with(id).with(end)
                }),
            Self::Quotas(quotas) => quotas.iter().fold(key.named("quotas"), |key, quota| {
                quota.part.digest(key.with(quota.indices.end))
            }),
        }
    }
}
