//! The pipeline to measure: the user's spec, or the usual training pipeline over their shards.

use std::path::Path;
use std::time::Instant;

use infeed::device::Step;
use infeed::internal::codec::{Decoder, Options};
use infeed::internal::formats::{Example, FeatureKind};
use infeed::{
    DType, Dataset, FieldShape, Float, Image, Int, Layout, Pipeline, Records, Remainder, Result,
    ops,
};

use super::args::Args;
use super::leeway::Leeway;
use super::report::{DatasetReport, FieldReport};
use super::{refusal, system};

const DEFAULT_BATCH_SIZE: usize = 64;
const DEFAULT_IMAGE_SIZE: usize = 224;
/// How many records, spread over the dataset, are looked into.
const LOOKS: u64 = 32;

pub struct Input {
    pub pipeline: Pipeline,
    pub records: Records,
    pub report: DatasetReport,
}

impl Input {
    pub fn open(args: &Args, step: Option<&Step>) -> Result<Self> {
        let start = Instant::now();
        let pipeline = match spec(args)? {
            Some(pipeline) => pipeline,
            None => over_shards(args, step)?,
        };
        Self::of(pipeline, args.inputs.clone(), start)
    }

    /// Opens a pipeline's dataset, which the user calls `inputs`, and work on which began at `start`.
    pub fn of(pipeline: Pipeline, inputs: Vec<String>, start: Instant) -> Result<Self> {
        let records = pipeline.records()?;
        let index_seconds = start.elapsed().as_secs_f64();

        let images: Vec<_> = looks(&records).filter_map(|it| largest_image(&it.ok()?)).collect();
        let sides: usize = images.iter().map(|image| image.shorter_side).sum();
        let pixels: usize = images.iter().map(|image| image.pixels_in_record).sum();
        let is_8_bit = images.iter().all(|image| image.is_8_bit);
        let report = DatasetReport {
            inputs,
            shards: records.shards().shards().len(),
            records: records.len(),
            bytes: records.stored_bytes(),
            index_seconds,
            mean_shorter_side: sides.checked_div(images.len()),
            fits_in_memory: system::fits_in_memory(&records),
            batch_size: pipeline.batch_size(),
            fields: pipeline.possible_shapes()[0].iter().map(FieldReport::from).collect(),
            leeway: Leeway::of(&pipeline, is_8_bit, pixels / images.len().max(1)),
        };
        Ok(Self { pipeline, records, report })
    }

    /// The pipeline over `dataset`, made to run for as long as it is asked to, in full batches.
    pub fn endless(&self, dataset: Dataset) -> Result<Pipeline> {
        let builder = self.pipeline.to_builder().dataset(dataset).endless();
        let in_full_batches = builder.clone().remainder(Remainder::Drop).build()?;
        in_full_batches.steps_per_epoch().map(|_| in_full_batches).or_else(|_| builder.build())
    }
}

/// The pipeline that `pipeline-bench` would run on a spec, or on shards at this batch size.
pub fn pipeline_of(inputs: Vec<String>, batch_size: usize) -> Result<Pipeline> {
    let mut args = <Args as clap::Parser>::parse_from(["pipeline-bench", "inputs"]);
    args.inputs = inputs;
    spec(&args)?.map_or_else(
        || {
            args.batch_size = Some(batch_size);
            over_shards(&args, None)
        },
        Ok,
    )
}

/// The batch's shapes, which need no data unless shards are given.
pub fn shapes(args: &Args, step: Option<&Step>) -> Result<Vec<FieldShape>> {
    let pipeline = match (spec(args)?, step) {
        (Some(pipeline), _) => pipeline,
        (None, _) if !args.inputs.is_empty() => over_shards(args, step)?,
        (None, Some(step)) => return Ok(step.inputs().into()),
        (None, None) => {
            training(infeed::tfrecord(["unread"]), "image", Some(Label::Int("label")), args, None)?
        }
    };
    one_shape(&pipeline).map(Vec::from)
}

/// The shapes of a pipeline that is to feed a compiled step.
pub fn one_shape(pipeline: &Pipeline) -> Result<&[FieldShape]> {
    match pipeline.possible_shapes()[..] {
        [shapes] => Ok(shapes),
        _ => Err(refusal(
            "a compiled step has one shape, but with aspect_buckets the batches have several; \
             measure the feed alone with --device none, or your own step with infeed.diagnose",
        )),
    }
}

fn spec(args: &Args) -> Result<Option<Pipeline>> {
    let is_spec = |path: &&String| {
        Path::new(path).extension().is_some_and(|it| it.eq_ignore_ascii_case("toml"))
    };
    let Some(path) = args.inputs.iter().find(is_spec) else { return Ok(None) };
    if args.inputs.len() > 1 {
        return Err(refusal(format!(
            "{path} is a spec, which names its own shards; give it alone"
        )));
    }
    if args.image_size.is_some() || args.image_feature.is_some() || args.label_feature.is_some() {
        return Err(refusal(format!(
            "{path} sets the features and sizes; drop the flags for them"
        )));
    }
    let pipeline = Pipeline::from_file(path)?;
    let batch_size = args.batch_size.unwrap_or(pipeline.batch_size());
    pipeline.to_builder().batch_size(batch_size).build().map(Some)
}

fn over_shards(args: &Args, step: Option<&Step>) -> Result<Pipeline> {
    let mut dataset = Dataset::recognise(&args.inputs)?;
    let (records, name) = (dataset.open()?, &args.inputs[0]);
    if records.is_empty() {
        return Err(refusal(format!(
            "{name}: the shards hold no records; check how they were written"
        )));
    }
    let first = records.record(0)?;
    let example = Example::parse(&first)
        .map_err(|error| refusal(format!("{}: {error}", records.shards().place(0))))?;
    let found = || looks(&records).find_map(|it| Some(largest_image(&it.ok()?)?.feature));
    let image = args.image_feature.clone().or_else(found).ok_or_else(|| {
        let features: Vec<_> = example.iter().map(|(name, _)| name).collect();
        refusal(format!(
            "{name}: none of the features {features:?} holds an encoded image; for raw pixels or \
             other data, describe the pipeline in a TOML spec"
        ))
    })?;
    let label = args.label_feature.as_deref().or_else(|| likely_label(&example));
    let label = label.map(|name| match example.get(name).and_then(|feature| feature.kind()) {
        Some(FeatureKind::Float) => Label::Float(name),
        _ => Label::Int(name),
    });

    // A set too small for one batch is repeated, since only speed is of interest.
    let batch_size = batch_size(args, step) as u64;
    if records.len() < batch_size {
        dataset = dataset.samples_per_epoch(batch_size);
    }
    training(dataset, &image, label, args, step)
}

fn batch_size(args: &Args, step: Option<&Step>) -> usize {
    args.batch_size.or(step.map(|step| step.inputs()[0].shape()[0])).unwrap_or(DEFAULT_BATCH_SIZE)
}

/// A random resized crop and a flip, in the form that the step takes if there is one.
fn training(
    dataset: Dataset,
    image: &str,
    label: Option<Label>,
    args: &Args,
    step: Option<&Step>,
) -> Result<Pipeline> {
    let inputs = || step.iter().flat_map(|step| step.inputs()).filter(|it| it.name() != "valid");
    let wanted_image = inputs().find(|input| input.shape().len() == 4);
    let ([height, width], channels, layout) = match wanted_image.map(FieldShape::shape) {
        Some(&[_, height, width, channels @ 1..=4]) => {
            ([height, width], channels, Layout::ChannelsLast)
        }
        Some(&[_, channels, height, width]) => ([height, width], channels, Layout::ChannelsFirst),
        _ => ([DEFAULT_IMAGE_SIZE; 2], 3, Layout::ChannelsLast),
    };
    let image = Image::new(image)
        .op(ops::RandomResizedCrop::new(
            args.image_size.map_or((height, width), |side| (side, side)),
        ))
        .op(ops::RandomHorizontalFlip::new())
        .channels(channels)
        .layout(layout)
        .dtype(wanted_image.map_or(DType::UInt8, FieldShape::dtype));
    let builder = Pipeline::builder(dataset)
        .field(wanted_image.map_or("image", FieldShape::name), image)
        .batch_size(batch_size(args, step))
        .shuffle(true);

    let wanted_label = inputs().find(|input| input.shape().len() == 1);
    let name = wanted_label.map_or("label", FieldShape::name);
    let dtype = wanted_label.map(FieldShape::dtype);
    match label {
        Some(Label::Int(feature)) => {
            builder.field(name, dtype.into_iter().fold(Int::new(feature), Int::dtype))
        }
        Some(Label::Float(feature)) => builder.field(name, Float::new(feature)),
        None => builder,
    }
    .build()
}

/// The feature that holds the label.
enum Label<'a> {
    Int(&'a str),
    Float(&'a str),
}

/// The single number whose name sounds most like a label's.
fn likely_label<'a>(example: &Example<'a>) -> Option<&'a str> {
    const HINTS: [&str; 5] = ["label", "class", "target", "category", "diagnosis"];
    let rank = |name: &str| {
        let name = name.to_lowercase();
        let hint = HINTS.iter().position(|hint| name.contains(hint));
        hint.map(|hint| (!name.ends_with(HINTS[hint]), hint, name.len()))
            .or((name == "y").then_some((true, 0, 0)))
    };
    let numbers =
        example.iter().filter(|(_, it)| it.kind() != Some(FeatureKind::Bytes) && it.len() == 1);
    numbers.filter_map(|(name, _)| Some((rank(name)?, name))).min().map(|(_, name)| name)
}

fn looks(records: &Records) -> impl Iterator<Item = Result<Vec<u8>>> {
    let count = records.len().min(LOOKS);
    (0..count).map(move |look| records.record(look * records.len() / count))
}

struct StoredImage {
    feature: String,
    shorter_side: usize,
    is_8_bit: bool,
    /// With those of the record's other images.
    pixels_in_record: usize,
}

fn largest_image(record: &[u8]) -> Option<StoredImage> {
    let (mut decoder, mut pixels_in_record) = (Decoder::new(), 0);
    let images = Example::parse(record).ok()?.iter().filter_map(|(name, feature)| {
        let bytes = feature.bytes().next()?;
        let image = decoder.open(bytes, Options::default()).ok()?;
        let size = image.size();
        pixels_in_record += size.area();
        Some((bytes.len(), name, size.height.min(size.width), image.dtype() == DType::UInt8))
    });
    images.max().map(|(_, name, shorter_side, is_8_bit)| StoredImage {
        feature: name.into(),
        shorter_side,
        is_8_bit,
        pixels_in_record,
    })
}
