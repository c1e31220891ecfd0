//! Building indexes, seek points and sizes ahead of the first epoch.

mod seek_points;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use infeed_engine::{Error, ErrorKind, Pipeline, Result};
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
    pipeline: Option<Pipeline>,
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

    /// Indexes this pipeline's dataset in place of any sources, and measures its records if it
    /// packs them or has aspect buckets.
    pub fn pipeline(self, pipeline: Pipeline) -> Self {
        Self { pipeline: Some(pipeline), ..self }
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
    /// The field whose lengths or ratios were measured, if a pipeline needs any.
    pub measured: Option<String>,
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
/// Each source is a file, a folder or a glob. A spec's `.toml` file stands for its
/// [pipeline](IndexOptions::pipeline). Bad records are reported, and do not stop the work.
pub fn index(
    sources: impl IntoIterator<Item = impl AsRef<Path>>,
    options: &IndexOptions,
) -> Result<IndexReport> {
    let (threads, sources) = (options.control.threads()?, as_strings(sources));
    let (set, shards, sizes) =
        options.control.stoppable(|| match pipeline(&sources, options)? {
            Some(pipeline) => {
                let pipeline = pipeline.snapshot(None)?;
                let set = Arc::clone(pipeline.records()?.shards());
                check_writable(set.cache())?;
                let shards =
                    BTreeSet::from_iter(set.shards().iter().map(|shard| shard.path())).len();
                Ok((set, shards, pipeline.index_sizes(threads, options.beside)?))
            }
            None => {
                // Other hosts can use a compressed shard's checkpoints, but not our copy of it.
                let opening = OpenOptions { inflate_in_place: options.beside, ..tolerant(threads) };
                let paths = find_shards(&sources)?;
                Ok((Arc::new(open_all(&paths, &opening)?), paths.len(), None))
            }
        })?;
    check_writable(set.cache())?;

    let threads = set.threads_for(threads);
    let pass = Pass::new(&set, &options.features, threads)?;
    let tally = pass.run(threads, &options.control.meter(set.len()))?;
    let (measured, exported) = sizes.unzip();
    let mut exported = exported.unwrap_or_default();
    if options.beside {
        exported.extend(set.export_indexes().map_err(Error::storage)?);
        exported.extend(pass.export()?);
    }
    Ok(IndexReport {
        shards,
        records: set.len(),
        cache: set.cache().path().to_owned(),
        measured,
        features: tally.features,
        exported,
        bad_records: tally.bad_records,
        problems: tally.problems,
    })
}

fn pipeline(sources: &[String], options: &IndexOptions) -> Result<Option<Pipeline>> {
    let is_spec = |source: &String| source.to_lowercase().ends_with(".toml");
    match (sources, &options.pipeline) {
        ([], Some(pipeline)) => Ok(Some(pipeline.clone())),
        ([spec], None) if is_spec(spec) => Pipeline::from_file(spec).map(Some),
        (_, None) if !sources.iter().any(is_spec) => Ok(None),
        _ => Err(Error::new(ErrorKind::Spec, "a pipeline names its own shards; give it alone")),
    }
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
