//! What the feeder costs, and how busy it keeps a device. Needs `scripts/install-plugin`.

use std::path::Path;
use std::time::{Duration, Instant};

use criterion::{Criterion, SamplingMode, Throughput};
use image::codecs::jpeg::JpegEncoder;
use image::{Rgb, RgbImage};
use infeed::device::{Classifier, DeviceOptions, Devices, Feeder, Platform};
use infeed::internal::measure;
use infeed::{Array, Batch, DType, ExampleBuilder, FieldShape, Image, Pipeline, RecordWriter, ops};

const BATCH_SIZE: usize = 64;
/// Less than a real link carries, as one device's share of it is.
const LINK_BYTES_PER_SECOND: f64 = 4e9;

/// The time per step when the step does next to nothing: the feeder's and the plugin's overhead.
fn overhead(criterion: &mut Criterion) {
    let fields = [FieldShape::new("image", DType::UInt8, [8, 4])];
    let batch = Batch::from_arrays([("image", Array::from_slice(&[8, 4], &[1u8; 32]).unwrap())]);
    let classifier = Classifier::new(Platform::Cpu).gflops_per_sample(1e-9).classes(2);
    let step = classifier.build(&fields).unwrap();
    for count in [1, 8] {
        let options = DeviceOptions::new().platform(Platform::Cpu).devices(count).cache(false);
        let mut feeder = Feeder::new(&Devices::open(&options).unwrap(), &step, &fields).unwrap();
        criterion.bench_function(&format!("feeding/empty step on {count} cpu"), |bencher| {
            bencher.iter(|| feeder.push(&batch).unwrap());
        });
    }
}

/// A modelled device that takes 90% of what the feed gives, with double buffering and without.
fn stand_in(criterion: &mut Criterion) {
    let folder = tempfile::tempdir().unwrap();
    let pipeline = photos(&folder.path().join("photos.tfrec"));
    let mut loader = pipeline.load().unwrap();
    let mut time_per_batch = |batches: u32| {
        let start = Instant::now();
        loader.by_ref().take(batches as usize).for_each(|batch| drop(batch.unwrap()));
        start.elapsed() / batches
    };
    time_per_batch(30);
    let step_time = time_per_batch(150).div_f64(0.9);

    let mut group = criterion.benchmark_group("feeding/stand-in at 90% (modelled)");
    group.throughput(Throughput::Elements(BATCH_SIZE as u64)).sampling_mode(SamplingMode::Flat);
    group.sample_size(10).warm_up_time(Duration::from_secs(1));
    for (name, double_buffered) in [("double buffering", true), ("single buffering", false)] {
        let mut feeder = measure::stand_in(pipeline.shapes(), step_time, LINK_BYTES_PER_SECOND);
        if !double_buffered {
            measure::disable_double_buffering(&mut feeder);
        }
        // Criterion pauses between samples, so the busy time is taken from one unbroken run.
        feeder.run(loader.by_ref().take(200)).for_each(|metrics| drop(metrics.unwrap()));
        println!("{name}: the device is busy {:.2}%", feeder.stats().busy_fraction() * 100.0);
        group.bench_function(name, |bencher| {
            bencher.iter(|| feeder.push(&loader.next().unwrap().unwrap()).unwrap());
        });
    }
}

/// The usual training pipeline, over a new shard of textured JPEGs.
fn photos(shard: &Path) -> Pipeline {
    let texture =
        |x: u32, y: u32| Rgb([x * y / 97, x * x / 211 + y, (x ^ y) / 2].map(|it| it as u8));
    let mut jpeg = Vec::new();
    let encoder = JpegEncoder::new_with_quality(&mut jpeg, 90);
    RgbImage::from_fn(500, 375, texture).write_with_encoder(encoder).unwrap();
    let record = ExampleBuilder::new().bytes("image", [jpeg]).encode();
    let mut writer = RecordWriter::create(shard).unwrap();
    (0..4 * BATCH_SIZE).for_each(|_| writer.write(&record).unwrap());
    writer.finish().unwrap();

    let image = Image::new("image").op(ops::RandomResizedCrop::new(224));
    let builder = Pipeline::builder(infeed::tfrecord([shard])).field("image", image);
    builder.batch_size(BATCH_SIZE).shuffle(true).endless().build().unwrap()
}

fn main() {
    let mut criterion = Criterion::default().configure_from_args();
    overhead(&mut criterion);
    stand_in(&mut criterion);
    criterion.final_summary();
}
