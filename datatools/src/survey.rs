//! Which features some shards have, and which of those hold images.

use std::collections::BTreeMap;

use infeed_codec::Format;
use infeed_engine::Result;
use infeed_formats::{Example, ShardSet};

use crate::control::Control;
use crate::ordered::for_each_in_order;
use crate::records::{all_features, raw_form, split_damage, with_payload};

/// What a feature holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Holds {
    EncodedImages,
    RawImages,
    Other,
}

/// What was seen of one feature's strings, but for empty ones.
#[derive(Clone, Copy, Default)]
pub struct Seen {
    values: usize,
    encoded: usize,
    raw: usize,
    /// The first record that has one.
    pub first: Option<u64>,
}

impl Seen {
    pub fn holds(&self) -> Holds {
        // Raw pixels or text may happen to start like an image, but not often.
        match self.values {
            1.. if self.encoded * 4 >= self.values => Holds::EncodedImages,
            1.. if self.raw * 2 > self.values => Holds::RawImages,
            _ => Holds::Other,
        }
    }

    fn add(&mut self, other: Self) {
        self.values += other.values;
        self.encoded += other.encoded;
        self.raw += other.raw;
        self.first = self.first.or(other.first);
    }
}

/// Some records of every shard.
pub fn some_records(set: &ShardSet) -> Vec<u64> {
    let per_shard = (64 / set.shards().len().max(1) as u64).max(2);
    let spread = set.shards().iter().flat_map(|shard| {
        let count = shard.records().min(per_shard);
        (0..count).map(move |at| shard.first_record() + at * shard.records() / count)
    });
    spread.collect()
}

/// The features of these records. Damaged ones show none.
pub fn survey(set: &ShardSet, ids: &[u64], control: &Control) -> Result<BTreeMap<String, Seen>> {
    let look = |(): &mut (), at: usize| {
        control.check_stop()?;
        let features = with_payload(set, ids[at], |payload| features_of(payload, ids[at]));
        Ok(split_damage(features)?.unwrap_or_default())
    };
    let mut all = BTreeMap::<_, Seen>::new();
    for_each_in_order(ids.len(), set.threads_for(control.threads()?), look, |features| {
        features.into_iter().for_each(|(name, seen)| all.entry(name).or_default().add(seen));
        Ok(())
    })?;
    Ok(all)
}

fn features_of(payload: &[u8], id: u64) -> Vec<(String, Seen)> {
    let Some(example) = Example::recognise(payload) else { return Vec::new() };
    let features = all_features(&example).map(|(name, feature)| {
        let mut seen = Seen::default();
        for value in feature.bytes().filter(|value| !value.is_empty()) {
            let encoded = Format::of(value).is_some().into();
            let raw = raw_form(name, value, &example).is_some().into();
            seen.add(Seen { values: 1, encoded, raw, first: Some(id) });
        }
        (name.to_owned(), seen)
    });
    features.collect()
}
