//! Building indexes and seek points ahead of the first epoch.

mod seek_points;

use std::collections::HashSet;
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use infeed_engine::{Error, ErrorKind, Result};
use infeed_formats::{Cache, OpenOptions, ShardSet, resolve};

use seek_points::Pass;

const MOST_PROBLEMS: usize = 20;

/// How [`index`] works.
#[derive(Clone, Default)]
#[must_use]
pub struct IndexOptions {
    beside: bool,
    features: Vec<String>,
    threads: Option<usize>,
    progress: Option<Arc<dyn Fn(u64, u64) + Send + Sync>>,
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

    /// The number of threads.
    pub fn threads(self, threads: usize) -> Self {
        Self { threads: Some(threads), ..self }
    }

    /// Called now and then, from any thread, with the records done and their total.
    pub fn progress(self, progress: impl Fn(u64, u64) + Send + Sync + 'static) -> Self {
        Self { progress: Some(Arc::new(progress)), ..self }
    }
}

impl fmt::Debug for IndexOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("IndexOptions")
            .field("beside", &self.beside)
            .field("features", &self.features)
            .field("threads", &self.threads)
            .finish_non_exhaustive()
    }
}

/// What [`index`] found and made.
#[derive(Clone, Debug)]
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
    pub problems: Vec<Error>,
}

/// The seek points of one feature.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct IndexedFeature {
    /// The feature's name.
    pub name: String,
    /// The records in which it holds a JPEG.
    pub jpegs: u64,
    /// Those that have seek points now. Some kinds, such as progressive JPEGs, cannot.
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
    let defaults = OpenOptions::default();
    let threads = options.threads.unwrap_or(defaults.threads);
    if threads == 0 {
        return Err(Error::new(ErrorKind::Spec, "threads must be at least 1"));
    }
    let sources: Vec<_> =
        sources.into_iter().map(|s| s.as_ref().to_string_lossy().into()).collect();
    let mut paths = resolve(&sources).map_err(Error::storage)?;
    let mut seen = HashSet::new();
    paths.retain(|path| seen.insert(path.clone()));

    // Limits are each pipeline's own affair, and the cache's cap still bounds inflating.
    let opening = OpenOptions {
        threads,
        tolerate_damage: true,
        max_record_bytes: u64::MAX,
        max_inflated_bytes: u64::MAX,
        ..defaults
    };
    let set = Arc::new(ShardSet::open(&paths, &opening).map_err(Error::storage)?);
    check_writable(&opening.cache)?;

    let pass = Pass::new(&set, &opening.cache, &options.features, threads)?;
    let tally = pass.run(threads, options.progress.as_deref().unwrap_or(&|_, _| {}))?;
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
