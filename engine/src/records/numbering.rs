//! From a record's id in a pipeline's dataset to its index in that dataset, or in another.

use std::collections::HashMap;

use infeed_formats::{OpenOptions, ShardInfo};
use infeed_storage::Storage;

use super::{LastChoice, Listing, Records, leaves, list};
use crate::{Dataset, Error, Result};

/// Where a pipeline's records stand in the dataset of a `RecordIndex` field.
pub(crate) struct Numbering {
    own: Records,
    other: Option<OtherDataset>,
}

struct OtherDataset {
    records: Records,
    /// For each of the pipeline's shards, the id of its first record in each copy of it here.
    copies: Vec<Vec<u64>>,
}

impl Numbering {
    /// The indices of the pipeline's own dataset.
    pub(crate) fn own(own: &Records) -> Self {
        Self { own: own.clone(), other: None }
    }

    /// Opens `other`, from an earlier listing if there is one. It must have all of `own`'s records.
    pub(crate) fn open(
        (dataset, own): (&Dataset, &Records),
        other: &Dataset,
        listing: Option<Listing>,
        options: &OpenOptions,
    ) -> Result<Self> {
        let listing = listing.map_or_else(|| list_beside(other, dataset, own), Ok)?;
        let records = Records::open(other, Some(listing), options, &LastChoice::default())?;
        let copies = copies(own.shards.shards(), records.shards.shards());
        let name = records.name.clone();
        let numbering = Self { own: own.clone(), other: Some(OtherDataset { records, copies }) };
        match own.ids().find(|&id| numbering.index_of(id).is_none()) {
            None => Ok(numbering),
            Some(id) => Err(Error::spec(format!(
                "{} is not in the dataset of {name} that was given as `of`; give one that has all \
                 the pipeline's records, or leave `of` out",
                own.shards.place(id)
            ))),
        }
    }

    /// The index of one of the records that the pipeline reads.
    pub(crate) fn index_of(&self, id: u64) -> Option<u64> {
        let Some(OtherDataset { records, copies }) = &self.other else {
            return Some(self.own.chosen().rank(id));
        };
        let shard = self.own.shards.shard_of(id);
        let within_shard = id - self.own.shards.shards()[shard].first_record();
        let chosen = records.chosen();
        copies[shard].iter().map(|first| first + within_shard).find_map(|id| {
            let index = chosen.rank(id);
            (index < chosen.len() && chosen.get(index) == id).then_some(index)
        })
    }

    /// The other dataset's shards, if there is one.
    pub(crate) fn listing(&self) -> impl Iterator<Item = &Vec<std::path::PathBuf>> {
        self.other.iter().flat_map(|other| other.records.listing())
    }
}

/// Sources that the pipeline names too are not listed again, since a shard may have appeared.
fn list_beside(other: &Dataset, dataset: &Dataset, own: &Records) -> Result<Listing> {
    let sources = leaves(dataset).into_iter().map(|leaf| leaf.sources().1);
    let known: HashMap<_, _> = sources.zip(own.listing()).collect();
    let storage = Storage::default();
    let listed = |leaf: &Dataset| match known.get(leaf.sources().1) {
        Some(&paths) => Ok(paths.clone()),
        None => Ok(list(&[leaf], &storage)?.concat()),
    };
    leaves(other).into_iter().map(listed).collect()
}

/// Matches shards by contents, since one file has many names. A copy under the same name comes first.
fn copies(own: &[ShardInfo], others: &[ShardInfo]) -> Vec<Vec<u64>> {
    let contents = |shard: &ShardInfo| (shard.fingerprint(), shard.records());
    let mut by_contents = HashMap::<_, Vec<_>>::new();
    for shard in others {
        by_contents.entry(contents(shard)).or_default().push(shard);
    }
    let copies_of = |shard: &ShardInfo| {
        let mut copies = by_contents.get(&contents(shard)).cloned().unwrap_or_default();
        copies.sort_by_key(|copy| copy.path() != shard.path());
        copies.into_iter().map(ShardInfo::first_record).collect()
    };
    own.iter().map(copies_of).collect()
}
