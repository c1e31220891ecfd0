//! Shards to test on, and ways to look at batches.

use std::io::Cursor;
use std::path::{Path, PathBuf};

use image::{DynamicImage, ImageFormat, RgbImage};
use infeed::{
    Batch, Dataset, Element, Error, ErrorKind, ExampleBuilder, Image, Int, LoadOptions, Pipeline,
    PipelineBuilder, RecordWriter, Result, ops,
};
use tempfile::TempDir;

/// Shards in a temporary folder.
pub struct Shards {
    folder: TempDir,
}

impl Shards {
    /// Shards of the given sizes, whose records are made from their numbers.
    pub fn new(sizes: &[usize], record: impl Fn(usize) -> ExampleBuilder) -> Self {
        let shards = Self { folder: tempfile::tempdir().unwrap() };
        let mut numbers = 0..;
        for (shard, &size) in sizes.iter().enumerate() {
            let mut writer = RecordWriter::create(shards.path(shard)).unwrap();
            numbers.by_ref().take(size).for_each(|n| writer.write(&record(n).encode()).unwrap());
            writer.finish().unwrap();
        }
        shards
    }

    pub fn of(records: &[ExampleBuilder]) -> Self {
        Self::new(&[records.len()], |n| records[n].clone())
    }

    pub fn numbered(sizes: &[usize]) -> Self {
        Self::new(sizes, numbered)
    }

    pub fn photos(sizes: &[usize]) -> Self {
        Self::new(sizes, photo_record)
    }

    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    pub fn path(&self, shard: usize) -> PathBuf {
        self.folder().join(format!("shard-{shard}.tfrec"))
    }

    pub fn dataset(&self) -> Dataset {
        infeed::tfrecord([self.folder()])
    }

    /// Rewrites a shard's bytes.
    pub fn damage(&self, shard: usize, change: impl FnOnce(&mut Vec<u8>)) {
        let mut bytes = std::fs::read(self.path(shard)).unwrap();
        change(&mut bytes);
        // A new file, since a rewrite within one tick of the file system's clock looks unchanged.
        let temporary = self.folder().join(".new");
        std::fs::write(&temporary, bytes).unwrap();
        std::fs::rename(temporary, self.path(shard)).unwrap();
    }
}

pub fn numbered(number: usize) -> ExampleBuilder {
    ExampleBuilder::new().ints("label", [number as i64]).bytes("id", [format!("record {number}")])
}

pub fn photo_record(number: usize) -> ExampleBuilder {
    let format = if number % 5 == 4 { ImageFormat::Png } else { ImageFormat::Jpeg };
    let (height, width) = (40 + number * 37 % 120, 40 + number * 53 % 150);
    numbered(number).bytes("image", [encode(textured(height, width, number), format)])
}

/// Busy enough for a JPEG of it to be worth seek points.
pub fn textured(height: usize, width: usize, seed: usize) -> RgbImage {
    RgbImage::from_fn(width as u32, height as u32, |x, y| {
        let noise =
            (x * 7919 + y * 104_729 + seed as u32).wrapping_mul(2_654_435_761).wrapping_pow(2)
                >> 26;
        [x + noise, y + noise, x + y + seed as u32].map(|value| value as u8).into()
    })
}

/// Each pixel holds its own row and column.
pub fn coordinates(height: usize, width: usize) -> RgbImage {
    RgbImage::from_fn(width as u32, height as u32, |x, y| [y as u8, x as u8, 255].into())
}

pub fn encode(image: impl Into<DynamicImage>, format: ImageFormat) -> Vec<u8> {
    let mut bytes = Cursor::new(Vec::new());
    image.into().write_to(&mut bytes, format).unwrap();
    bytes.into_inner()
}

pub fn png_record(image: impl Into<DynamicImage>) -> ExampleBuilder {
    ExampleBuilder::new().bytes("image", [encode(image, ImageFormat::Png)])
}

pub fn labels(dataset: Dataset, batch_size: usize) -> PipelineBuilder {
    Pipeline::builder(dataset).field("label", Int::new("label")).batch_size(batch_size)
}

pub fn training_ops() -> Vec<infeed::Op> {
    vec![ops::RandomResizedCrop::new(24).into(), ops::RandomHorizontalFlip::new().into()]
}

pub fn training(dataset: Dataset, batch_size: usize) -> PipelineBuilder {
    labels(dataset, batch_size)
        .field("image", Image::new("image").ops(training_ops()))
        .shuffle(true)
}

/// The first batch of a pipeline that has one field, `out`, and all of one shard in a batch.
pub fn read_field(records: &[ExampleBuilder], field: impl Into<infeed::Field>) -> Result<Batch> {
    let shards = Shards::of(records);
    Pipeline::builder(shards.dataset())
        .field("out", field)
        .batch_size(records.len())
        .build()?
        .batch_at(0)
}

pub fn quietly() -> LoadOptions {
    LoadOptions::new().on_warning(|_| {})
}

pub fn try_load(pipeline: &Pipeline, options: LoadOptions) -> Result<Vec<Batch>> {
    pipeline.load_with(options)?.collect()
}

pub fn load(pipeline: &Pipeline, options: LoadOptions) -> Vec<Batch> {
    try_load(pipeline, options).unwrap()
}

/// Builds and loads all of a pipeline.
pub fn run(builder: PipelineBuilder) -> Result<Vec<Batch>> {
    try_load(&builder.build()?, quietly())
}

pub fn values<T: Element>(batch: &Batch, field: &str) -> Vec<T> {
    batch.array(field).unwrap().as_slice().unwrap().to_vec()
}

/// The ids in the valid slots.
pub fn valid_ids(batches: &[Batch]) -> Vec<i64> {
    let slots = batches.iter().flat_map(|batch| batch.ids().iter().zip(batch.valid()));
    slots.filter_map(|(&id, &valid)| valid.then_some(id)).collect()
}

pub fn sorted<T: Ord>(mut items: Vec<T>) -> Vec<T> {
    items.sort();
    items
}

/// All that a global batch holds, in a form that can be compared.
#[derive(Default, PartialEq)]
pub struct Contents {
    pub ids: Vec<i64>,
    pub valid: Vec<bool>,
    pub tensors: std::collections::BTreeMap<String, Vec<u8>>,
}

impl Contents {
    /// Joins the hosts' slices of one step.
    pub fn of<'a>(slices: impl IntoIterator<Item = &'a Batch>) -> Self {
        let mut all = Self::default();
        for batch in slices {
            all.ids.extend(batch.ids());
            all.valid.extend(batch.valid());
            for (name, tensor) in batch.arrays() {
                all.tensors.entry(name.into()).or_default().extend(tensor.as_bytes());
            }
        }
        all
    }
}

impl std::fmt::Debug for Contents {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let sums =
            self.tensors.values().map(|bytes| bytes.iter().map(|&b| u64::from(b)).sum::<u64>());
        write!(f, "{:?} with byte sums {:?}", self.ids, sums.collect::<Vec<_>>())
    }
}

/// Loads on every host, and joins the slices into global batches.
pub fn load_on_hosts(pipeline: &Pipeline, hosts: usize, options: &LoadOptions) -> Vec<Contents> {
    let runs: Vec<_> =
        (0..hosts).map(|host| load(pipeline, options.clone().host(host, hosts))).collect();
    assert!(runs.iter().all(|run| run.len() == runs[0].len()), "hosts must run the same steps");
    (0..runs[0].len()).map(|step| Contents::of(runs.iter().map(|run| &run[step]))).collect()
}

/// Checks that there is an error of the kind whose message holds each of the phrases.
#[track_caller]
pub fn assert_refused<T>(result: Result<T>, kind: ErrorKind, phrases: &[&str]) -> Error {
    let Err(error) = result else { panic!("expected an error with {phrases:?}") };
    assert_eq!(error.kind(), kind, "{error}");
    for phrase in phrases {
        assert!(error.to_string().contains(phrase), "{phrase:?} is not in: {error}");
    }
    error
}

/// The least memory cap that a pipeline accepts, as its refusal states it.
pub fn least_memory(pipeline: &Pipeline, options: LoadOptions) -> u64 {
    let refusal =
        assert_refused(pipeline.load_with(options.memory(1)), ErrorKind::Spec, &["too small"]);
    let message = refusal.to_string();
    infeed::parse_bytes(message.split("at least ").nth(1).unwrap().split(' ').next().unwrap())
        .unwrap()
}
