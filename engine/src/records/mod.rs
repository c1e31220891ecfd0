//! A snapshot of a dataset: its shards as they were on opening, and the records that it keeps.

mod cell;
mod choice;
mod choose;
mod column;
pub(crate) mod encodings;
mod features;
pub(crate) mod folds;
mod join;
mod leaves;
mod numbering;
mod scan;
mod sizes;
mod splits;
mod tree;

use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use infeed_augment::Key;
use infeed_formats::{OpenOptions, Schema, ShardSet};
use infeed_runtime::Thousands;
use infeed_runtime::sync::Mutex;
use infeed_storage::{Kind, Storage};

use choice::Choice;
pub(crate) use features::{Features, Names};
pub use leaves::register_producer;
use leaves::{Leaf, leaves, list};
pub(crate) use numbering::Numbering;
pub(crate) use sizes::{Measure, UNKNOWN_SIZE};
use tree::Tree;

use crate::order::{DatasetIdentity, Ids, Sampler};
use crate::{Dataset, Error, Result, system};

/// The shards of each dataset that names some.
pub(crate) type Listing = Vec<Vec<PathBuf>>;

/// The records of a [`Dataset`], indexed and ready to read.
#[derive(Clone)]
pub struct Records {
    name: String,
    listing: Arc<Listing>,
    shards: Arc<ShardSet>,
    /// The shards of each item of the listing.
    leaves: Arc<[Range<usize>]>,
    names: Arc<[Names]>,
    choice: Arc<Choice>,
}

/// The last choice of records and its key, for when the cache cannot keep it.
#[derive(Default)]
pub(crate) struct LastChoice(Mutex<Option<(u64, Arc<Choice>)>>);

impl Dataset {
    /// Finds the shards, and indexes those that the cache does not know yet.
    pub fn open(&self) -> Result<Records> {
        self.check()?;
        let options = OpenOptions { threads: system::default_threads(), ..OpenOptions::default() };
        Records::open(self, None, &options, &LastChoice::default())
    }
}

/// Takes a dataset's part off the front of a listing of several.
pub(crate) fn take_listing(listing: &mut Listing, dataset: &Dataset) -> Listing {
    listing.drain(..leaves(dataset).len().min(listing.len())).collect()
}

impl Records {
    /// Opens the shards that the dataset names now, or else those of an earlier listing.
    pub(crate) fn open(
        dataset: &Dataset,
        listing: Option<Listing>,
        options: &OpenOptions,
        last: &LastChoice,
    ) -> Result<Self> {
        // It keeps the listing's connections, and what the listing said, for the shards.
        let (storage, leaves) = (Storage::default(), leaves(dataset));
        let listing = listing.map_or_else(|| list(&leaves, &storage), Ok)?;
        crate::spec::ensure(listing.len() == leaves.len(), "the listing is another dataset's")?;
        let options = &options.for_new_dataset();
        let sources = leaves::open(&leaves, &listing, &storage, options)?;
        let tree = Tree::new(dataset, 0, &mut sources.iter().map(Vec::len));
        let mut sources = sources.concat();
        let tables = join::apply(&tree, &mut sources, &options.cache)?;
        let shards = ShardSet::of(sources, options.cache.clone());

        let key = choice_key(dataset, &listing, &shards);
        // Never wait for the lock: after a fork, the thread that held it may be gone.
        let remembered = last.0.try_lock().and_then(|last| last.clone()).filter(|it| it.0 == key);
        let choice = match remembered {
            Some((_, choice)) => choice,
            None => Arc::new(load_or_choose(key, &tree, &shards, options)?),
        };
        if let Some(mut last) = last.0.try_lock().filter(|_| !choice.met_damage) {
            *last = Some((key, Arc::clone(&choice)));
        }
        join::report(&tree, &tables, &shards, &choice.ids, options.threads)?;
        let name = name(&leaves);
        if !options.is_quiet
            && let Err(cause) = Schema::common_classes(Schema::held_by(shards.shards()))
        {
            infeed_runtime::warn(&format!("{name}: {cause}"));
        }
        let leaves =
            tree.nodes().into_iter().flat_map(|node| &node.leaves).map(|it| it.1.clone()).collect();
        Ok(Self {
            name,
            listing: listing.into(),
            shards: shards.into(),
            leaves,
            names: tree.names.into(),
            choice,
        })
    }

    /// The number of records, after any selection.
    pub fn len(&self) -> u64 {
        self.choice.in_order().len()
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Each record's number over all shards before any selection, as in [`Batch::ids`].
    ///
    /// [`Batch::ids`]: crate::Batch::ids
    pub fn ids(&self) -> impl Iterator<Item = u64> {
        self.choice.in_order().iter()
    }

    /// The payload of the record at `index`, with its checksums verified.
    pub fn record(&self, index: u64) -> Result<Vec<u8>> {
        if index >= self.len() {
            let count = Thousands(self.len());
            return Err(Error::spec(format!("{}: no record {index} among {count}", self.name)));
        }
        let fetched = self.shards.fetch(self.choice.in_order().get(index));
        fetched.and_then(|fetched| fetched.to_vec()).map_err(Error::storage)
    }

    /// The name of each label, from 0; none if the source has no names.
    ///
    /// It fails if the parts of a mixture give one number different names.
    pub fn classes(&self) -> Result<Vec<String>> {
        let schemas: Vec<_> = self.schemas().collect();
        Schema::common_classes(schemas.iter().chain(Schema::held_by(self.shards.shards())))
            .map_err(|cause| Error::data(cause).at(&self.name))
    }

    /// What each of the sources says of its features.
    #[doc(hidden)]
    pub fn schemas(&self) -> impl Iterator<Item = Schema> {
        self.leaves.iter().map(|shards| Schema::of(&self.shards.shards()[shards.clone()]))
    }

    /// The size of all shards' files.
    pub fn stored_bytes(&self) -> u64 {
        self.shards.shards().iter().map(|shard| shard.bytes()).sum()
    }

    #[doc(hidden)]
    pub fn shards(&self) -> &Arc<ShardSet> {
        &self.shards
    }

    pub(crate) fn listing(&self) -> &Listing {
        &self.listing
    }

    /// What a state knows of these records.
    pub(crate) fn identity(&self) -> DatasetIdentity {
        DatasetIdentity {
            shards: self.shards.shards().len(),
            records: self.shards.len(),
            contents: self.shards.fingerprint(),
            selection: self.choice.digest,
            tokenizers: 0,
            batching: 0,
        }
    }

    /// What messages call the dataset.
    pub(crate) fn name(&self) -> &str {
        &self.name
    }

    /// The records of an epoch, unless there are none.
    pub(crate) fn sampler(&self) -> Result<&Arc<Sampler>> {
        let cause = match (self.choice.sampler.len(), self.shards.len()) {
            (0, 0) => "the shards hold no records; check that they were written to the end".into(),
            (0, all) => {
                format!("the selection keeps none of the {} records; loosen it", Thousands(all))
            }
            _ => return Ok(&self.choice.sampler),
        };
        Err(Error::data(cause).at(&self.name))
    }

    /// Whether bad records may have changed which others a selection keeps.
    pub(crate) fn selection_met_damage(&self) -> bool {
        self.choice.met_damage
    }

    pub(crate) fn chosen(&self) -> &Ids {
        &self.choice.ids
    }

    pub(crate) fn selection_digest(&self) -> u64 {
        self.choice.digest
    }

    /// What the pipeline calls the features, in each run of shards.
    pub(crate) fn names(&self) -> &[Names] {
        &self.names
    }

    /// The features in a payload from one of the shards.
    pub(crate) fn features<'a>(&'a self, shard: usize, payload: &'a [u8]) -> Result<Features<'a>> {
        Features::parse(payload, Names::of(&self.names, shard))
    }
}

impl std::fmt::Debug for Records {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Records({} of {})", self.len(), self.name)
    }
}

/// A digest of all that a choice of records depends on.
fn choice_key(dataset: &Dataset, listing: &Listing, shards: &ShardSet) -> u64 {
    // TOML, unlike JSON, tells a bound of infinity from one of minus infinity.
    let spec = Key::new(0).named(toml::to_string(dataset).expect("a checked dataset is TOML"));
    let counts = listing.iter().fold(spec, |key, paths| key.with(paths.len() as u64));
    shards
        .shards()
        .iter()
        .fold(counts, |key, it| key.with(it.fingerprint()).with(it.version()))
        .bits()
}

fn load_or_choose(
    key: u64,
    tree: &Tree,
    shards: &ShardSet,
    options: &OpenOptions,
) -> Result<Choice> {
    let cache = tree.selects().then(|| shards.cache());
    if let Some(choice) = cache.and_then(|it| Choice::decode(&it.load(Kind::Selection, key)?)) {
        return Ok(choice);
    }
    let choice = choose::choose(tree, shards, options)?;
    if let Some(cache) = cache.filter(|_| !choice.met_damage) {
        cache.store(Kind::Selection, key, &choice.encode());
    }
    Ok(choice)
}

fn name(leaves: &[Leaf]) -> String {
    let mut sources = leaves.iter().flat_map(|leaf| &leaf.part.sources);
    let first = sources.next().cloned().unwrap_or_default();
    match sources.count() {
        0 => first,
        others => format!("{first} and {others} more"),
    }
}
