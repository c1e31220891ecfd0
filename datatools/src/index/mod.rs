//! Building indexes and seek points ahead of the first epoch.

mod seek_points;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use infeed_engine::{Error, ErrorKind, Result};
use infeed_formats::OpenOptions;
use infeed_storage::Cache;
use serde::{Deserialize, Serialize, Serializer};

use crate::control::{Control, control_setters};
use crate::records::{as_strings, find_shards, open_all, tolerant};
use seek_points::Pass;

const MOST_PROBLEMS: usize = 20;

/// How [`index`] works.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[must_use]
pub struct IndexOptions {
    beside: bool,
    features: Vec<String>,
    #[serde(skip)]
    control: Control,
}

impl IndexOptions {
    /// Fills the cache for every feature that holds JPEGs, on all cores.
    pub fn new() -> Self {
        Self::default()
    }

    /// Also writes the results to a hidden folder, `.infeed`, beside the shards, for other hosts.
    pub fn beside(self, beside: bool) -> Self {
        Self { beside, ..self }
    }

    /// Names a feature that holds JPEGs. Once any is named, no others are looked for.
    pub fn feature(mut self, name: impl Into<String>) -> Self {
        self.features.push(name.into());
        self
    }

    control_setters!();
}

/// What [`index`] found and made.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct IndexReport {
    /// The number of distinct shards.
    pub shards: usize,
    /// The number of their records.
    pub records: u64,
    /// The cache folder.
    pub cache: PathBuf,
    /// The features that were given seek points.
    pub features: Vec<IndexedFeature>,
    /// The files written beside the shards.
    pub exported: Vec<PathBuf>,
    /// How many records were found damaged or holding a broken JPEG. Where there are no JPEGs,
    /// payloads are not checked.
    pub bad_records: u64,
    /// The place and cause of the first twenty.
    #[serde(serialize_with = "as_messages")]
    pub problems: Vec<Error>,
}

fn as_messages<S: Serializer>(errors: &[Error], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(errors.iter().map(Error::to_string))
}

/// The seek points of one feature.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct IndexedFeature {
    /// The feature's name.
    pub name: String,
    /// The records in which it holds a JPEG.
    pub jpegs: u64,
    /// Those that have seek points now. Some kinds, such as CMYK JPEGs, cannot.
    pub seekable: u64,
    /// Those whose seek points were made by this call.
    pub created: u64,
}

/// Builds the indexes and JPEG seek points of shards now, rather than during the first epoch.
///
/// Each source is a file, a folder or a glob. Bad records are reported, and do not stop the work.
pub fn index(
    sources: impl IntoIterator<Item = impl AsRef<Path>>,
    options: &IndexOptions,
) -> Result<IndexReport> {
    let (threads, paths) = (options.control.threads()?, find_shards(&as_strings(sources))?);
    // Other hosts can use a compressed shard's checkpoints, but not our copy of it.
    let opening = OpenOptions { inflate_in_place: options.beside, ..tolerant(threads) };
    let set = Arc::new(options.control.stoppable(|| open_all(&paths, &opening))?);
    check_writable(&opening.cache)?;

    let threads = set.threads_for(threads);
    let pass = Pass::new(&set, &options.features, threads)?;
    let tally = pass.run(threads, &options.control.meter(set.len()))?;
    let mut exported = Vec::new();
    if options.beside {
        exported.extend(set.export_indexes().map_err(Error::storage)?);
        exported.extend(pass.export()?);
    }
    Ok(IndexReport {
        shards: paths.len(),
        records: set.len(),
        cache: opening.cache.path().to_owned(),
        features: tally.features,
        exported,
        bad_records: tally.bad_records,
        problems: tally.problems,
    })
}

/// A pipeline carries on without a cache, but here filling it is the whole job.
fn check_writable(cache: &Cache) -> Result<()> {
    let Some(cause) = cache.write_failure() else { return Ok(()) };
    let message = format_args!(
        "{}: the cache cannot be written: {cause}; set INFEED_CACHE to a writable folder with \
         free space",
        cache.path().display()
    );
    Err(Error::new(ErrorKind::Io, message))
}
