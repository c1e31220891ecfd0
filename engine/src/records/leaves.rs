//! The datasets that name sources themselves: listing them, and opening what they name.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock, Weak};

use infeed_catalog::open_folder;
use infeed_formats::{
    Computed, Format, OpenOptions, Part, Producer, RecordSource, check_one_split, derive_features,
    open_shards, resolve_in,
};
use infeed_runtime::sync::Mutex;
use infeed_storage::Storage;

use super::Listing;
use crate::{Dataset, Error, Result};

/// What each `from_python` key in a spec stands for, as long as its owner keeps that.
static PRODUCERS: LazyLock<Mutex<HashMap<String, Weak<dyn Producer>>>> =
    LazyLock::new(Mutex::default);

/// Lets specs name a producer. The key must never have stood for another, since it also tells the
/// cache which data this is.
pub fn register_producer(key: String, producer: &Arc<dyn Producer>) {
    let mut all = PRODUCERS.lock();
    all.retain(|_, it| it.strong_count() > 0);
    all.insert(key, Arc::downgrade(producer));
}

/// Some of a dataset's sources, which are listed together.
pub(super) struct Leaf<'a> {
    dataset: &'a Dataset,
    format: Format,
    pub(super) part: Part,
}

/// In the order of their records.
pub(super) fn leaves(dataset: &Dataset) -> Vec<Leaf<'_>> {
    let Some((format, sources)) = dataset.sources() else {
        return dataset.mixture.iter().flat_map(leaves).collect();
    };
    let parts = match format {
        Format::Folder | Format::Computed => vec![Part::whole(sources)],
        _ => Part::all_of(sources),
    };
    parts.into_iter().map(|part| Leaf { dataset, format, part }).collect()
}

impl Leaf<'_> {
    /// Equal for two leaves that list the same files.
    pub(super) fn key(&self) -> (Format, &[String]) {
        (self.format, &self.part.sources)
    }

    pub(super) fn list(&self, storage: &Storage) -> Result<Vec<PathBuf>> {
        let sources = &self.part.sources;
        if matches!(self.format, Format::Folder | Format::Computed) {
            return Ok(sources.iter().map(PathBuf::from).collect());
        }
        let paths = resolve_in(sources, storage).map_err(Error::storage)?;
        // A folder of TFRecords is read whole, whatever its files are called.
        for folder in sources.iter().map(Path::new).filter(|_| self.format != Format::Tfrecord) {
            let inside = paths.iter().filter_map(|path| path.strip_prefix(folder).ok()?.to_str());
            check_one_split(folder, inside).map_err(Error::storage)?;
        }
        Ok(paths)
    }
}

/// Leaves that name the same sources share one listing, and so see the same shards.
pub(super) fn list(leaves: &[Leaf], storage: &Storage) -> Result<Listing> {
    let mut listed = HashMap::new();
    for leaf in leaves {
        if let Entry::Vacant(entry) = listed.entry(leaf.key()) {
            entry.insert(leaf.list(storage)?);
        }
    }
    Ok(leaves.iter().map(|leaf| listed[&leaf.key()].clone()).collect())
}

/// The sources of each leaf.
pub(super) fn open(
    leaves: &[Leaf],
    listing: &Listing,
    storage: &Storage,
    options: &OpenOptions,
) -> Result<Vec<Vec<Arc<dyn RecordSource>>>> {
    let listed = || leaves.iter().zip(listing);
    let of_shards =
        listed().filter(|(leaf, _)| !matches!(leaf.format, Format::Folder | Format::Computed));
    let shards =
        of_shards.flat_map(|(leaf, paths)| paths.iter().map(|path| (path, Some(leaf.format))));
    let mut shards = open_shards(shards, storage, options).map_err(Error::storage)?.into_iter();
    let mut opened = Vec::<Vec<_>>::new();
    for (leaf, paths) in listed() {
        let is_same =
            |other: &Leaf| other.key() == leaf.key() && other.dataset.layout == leaf.dataset.layout;
        let earlier = leaves[..opened.len()].iter().position(is_same);
        let sources = match (leaf.format, earlier) {
            (Format::Folder | Format::Computed, Some(earlier)) => opened[earlier].clone(),
            (Format::Folder, None) => {
                vec![open_folder(paths, &leaf.dataset.layout, options).map_err(Error::storage)?]
            }
            (Format::Computed, None) => vec![open_computed(&leaf.part.sources[0])?],
            _ => {
                let mut sources: Vec<_> = shards.by_ref().take(paths.len()).collect();
                derive_features(&mut sources, &options.cache).map_err(Error::storage)?;
                sources
            }
        };
        opened.push(sources);
    }
    Ok(opened)
}

fn open_computed(key: &str) -> Result<Arc<dyn RecordSource>> {
    let found = PRODUCERS.lock().get(key).and_then(Weak::upgrade);
    let producer = found.ok_or_else(|| {
        Error::spec("the Python object of this dataset is not in this process; build the pipeline in Python, or pickle it")
    })?;
    Ok(Arc::new(Computed::open(producer, key).map_err(Error::storage)?))
}
