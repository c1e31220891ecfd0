//! One shard, from its samples to its receipt.

use std::collections::BTreeMap;
use std::io::Write;
use std::sync::Arc;

use infeed_catalog::Values;
use infeed_catalog::is_shard_name;
use infeed_engine::{Error, Result};
use infeed_formats::manifest::{ListedFeature, ListedShard};
use infeed_formats::{ArrayRecordWriter, OpenOptions, RecordWriter, SeekStore, ShardSet};
use infeed_storage::Cache;
use serde::{Deserialize, Serialize};

use super::{folders, webdataset};
use crate::control::Meter;
use crate::convert::images::ImageConverter;
use crate::convert::options::DatasetFormat;
use crate::convert::plan::{Converted, Plan};
use crate::ordered::for_each_in_order;
use crate::records::{split_damage, tolerant};
use crate::sink::{Draft, HIDDEN, Sink};

/// What a shard holds. It is written last, so a shard that has one is complete.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Receipt {
    pub shard: ListedShard,
    pub features: BTreeMap<String, ListedFeature>,
    pub label_counts: BTreeMap<i64, u64>,
    pub skipped: Vec<String>,
    /// Each doubt about annotations, with the first sample that raised it and how many did.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub doubts: BTreeMap<String, (String, usize)>,
}

impl Receipt {
    /// Whether the shard is published, or dropped for its bad samples.
    pub fn is_kept(&self, plan: &Plan) -> bool {
        plan.options.layout.skip_bad || self.skipped.is_empty()
    }
}

/// A shard that is written but not yet visible.
pub struct Written {
    pub receipt: Receipt,
    pub index: usize,
    draft: Draft,
    chunks: ArrayRecordWriter,
    /// By feature and record.
    seek_points: BTreeMap<String, BTreeMap<u64, Vec<u8>>>,
}

/// One sample as it goes into the file.
struct Encoded {
    bytes: Vec<u8>,
    features: Vec<(String, ListedFeature)>,
    labels: Vec<i64>,
    seek_points: Vec<(String, Vec<u8>)>,
    /// With the sample's name.
    doubt: Option<(&'static str, String)>,
}

pub fn shard_name(plan: &Plan, index: usize) -> String {
    let stem = format!("shard-{index:05}-of-{:05}", plan.shards);
    match plan.options.output_format {
        DatasetFormat::Webdataset => format!("{stem}.tar"),
        // The images are files of their own, and this holds their rows of the table.
        DatasetFormat::Folders => format!("{HIDDEN}/{stem}.jsonl"),
        DatasetFormat::Arrayrecord => format!("{stem}.array_record"),
        _ => format!("{stem}.tfrec"),
    }
}

fn receipt_name(index: usize) -> String {
    format!("{HIDDEN}/shard-{index:05}.receipt")
}

/// The receipt of a shard that an earlier run finished.
pub fn find_receipt(sink: &Sink, index: usize) -> Option<Receipt> {
    let receipt: Receipt = serde_json::from_slice(&sink.read(&receipt_name(index))?).ok()?;
    (sink.len_of(&receipt.shard.name) == Some(receipt.shard.bytes)).then_some(receipt)
}

/// How many threads convert samples.
pub fn threads_for(plan: &Plan) -> Result<usize> {
    let control = &plan.options.control;
    if plan.options.changes_images() { control.threads() } else { control.threads_for_reading() }
}

/// Converts the samples of one shard on all threads.
pub fn write_shard(plan: &Plan, index: usize, sink: &Sink, meter: &Meter) -> Result<Written> {
    let mut written = None;
    write_in_turn(plan, &[index], threads_for(plan)?, sink, meter, |shard| {
        written = Some(shard);
        Ok(())
    })?;
    Ok(written.expect("a plan has no empty shard"))
}

/// Converts the samples of these shards as one stream, so that no thread waits at a shard's end,
/// and hands each shard to `take` once it is whole. Bad samples are listed in its receipt.
pub fn write_in_turn(
    plan: &Plan,
    shards: &[usize],
    threads: usize,
    sink: &Sink,
    meter: &Meter,
    mut take: impl FnMut(Written) -> Result<()> + Send,
) -> Result<()> {
    let mut samples = 0;
    let count_up = |&index| {
        samples += plan.positions(index).len();
        samples
    };
    let ends: Vec<_> = shards.iter().map(count_up).collect();
    let make = |converter: &mut ImageConverter, number: usize| {
        let turn = ends.partition_point(|&end| end <= number);
        let position = plan.positions(shards[turn]).end - (ends[turn] - number);
        let converted = plan.make(plan.catalog.rows[position], converter);
        let encoded =
            split_damage(converted.and_then(|converted| encode(plan, position, converted, sink)))?;
        Ok((shards[turn], encoded, number + 1 == ends[turn]))
    };
    let (format, mut open) = (plan.options.output_format, None);
    for_each_in_order(samples, threads, make, |(index, encoded, is_last)| {
        let failed = |error| sink.failed(&shard_name(plan, index), &error);
        let mut shard = open.take().map_or_else(|| Written::start(plan, index, sink), Ok)?;
        match encoded {
            Ok(encoded) => shard.append(encoded, format).map_err(failed)?,
            Err(problem) => shard.receipt.skipped.push(problem.to_string()),
        }
        meter.advance(1)?;
        if is_last {
            shard.end(format).map_err(failed)?;
            return take(shard);
        }
        open = Some(shard);
        Ok(())
    })
}

fn encode(plan: &Plan, position: usize, converted: Converted, sink: &Sink) -> Result<Encoded> {
    let Converted { sample, seek_points, doubt } = converted;
    let doubt = doubt.map(|doubt| (doubt, plan.catalog.describe(plan.catalog.rows[position])));
    let features = sample.features.iter().map(|(name, it)| (name.clone(), it.listing())).collect();
    let label =
        plan.catalog.label.as_ref().and_then(|name| sample.features.get(plan.renamed(name)));
    let labels = if let Some(Values::Ints(labels)) = label { labels.clone() } else { Vec::new() };
    let is_plain = sample.sequences.is_empty() && !sample.features.is_empty();
    let bytes = match plan.options.output_format {
        DatasetFormat::Webdataset if is_plain => webdataset::encode(plan, position, sample),
        DatasetFormat::Folders if is_plain => folders::save(plan, position, sample, sink)?,
        format if format.holds_examples() => sample.into_payload(),
        _ => {
            let place = plan.catalog.describe(plan.catalog.rows[position]);
            return Err(crate::bad_data(place, "only a tf.train.Example can be written as files"));
        }
    };
    Ok(Encoded { bytes, features, labels, seek_points, doubt })
}

impl Written {
    fn start(plan: &Plan, index: usize, sink: &Sink) -> Result<Self> {
        let mut receipt = Receipt::default();
        receipt.shard.name = shard_name(plan, index);
        let draft = sink.create(&receipt.shard.name)?;
        Ok(Self { receipt, index, draft, chunks: <_>::default(), seek_points: BTreeMap::new() })
    }

    fn end(&mut self, format: DatasetFormat) -> std::io::Result<()> {
        match format {
            DatasetFormat::Webdataset => self.draft.write_all(&webdataset::END)?,
            DatasetFormat::Arrayrecord => self.chunks.finish(&mut self.draft)?,
            _ => {}
        }
        self.receipt.shard.bytes = self.draft.len();
        Ok(())
    }

    fn append(&mut self, encoded: Encoded, format: DatasetFormat) -> std::io::Result<()> {
        let Receipt { shard, features, label_counts, doubts, .. } = &mut self.receipt;
        if let Some((doubt, name)) = encoded.doubt {
            doubts.entry(doubt.into()).or_insert((name, 0)).1 += 1;
        }
        for (feature, points) in encoded.seek_points {
            self.seek_points.entry(feature).or_default().insert(shard.records, points);
        }
        encoded.features.into_iter().for_each(|(name, feature)| feature.add_to(features, &name));
        encoded.labels.into_iter().for_each(|label| *label_counts.entry(label).or_default() += 1);
        shard.records += 1;
        match format {
            DatasetFormat::Tfrecord => RecordWriter::new(&mut self.draft).write(&encoded.bytes),
            DatasetFormat::Arrayrecord => self.chunks.write(&mut self.draft, &encoded.bytes),
            _ => self.draft.write_all(&encoded.bytes),
        }
    }

    /// Makes the shard visible, then its index and seek points, then its receipt.
    pub fn publish(self, sink: &Sink) -> Result<()> {
        let Self { receipt, index, mut draft, seek_points, .. } = self;
        let name = &receipt.shard.name;
        let path = draft.flushed().map_err(|error| sink.failed(name, &error))?;
        let mut exported = Vec::new();
        if is_shard_name(name) {
            let opening = OpenOptions { cache: Cache::at(sink.scratch()), ..tolerant(1) };
            let set = ShardSet::open(std::slice::from_ref(&path), &opening);
            let set = Arc::new(set.map_err(Error::storage)?);
            exported = set.export_indexes().map_err(Error::storage)?;
            for (feature, mut points) in seek_points {
                let store = SeekStore::open(&set, &feature);
                exported.extend(
                    store
                        .export_from(|record| points.remove(&record.id))
                        .map_err(Error::storage)?,
                );
            }
        }
        sink.publish(draft)?;
        for file in exported {
            // It is named after the draft, whose name is a number.
            let drafted = file.file_name().unwrap_or_default().to_string_lossy();
            let suffix = drafted.trim_start_matches(|c: char| c.is_ascii_digit());
            sink.adopt(&file, &format!("{HIDDEN}/{name}{suffix}"))?;
        }
        sink.put(&receipt_name(index), &serde_json::to_vec(&receipt).expect("it is plain data"))
    }
}
