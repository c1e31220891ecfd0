//! From a record's id in a pipeline's dataset to its index in that dataset, or in another.

use std::collections::HashMap;

use infeed_formats::{Format, OpenOptions, ShardInfo};
use infeed_storage::Storage;

use super::{LastChoice, Leaf, Listing, Records, leaves};
use crate::{Dataset, Error, Result};

/// Where a pipeline's records stand in the dataset of a `RecordIndex` field.
pub(crate) struct Numbering {
    own: Records,
    other: Option<OtherDataset>,
    /// Where the numbered dataset has an order of its own: the first index of each of its ids.
    taken: Option<HashMap<u64, u64>>,
}

struct OtherDataset {
    records: Records,
    /// For each of the pipeline's shards, the id of its first record in each copy of it here.
    copies: Vec<Vec<u64>>,
}

impl Numbering {
    /// The indices of the pipeline's own dataset.
    pub(crate) fn own(own: &Records) -> Self {
        Self { own: own.clone(), other: None, taken: first_indices(own) }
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
        let (name, taken) = (records.name.clone(), first_indices(&records));
        let numbering =
            Self { own: own.clone(), other: Some(OtherDataset { records, copies }), taken };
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
            return self.index_in(&self.own, id);
        };
        let shard = self.own.shards.shard_of(id);
        let within_shard = id - self.own.shards.shards()[shard].first_record();
        copies[shard].iter().find_map(|first| self.index_in(records, first + within_shard))
    }

    fn index_in(&self, records: &Records, id: u64) -> Option<u64> {
        match &self.taken {
            Some(indices) => indices.get(&id).copied(),
            None => records.chosen().contains(id).then(|| records.chosen().rank(id)),
        }
    }

    /// The other dataset's shards, if there is one.
    pub(crate) fn listing(&self) -> impl Iterator<Item = &Vec<std::path::PathBuf>> {
        self.other.iter().flat_map(|other| other.records.listing())
    }
}

fn first_indices(records: &Records) -> Option<HashMap<u64, u64>> {
    let order = records.choice.order.as_ref()?;
    Some((0..order.len()).rev().map(|index| (order.get(index), index)).collect())
}

/// Sources that the pipeline names too are not listed again, since a shard may have appeared.
fn list_beside(other: &Dataset, dataset: &Dataset, own: &Records) -> Result<Listing> {
    let (own_leaves, storage) = (leaves(dataset), Storage::default());
    let known: HashMap<_, _> = own_leaves.iter().map(Leaf::key).zip(own.listing()).collect();
    let listed = |leaf: &Leaf| {
        known.get(&leaf.key()).map_or_else(|| leaf.list(&storage), |&it| Ok(it.clone()))
    };
    leaves(other).iter().map(listed).collect()
}

/// Matches shards by contents, since one file has many names. The same file comes first.
fn copies(own: &[ShardInfo], others: &[ShardInfo]) -> Vec<Vec<u64>> {
    let version = |shard: &ShardInfo| shard.source().file().version();
    let contents = |shard: &ShardInfo| {
        // Python objects of one length have the same fingerprint.
        let object = (shard.source().format() == Format::Computed).then(|| version(shard));
        (shard.fingerprint(), shard.records(), object)
    };
    let mut by_contents = HashMap::<_, Vec<_>>::new();
    for shard in others {
        by_contents.entry(contents(shard)).or_default().push(shard);
    }
    let copies_of = |shard: &ShardInfo| {
        let mut copies = by_contents.get(&contents(shard)).cloned().unwrap_or_default();
        copies.sort_by_key(|copy| (copy.path() != shard.path(), version(copy) != version(shard)));
        copies.into_iter().map(ShardInfo::first_record).collect()
    };
    own.iter().map(copies_of).collect()
}
