//! A dataset, opened: its shards, and the records that its selections keep.

mod choose;
mod column;
pub(crate) mod folds;
mod source;

use std::path::PathBuf;
use std::sync::Arc;

use infeed_formats::Thousands;
use infeed_formats::{Cache, IoMode, OpenOptions, ShardSet};

use choose::{Choice, Chooser};
pub(crate) use source::{Features, Source};

use crate::order::{Ids, Sampler};
use crate::{Dataset, Error, Result, system};

/// The records of a [`Dataset`], indexed and ready to read.
#[derive(Clone)]
pub struct Records {
    name: String,
    listing: Arc<[Vec<PathBuf>]>,
    cache: Cache,
    shards: Arc<ShardSet>,
    choice: Arc<Choice>,
}

/// The last selection made, which is costly for millions of records and rarely changes.
#[derive(Default)]
pub(crate) struct ChoiceMemo(infeed_tensor::sync::Mutex<Option<Arc<Choice>>>);

impl Dataset {
    /// Finds the shards, and indexes those that the cache does not know yet.
    pub fn open(&self) -> Result<Records> {
        self.check()?;
        let options = OpenOptions { threads: system::cores(), ..OpenOptions::default() };
        Records::open(self, None, options, &ChoiceMemo::default())
    }
}

impl Records {
    pub(crate) fn open(
        dataset: &Dataset,
        listing: Option<Vec<Vec<PathBuf>>>,
        options: OpenOptions,
        memo: &ChoiceMemo,
    ) -> Result<Self> {
        let leaves = leaves(dataset);
        let resolved = leaves.iter().map(|leaf| infeed_formats::resolve(&leaf.tfrecord));
        let paths = listing.map_or_else(|| resolved.collect(), Ok).map_err(Error::storage)?;
        let shards = Arc::new(ShardSet::open(&paths.concat(), &options).map_err(Error::storage)?);
        let chooser = Chooser::new(&shards, &options, paths.iter().map(Vec::len).collect());
        // Never wait for the memo: after a fork, the thread that held it may be gone.
        let remembered = memo.0.try_lock().and_then(|last| last.clone());
        let choice = match remembered
            .filter(|choice| choice.inputs == chooser.inputs() && !choice.met_damage)
        {
            Some(choice) => choice,
            None => Arc::new(chooser.choose(dataset)?),
        };
        if let Some(mut last) = memo.0.try_lock() {
            *last = Some(Arc::clone(&choice));
        }
        Ok(Self {
            name: name(&leaves),
            listing: paths.into(),
            cache: options.cache,
            shards,
            choice,
        })
    }

    /// The number of records, after any selection.
    pub fn len(&self) -> u64 {
        self.choice.ids.len()
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Each record's number over all shards before any selection, as in [`Batch::ids`].
    ///
    /// [`Batch::ids`]: crate::Batch::ids
    pub fn ids(&self) -> impl Iterator<Item = u64> {
        self.choice.ids.iter()
    }

    /// The payload of the record at `index`, with its checksums verified.
    pub fn record(&self, index: u64) -> Result<Vec<u8>> {
        if index >= self.len() {
            let count = Thousands(self.len());
            return Err(Error::spec(format!("{}: no record {index} among {count}", self.name)));
        }
        let fetched = self.shards.fetch(self.choice.ids.get(index), IoMode::Read);
        fetched.and_then(|fetched| fetched.to_vec()).map_err(Error::storage)
    }

    /// The size of all shards' files.
    pub fn stored_bytes(&self) -> u64 {
        self.shards.shards().iter().map(|shard| shard.bytes()).sum()
    }

    #[doc(hidden)]
    pub fn shards(&self) -> &Arc<ShardSet> {
        &self.shards
    }

    pub(crate) fn listing(&self) -> &[Vec<PathBuf>] {
        &self.listing
    }

    /// The dataset as the user wrote it, for messages.
    pub(crate) fn name(&self) -> &str {
        &self.name
    }

    pub(crate) fn why_empty(&self) -> String {
        match self.shards.len() {
            0 => "the shards hold no records; check that they were written to the end".into(),
            all => format!("the selection keeps none of the {} records; loosen it", Thousands(all)),
        }
    }

    /// Whether bad records may have changed which others a selection keeps.
    pub(crate) fn selection_met_damage(&self) -> bool {
        self.choice.met_damage
    }

    pub(crate) fn cache(&self) -> &Cache {
        &self.cache
    }

    pub(crate) fn chosen(&self) -> &Ids {
        &self.choice.ids
    }

    pub(crate) fn sampler(&self) -> &Arc<Sampler> {
        &self.choice.sampler
    }

    pub(crate) fn selection_digest(&self) -> u64 {
        self.choice.digest
    }

    pub(crate) fn sources(&self) -> &[Source] {
        &self.choice.sources
    }
}

impl std::fmt::Debug for Records {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Records({} of {})", self.len(), self.name)
    }
}

/// The datasets that name shards themselves, in order.
fn leaves(dataset: &Dataset) -> Vec<&Dataset> {
    if dataset.mixture.is_empty() {
        vec![dataset]
    } else {
        dataset.mixture.iter().flat_map(leaves).collect()
    }
}

fn name(leaves: &[&Dataset]) -> String {
    let mut sources = leaves.iter().flat_map(|leaf| &leaf.tfrecord);
    let first = sources.next().cloned().unwrap_or_default();
    match sources.count() {
        0 => first,
        others => format!("{first} and {others} more"),
    }
}
