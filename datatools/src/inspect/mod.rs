//! Describing what shards hold.

mod differences;
mod feature;
mod python;
mod suggest;
mod tfds;

use std::collections::BTreeMap;
use std::path::Path;

use infeed_codec::Decoder;
use infeed_engine::Result;
use infeed_formats::{Example, Feature, Schema, ShardSet, Tfds};
use serde::{Deserialize, Serialize};

pub use self::feature::{InspectedFeature, InspectedImages};
pub use self::tfds::InspectedSplit;
use crate::control::{Control, control_setters};
use crate::ordered::for_each_in_order;
use crate::records::{
    LABEL_NAMES, all_features, as_strings, find_shards, open_all, split_damage, tolerant,
    with_payload,
};
use crate::types::Typed;
use infeed_runtime::count;

/// How many records are examined unless all are asked for.
const SAMPLED: u64 = 20_000;
/// A feature with more different values than this holds no classes.
const MOST_CLASSES: usize = 30_000;

/// How [`inspect`] works.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[must_use]
pub struct InspectOptions {
    all: bool,
    label: Option<String>,
    #[serde(skip)]
    control: Control,
}

impl InspectOptions {
    /// Examines up to 20,000 records, spread evenly over the shards.
    pub fn new() -> Self {
        Self::default()
    }

    /// Examines every record.
    pub fn all(self, all: bool) -> Self {
        Self { all, ..self }
    }

    /// The feature whose values are counted. By default, one with a name such as `label`.
    pub fn label(self, feature: impl Into<String>) -> Self {
        Self { label: Some(feature.into()), ..self }
    }

    control_setters!();
}

/// What [`inspect`] found. Counts of features and labels are of the examined records.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct InspectReport {
    /// The number of records in all shards.
    pub records: u64,
    /// How many of them were examined.
    pub examined: u64,
    /// How many of those are an `Example`, a `SequenceExample`, `other` or `damaged`.
    pub payloads: BTreeMap<String, u64>,
    /// Each distinct shard.
    pub shards: Vec<InspectedShard>,
    /// The splits, if this is a TensorFlow Datasets folder.
    pub splits: Vec<InspectedSplit>,
    /// Each feature, sorted by name.
    pub features: Vec<InspectedFeature>,
    /// The feature that seems to hold labels.
    pub label: Option<String>,
    /// Its values, in order.
    pub classes: Vec<InspectedClass>,
    /// How some shards differ from the others.
    pub differences: Vec<String>,
    /// Anything else that a reader should know.
    pub notes: Vec<String>,
    /// Python code for a pipeline that reads these shards.
    pub pipeline: Option<String>,
    /// The same pipeline as TOML.
    pub spec: Option<String>,
}

/// One shard in an [`InspectReport`].
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct InspectedShard {
    /// The file.
    pub path: String,
    /// Its records.
    pub records: u64,
    /// Its size as stored.
    pub bytes: u64,
    /// `none`, `gzip` or `zlib`.
    pub compression: String,
}

/// One value of the label in an [`InspectReport`].
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct InspectedClass {
    /// The value, as text.
    pub value: String,
    /// Its name, where the dataset has one for it.
    pub name: Option<String>,
    /// How often it occurs.
    pub count: u64,
}

type Features = BTreeMap<String, InspectedFeature>;

/// What one record holds.
struct Seen {
    payload: &'static str,
    features: Vec<InspectedFeature>,
    /// The values of each feature that may be the label.
    labels: Vec<(String, Vec<String>)>,
}

/// Describes shards: their counts, features, images and labels, and a pipeline that reads them.
///
/// Each source is a file, a folder or a glob.
pub fn inspect(
    sources: impl IntoIterator<Item = impl AsRef<Path>>,
    options: &InspectOptions,
) -> Result<InspectReport> {
    run(&as_strings(sources), options)
}

fn run(sources: &[String], options: &InspectOptions) -> Result<InspectReport> {
    let (threads, paths) = (options.control.threads()?, find_shards(sources)?);
    let set = open_all(&paths, &tolerant(threads))?;
    let schema = Schema::of(set.shards());
    let candidates: Vec<&str> = match &options.label {
        Some(label) => vec![label],
        None => schema.label.as_deref().into_iter().chain(LABEL_NAMES).collect(),
    };
    let ids = choose_records(&set, options.all);
    let meter = options.control.meter(ids.len() as u64);

    let mut payloads = BTreeMap::new();
    let mut by_shard = vec![Features::new(); paths.len()];
    let mut values = BTreeMap::<String, BTreeMap<String, u64>>::new();
    let look = |decoder: &mut Decoder, index: usize| {
        let seen = with_payload(&set, ids[index], |payload| look_at(payload, &candidates, decoder));
        let damaged = |_| Seen { payload: "damaged", features: Vec::new(), labels: Vec::new() };
        Ok((set.shard_of(ids[index]), split_damage(seen)?.unwrap_or_else(damaged)))
    };
    for_each_in_order(
        ids.len(),
        set.threads_for(threads),
        look,
        |(shard, seen): (usize, Seen)| {
            *payloads.entry(seen.payload.to_owned()).or_default() += 1;
            seen.features.into_iter().for_each(|feature| feature.add_to(&mut by_shard[shard]));
            for (name, found) in seen.labels {
                let counts = values.entry(name).or_default();
                for value in found.into_iter().take(MOST_CLASSES + 1 - counts.len()) {
                    *counts.entry(value).or_default() += 1;
                }
            }
            meter.advance(1)
        },
    )?;

    let mut features = Features::new();
    by_shard.iter().flat_map(Features::values).for_each(|it| it.clone().add_to(&mut features));
    let label = (candidates.iter())
        .find(|&&name| values.get(name).is_some_and(|it| (1..=MOST_CLASSES).contains(&it.len())));
    let shards = set.shards().iter().map(|shard| InspectedShard {
        path: shard.path().display().to_string(),
        records: shard.records(),
        bytes: shard.bytes(),
        compression: shard.compression().name().into(),
    });
    let mut report = InspectReport {
        records: set.len(),
        examined: ids.len() as u64,
        payloads,
        shards: shards.collect(),
        splits: Vec::new(),
        features: Vec::new(),
        label: label.map(|&name| name.into()),
        classes: Vec::new(),
        differences: Vec::new(),
        notes: Vec::new(),
        pipeline: None,
        spec: None,
    };
    if let (Some(wanted), None) = (&options.label, label) {
        let names = infeed_runtime::quoted(features.keys());
        return Err(crate::misuse(format_args!(
            "{wanted:?} holds no classes; the features are {names}"
        )));
    }
    let names = label.and_then(|&name| schema.classes.get(name)).cloned().unwrap_or_default();
    let mut sources = sources.to_vec();
    if let [source] = &sources[..]
        && let Some((dataset, split)) = Tfds::named_by(source)
    {
        tfds::describe(&dataset, &mut features, &mut report);
        sources = vec![tfds::source(&dataset, split)];
    }
    report.classes = label.map_or_else(Vec::new, |&name| classes(&values[name], &names));
    report.differences = differences::find(&report.shards, &by_shard);
    report.features = features.into_values().collect();
    add_notes(&mut report, &set);
    let format = set.shards().first().map_or("tfrecord", |it| it.source().format().name());
    let names = |is_wanted: fn(&InspectedFeature) -> bool| {
        report
            .features
            .iter()
            .filter(|it| is_wanted(it))
            .map(|it| it.name.clone())
            .collect::<Vec<_>>()
    };
    let typed =
        Typed::of_shards(&set, &schema, &names(|_| true), &names(|it| it.images.is_some()))?;
    suggest::add_pipeline(&mut report, (&schema, &typed), format, &sources);
    Ok(report)
}

/// Every record, or some of every shard, evenly spread.
fn choose_records(set: &ShardSet, all: bool) -> Vec<u64> {
    let step = if all { 1 } else { set.len().div_ceil(SAMPLED).max(1) };
    let ranges = set.shards().iter().map(|it| it.first_record()..it.first_record() + it.records());
    // A fixed step would see only some classes of records that take turns.
    let jitter = |id: u64| xxhash_rust::xxh3::xxh3_64(&id.to_le_bytes()) % step;
    let spread = |ids: std::ops::Range<u64>| {
        ids.clone().step_by(step as usize).map(move |id| (id + jitter(id)).min(ids.end - 1))
    };
    ranges.flat_map(spread).collect()
}

fn look_at(payload: &[u8], candidates: &[&str], decoder: &mut Decoder) -> Seen {
    let mut seen = Seen { payload: "other", features: Vec::new(), labels: Vec::new() };
    let Some(example) = Example::recognise(payload) else { return seen };
    seen.payload = if example.sequences().next().is_some() { "SequenceExample" } else { "Example" };
    for (name, feature) in all_features(&example) {
        seen.features.push(InspectedFeature::of(name, feature, &example, decoder));
        if candidates.contains(&name) {
            seen.labels.push((name.into(), class_values(feature)));
        }
    }
    seen
}

fn class_values(feature: Feature) -> Vec<String> {
    let texts =
        feature.bytes().filter(|bytes| bytes.len() <= 200).filter_map(|it| str::from_utf8(it).ok());
    let whole = feature.floats().filter(|number| number.fract() == 0.0).map(|it| it.to_string());
    feature
        .ints()
        .map(|number| number.to_string())
        .chain(whole)
        .chain(texts.map(Into::into))
        .collect()
}

fn classes(counts: &BTreeMap<String, u64>, names: &[String]) -> Vec<InspectedClass> {
    let class = |(value, &count): (&String, &u64)| {
        let name = value.parse().ok().and_then(|number: usize| names.get(number).cloned());
        InspectedClass { value: value.clone(), name, count }
    };
    let mut classes: Vec<_> = counts.iter().map(class).collect();
    classes.sort_by_key(|class| class.value.parse::<i64>().ok());
    classes
}

fn add_notes(report: &mut InspectReport, set: &ShardSet) {
    let lost = set.shards().iter().filter(|shard| shard.lost_bytes() > 0).count();
    if lost > 0 || report.payloads.contains_key("damaged") {
        report
            .notes
            .push("there is damage: infeed verify lists it, and infeed repair removes it".into());
    }
    if let Some(&others) = report.payloads.get("other") {
        report.notes.push(format!(
            "no tf.train.Example is in {}; dataset.record(i) gives a record's bytes",
            count(others as usize, "record")
        ));
    }
    for feature in &report.features {
        let (name, Some(images)) = (&feature.name, &feature.images) else { continue };
        let others = feature.content.iter().filter(|(content, _)| *content != "image");
        if let others @ 1.. = others.map(|(_, &count)| count as usize).sum() {
            let values = count(others, "value");
            report
                .notes
                .push(format!("{name:?} has {values} with no image in it; see infeed verify"));
        }
        if feature.is_shape_guessed {
            report.notes.push(format!("the shape of {name:?} is not stored, and is a guess"));
        }
        if !images.is_readable() {
            report.notes.push(format!(
                "a pipeline reads {name:?} only as bytes, since raw pixels must be binary and of one \
                 size; infeed convert --format png makes images of them"
            ));
        }
    }
}
