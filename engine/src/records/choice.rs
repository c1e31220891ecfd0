//! The records that a dataset keeps, and their form in the cache.
//!
//! That form is little-endian `u64`s: the digest, the ids, their order if they have one, and the
//! sampler unless it takes each of the ids once.

use std::sync::Arc;

use crate::order::{Ids, Quota, Sampler};

const RANGE: u64 = 0;
const LIST: u64 = 1;
const QUOTAS: u64 = 2;
const PROPORTIONAL: u64 = 3;
const ORDER: u64 = 4;

/// The records that a dataset keeps, and how an epoch draws from them.
#[derive(Debug, PartialEq)]
pub(super) struct Choice {
    pub(super) ids: Ids,
    /// The same as they were taken, if that is not once each and rising.
    pub(super) order: Option<Ids>,
    pub(super) sampler: Arc<Sampler>,
    /// What saved states hold of the sampler.
    pub(super) digest: u64,
    /// Whether bad records may have changed which others were chosen. Such a choice is not kept.
    pub(super) met_damage: bool,
}

impl Choice {
    /// The dataset's records, index by index.
    pub(super) fn in_order(&self) -> &Ids {
        self.order.as_ref().unwrap_or(&self.ids)
    }

    pub(super) fn encode(&self) -> Vec<u8> {
        let mut bytes = self.digest.to_le_bytes().to_vec();
        encode_ids(&self.ids, &mut bytes);
        if let Some(order) = &self.order {
            put(&[ORDER], &mut bytes);
            encode_ids(order, &mut bytes);
        }
        if !matches!(&*self.sampler, Sampler::Once(ids) if *ids == self.ids) {
            encode_sampler(&self.sampler, &mut bytes);
        }
        bytes
    }

    pub(super) fn decode(bytes: &[u8]) -> Option<Self> {
        let mut words = Words(bytes.as_chunks().0);
        let (digest, ids) = (words.next()?, words.ids()?);
        let order = if words.skip(ORDER) { Some(words.ids()?) } else { None };
        let sampler =
            if words.0.is_empty() { Sampler::Once(ids.clone()) } else { words.sampler()? };
        Some(Self { ids, order, sampler: sampler.into(), digest, met_damage: false })
    }
}

fn put(words: &[u64], bytes: &mut Vec<u8>) {
    bytes.extend(words.iter().flat_map(|word| word.to_le_bytes()));
}

fn encode_ids(ids: &Ids, bytes: &mut Vec<u8>) {
    match ids {
        Ids::All(range) => put(&[RANGE, range.start, range.end], bytes),
        Ids::Listed(ids) => {
            put(&[LIST, ids.len() as u64], bytes);
            put(ids, bytes);
        }
    }
}

fn encode_sampler(sampler: &Sampler, bytes: &mut Vec<u8>) {
    match sampler {
        Sampler::Once(ids) => encode_ids(ids, bytes),
        Sampler::Proportional { ids, ends, draws } => {
            put(&[PROPORTIONAL, *draws], bytes);
            encode_ids(ids, bytes);
            put(ends, bytes);
        }
        Sampler::Quotas(quotas) => {
            put(&[QUOTAS, quotas.len() as u64], bytes);
            for Quota { indices, part } in quotas {
                put(&[indices.start, indices.end], bytes);
                encode_sampler(part, bytes);
            }
        }
    }
}

struct Words<'a>(&'a [[u8; 8]]);

impl Words<'_> {
    fn next(&mut self) -> Option<u64> {
        self.0.split_off_first().copied().map(u64::from_le_bytes)
    }

    /// Passes over the next word if it is this tag.
    fn skip(&mut self, tag: u64) -> bool {
        self.0.first() == Some(&tag.to_le_bytes()) && self.next().is_some()
    }

    fn ids(&mut self) -> Option<Ids> {
        match (self.next()?, self.next()?) {
            (RANGE, start) => Some(Ids::All(start..self.next()?)),
            (LIST, len) => {
                let ids = self.0.split_off(..len as usize)?;
                Some(Ids::Listed(ids.iter().map(|&id| u64::from_le_bytes(id)).collect()))
            }
            _ => None,
        }
    }

    fn sampler(&mut self) -> Option<Sampler> {
        if self.skip(PROPORTIONAL) {
            let (draws, ids) = (self.next()?, self.ids()?);
            let ends = (0..ids.len()).map(|_| self.next()).collect::<Option<_>>()?;
            return Some(Sampler::Proportional { ids, ends, draws });
        }
        if !self.skip(QUOTAS) {
            return self.ids().map(Sampler::Once);
        }
        let count = self.next()?;
        let quota = |_| Some(Quota { indices: self.next()?..self.next()?, part: self.sampler()? });
        (0..count).map(quota).collect::<Option<_>>().map(Sampler::Quotas)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_shape_of_choice_comes_back_from_the_cache_as_it_was() {
        let listed = |ids: &[u64]| Ids::Listed(ids.into());
        let classes =
            vec![(1.0, Sampler::Once(listed(&[1, 7]))), (1.0, Sampler::Once(listed(&[4])))];
        let parts =
            vec![(3.0, Sampler::weighted(classes, 4)), (1.0, Sampler::Once(Ids::All(8..9)))];
        for (ids, order, sampler) in [
            (Ids::All(2..5), None, Sampler::Once(Ids::All(2..5))),
            (listed(&[]), None, Sampler::Once(listed(&[]))),
            (listed(&[1, 4, 7, 8]), None, Sampler::weighted(parts, 100)),
            (
                listed(&[1, 4]),
                Some(listed(&[4, 1, 4])),
                Sampler::proportional(listed(&[4, 1, 4]), &[1.0, 0.0, 2.5], 9),
            ),
        ] {
            let choice =
                Choice { ids, order, sampler: sampler.into(), digest: 77, met_damage: false };
            assert_eq!(Choice::decode(&choice.encode()), Some(choice));
        }
    }
}
