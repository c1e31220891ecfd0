//! Converting a dataset.
//!
//! `input` reads any source into a `Catalog`, a table whose images stay where they are. `tokens` and
//! `folds` add to it, `plan` fixes the order and the shards, and `output` writes each shard on its
//! own, so that a run can resume at any of them, and `distributed` can share them out.

mod distributed;
mod folds;
mod images;
mod input;
mod options;
mod output;
mod placement;
mod plan;
mod shards;
mod tokens;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use infeed_catalog::Catalog;
use infeed_engine::{Error, Result};
use infeed_formats::manifest::{MANIFEST, Manifest, VERSION};
use infeed_runtime::count;
use serde::Serialize;

pub use self::distributed::{Coordinator, ShardWriter};
use self::input::Input;
pub use self::options::{ConvertOptions, DatasetFormat, ImageFormat};
use self::output::resume::{Destination, SKIPPED};
use self::output::shard::Receipt;
use self::output::writers::write_missing;
use self::plan::Plan;
use crate::sink::Sink;

/// What [`convert`] wrote.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct ConvertReport {
    /// The number of samples.
    pub records: u64,
    /// The shards' names within the output folder; none for output to folders.
    pub shards: Vec<String>,
    /// Their size together.
    pub bytes: u64,
    /// How many of them an earlier run of the same conversion had finished.
    pub resumed_shards: usize,
    /// The names of the features.
    pub features: Vec<String>,
    /// The name of each label, from 0.
    pub classes: Vec<String>,
    /// The text of each token, from 0.
    pub vocabulary: Vec<String>,
    /// The place and cause of everything that was left out.
    pub skipped: Vec<String>,
    /// What was passed over or assumed.
    pub notes: Vec<String>,
}

/// Converts folders, archives, tables or shards into shards in the folder `output`.
///
/// The result is the same for any number of threads, and a run that was cut short continues when
/// it is repeated.
///
/// ```no_run
/// # use infeed_datatools::{ConvertOptions, convert};
/// let options = ConvertOptions::new().labels("train.csv").resize(384).square(true);
/// let report = convert(["images"], "shards", &options)?;
/// # Ok::<(), infeed_engine::Error>(())
/// ```
pub fn convert(
    inputs: impl IntoIterator<Item = impl AsRef<Path>>,
    output: impl AsRef<Path>,
    options: &ConvertOptions,
) -> Result<ConvertReport> {
    let inputs: Vec<PathBuf> =
        inputs.into_iter().map(|input| without_query(input.as_ref())).collect();
    let (plan, sink) = begin(&inputs, output.as_ref(), options)?;
    let (receipts, resumed) = write_missing(&plan, &sink)?;
    finish(&inputs, plan, &sink, &receipts, resumed)
}

/// A URL's query may be signed, and must reach no message.
fn without_query(input: &Path) -> PathBuf {
    input.to_str().map_or_else(|| input.into(), |text| infeed_storage::hide_query(text).into())
}

/// Plans the conversion, and claims the output for it.
fn begin(inputs: &[PathBuf], output: &Path, options: &ConvertOptions) -> Result<(Plan, Sink)> {
    options.check()?;
    let sink = Sink::open(output)?;
    let destination = Destination::check(&sink, inputs, options)?;
    let mut plan = make_plan(inputs, &sink, options)?;
    let note = destination.claim(plan.digest())?;
    plan.catalog.notes.extend(note);
    Ok((plan, sink))
}

/// Reports the bad samples, or else writes what describes the shards.
fn finish(
    inputs: &[PathBuf],
    mut plan: Plan,
    sink: &Sink,
    receipts: &[Receipt],
    resumed: usize,
) -> Result<ConvertReport> {
    let mut skipped = std::mem::take(&mut plan.catalog.problems);
    skipped.extend(receipts.iter().flat_map(|receipt| receipt.skipped.iter().cloned()));
    let manifest = summarise(&plan, receipts);
    check_problems(&skipped, manifest.records as usize, inputs, &plan.options)?;

    plan.catalog.notes.extend(doubts(receipts));

    let is_folders = plan.options.output_format == DatasetFormat::Folders;
    if is_folders {
        output::folders::finish(&plan, receipts, sink)?;
    } else {
        if !skipped.is_empty() {
            let lines = skipped.iter().map(|line| line.replace('\n', "\\n") + "\n");
            sink.put(SKIPPED, lines.collect::<String>().as_bytes())?;
        }
        if sink.read(MANIFEST) != Some(manifest.to_bytes()) {
            sink.put(MANIFEST, &manifest.to_bytes())?;
        }
    }
    let shards = if is_folders { Vec::new() } else { manifest.shards };
    Ok(ConvertReport {
        records: manifest.records,
        bytes: shards.iter().map(|shard| shard.bytes).sum(),
        resumed_shards: resumed.min(shards.len()),
        shards: shards.into_iter().map(|shard| shard.name).collect(),
        features: manifest.features.into_keys().collect(),
        classes: manifest.classes,
        vocabulary: manifest.vocabulary,
        skipped,
        notes: plan.catalog.notes,
    })
}

fn make_plan(inputs: &[PathBuf], sink: &Sink, options: &ConvertOptions) -> Result<Plan> {
    let mut input = options.control.stoppable(|| Input::read(inputs, sink, options))?;
    let catalog = &mut input.catalog;
    let tokenizer = match catalog.rows.len() {
        0 => None,
        _ => tokens::Tokenizer::new(catalog, options)?,
    };
    check_problems(&catalog.problems, catalog.rows.len(), inputs, options)?;
    folds::add_folds(catalog, options)?;
    Plan::new(input, tokenizer, options)
}

/// A note for each kind of doubt about samples, with the first that raised it.
fn doubts(receipts: &[Receipt]) -> impl Iterator<Item = String> {
    let mut all = BTreeMap::new();
    for (doubt, (first, samples)) in receipts.iter().flat_map(|receipt| &receipt.doubts) {
        all.entry(doubt).or_insert((first, 0)).1 += samples;
    }
    all.into_iter().map(|(doubt, (first, samples))| {
        format!("in {}, such as {first}, {doubt}", count(samples, "sample"))
    })
}

fn summarise(plan: &Plan, receipts: &[Receipt]) -> Manifest {
    let label = plan.catalog.label.as_ref().map(|name| plan.renamed(name).into());
    let mut manifest =
        Manifest { infeed_manifest: VERSION, label, ..plan.catalog.manifest.clone() };
    let renamed =
        |names: &str| names.split(',').map(|name| plan.renamed(name)).collect::<Vec<_>>().join(",");
    manifest.types = manifest.types.iter().map(|(names, &kind)| (renamed(names), kind)).collect();
    manifest.clear_counts();
    for Receipt { shard, features, label_counts, .. } in receipts.iter().cloned() {
        let (records, shards) = (shard.records, vec![shard]);
        manifest.add(&Manifest { records, shards, features, label_counts, ..Manifest::default() });
    }
    manifest
}

fn check_problems(
    problems: &[String],
    samples: usize,
    inputs: &[PathBuf],
    options: &ConvertOptions,
) -> Result<()> {
    Catalog::check_problems(problems, samples, inputs, options.layout.skip_bad)
        .map_err(Error::storage)
}
