//! The engine's own cost: the shuffle, and a loader whose samples need no decoding.
#![allow(missing_docs, reason = "`criterion_group!` makes a public function")]

use std::hint::black_box;

use criterion::{Criterion, Throughput, criterion_group, criterion_main};
use infeed::{ExampleBuilder, Int, Pipeline, RecordWriter};
use infeed_augment::Key;
use infeed_engine::Permutation;

const BATCH_SIZE: usize = 1024;

fn shuffling(criterion: &mut Criterion) {
    let permutation = Permutation::new(Key::new(0), 1_281_167);
    let mut indices = (0..1_281_167).cycle();
    criterion.bench_function("order/position to record", |bencher| {
        bencher.iter(|| permutation.at(black_box(indices.next().unwrap())));
    });
}

fn scheduling(criterion: &mut Criterion) {
    let folder = tempfile::tempdir().unwrap();
    let mut writer = RecordWriter::create(folder.path().join("tokens.tfrec")).unwrap();
    for number in 0..20_000 {
        writer.write(&ExampleBuilder::new().ints("tokens", number..number + 128).encode()).unwrap();
    }
    writer.finish().unwrap();
    let builder = Pipeline::builder(infeed::tfrecord([folder.path()]))
        .field("tokens", Int::new("tokens").shape([128]));
    let mut loader =
        builder.batch_size(BATCH_SIZE).shuffle(true).endless().build().unwrap().load().unwrap();
    let mut group = criterion.benchmark_group("loader");
    group.throughput(Throughput::Elements(BATCH_SIZE as u64));
    group.bench_function("128 tokens a sample", |bencher| {
        bencher.iter(|| loader.next().unwrap().unwrap())
    });
}

criterion_group!(benches, shuffling, scheduling);
criterion_main!(benches);
