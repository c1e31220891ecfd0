//! A snapshot of a dataset: its shards as they were on opening, and the records that it keeps.

mod cell;
mod choice;
mod choose;
mod column;
mod features;
pub(crate) mod folds;
mod numbering;
mod scan;
mod tree;

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

use infeed_augment::Key;
use infeed_formats::{OpenOptions, ShardSet, resolve_in};
use infeed_runtime::Thousands;
use infeed_runtime::sync::Mutex;
use infeed_storage::{Kind, Storage};

use choice::Choice;
pub(crate) use features::{Features, Names};
pub(crate) use numbering::Numbering;
use tree::{Tree, leaves};

use crate::order::{DatasetIdentity, Ids, Order};
use crate::spec::Spec;
use crate::{Dataset, Error, Result, system};

/// The shards of each dataset that names some.
pub(crate) type Listing = Vec<Vec<PathBuf>>;

/// The records of a [`Dataset`], indexed and ready to read.
#[derive(Clone)]
pub struct Records {
    name: String,
    listing: Arc<Listing>,
    shards: Arc<ShardSet>,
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
        let files = leaves
            .iter()
            .zip(&listing)
            .flat_map(|(leaf, paths)| paths.iter().map(|path| (path, Some(leaf.sources().0))));
        let shards = ShardSet::open_as(files, &storage, options).map_err(Error::storage)?;
        let tree = Tree::new(dataset, 0, &mut listing.iter().map(Vec::len));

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
        let (name, names) = (name(&leaves), tree.names.into());
        Ok(Self { name, listing: listing.into(), shards: shards.into(), names, choice })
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
        let fetched = self.shards.fetch(self.choice.ids.get(index));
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

    pub(crate) fn listing(&self) -> &Listing {
        &self.listing
    }

    /// The order in which a pipeline reads these records.
    pub(crate) fn order(&self, spec: &Spec) -> Result<Order> {
        let identity = DatasetIdentity {
            shards: self.shards.shards().len(),
            records: self.shards.len(),
            contents: self.shards.fingerprint(),
            selection: self.choice.digest,
        };
        let order = match (self.choice.sampler.len(), self.shards.len()) {
            (0, 0) => Err(Error::data(
                "the shards hold no records; check that they were written to the end",
            )),
            (0, all) => Err(Error::data(format!(
                "the selection keeps none of the {} records; loosen it",
                Thousands(all)
            ))),
            _ => Order::new(spec, &self.choice.sampler, identity),
        };
        order.map_err(|error| error.at(&self.name))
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

/// Parts of a mixture that name the same sources share one listing, and so see the same shards.
fn list(leaves: &[&Dataset], storage: &Storage) -> Result<Listing> {
    let mut listed = HashMap::new();
    for leaf in leaves {
        let (_, sources) = leaf.sources();
        if !listed.contains_key(sources) {
            listed.insert(sources, resolve_in(sources, storage).map_err(Error::storage)?);
        }
    }
    Ok(leaves.iter().map(|leaf| listed[leaf.sources().1].clone()).collect())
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

fn name(leaves: &[&Dataset]) -> String {
    let mut sources = leaves.iter().flat_map(|leaf| leaf.sources().1);
    let first = sources.next().cloned().unwrap_or_default();
    match sources.count() {
        0 => first,
        others => format!("{first} and {others} more"),
    }
}
