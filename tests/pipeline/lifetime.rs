//! Starting, stopping and watching a loader, with custom ops as probes.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use infeed::{CustomOp, ErrorKind, Image, ImageMut, OnError, Op, Pipeline, Rng, ops};

use crate::support::*;

/// Counts the samples, and panics at one of them.
#[derive(Debug)]
struct Probe {
    calls: Arc<AtomicUsize>,
    panic_at: usize,
}

impl CustomOp for Probe {
    fn apply(
        &self,
        _: &mut ImageMut,
        _: &mut Rng,
    ) -> Result<(), Box<dyn std::error::Error + Send + Sync>> {
        assert!(self.calls.fetch_add(1, Ordering::SeqCst) != self.panic_at, "the probe gave up");
        Ok(())
    }
}

fn probed(shards: &Shards, batch_size: usize, panic_at: usize) -> (Pipeline, Arc<AtomicUsize>) {
    let calls = Arc::new(AtomicUsize::new(0));
    let probe = Op::custom(Probe { calls: Arc::clone(&calls), panic_at });
    let image = Image::new("image").op(ops::Resize::new((4, 4))).op(probe);
    let builder = labels(shards.dataset(), batch_size).field("image", image);
    (builder.on_error(OnError::Mask).endless().build().unwrap(), calls)
}

#[track_caller]
fn wait_for_calls(calls: &AtomicUsize, least: usize) {
    let deadline = Instant::now() + Duration::from_secs(60);
    while calls.load(Ordering::SeqCst) < least {
        assert!(Instant::now() < deadline, "the loader made {calls:?} samples, not {least}");
        std::thread::sleep(Duration::from_millis(1));
    }
}

#[test]
fn dropping_a_loader_stops_it_in_the_middle_of_a_batch() {
    let shards = Shards::photos(&[10]);
    let (pipeline, calls) = probed(&shards, 200_000, usize::MAX);
    let pipeline = { pipeline }
        .to_builder()
        .dataset(shards.dataset().samples_per_epoch(200_000))
        .build()
        .unwrap();
    let loader = pipeline.load().unwrap();
    wait_for_calls(&calls, 1);
    drop((loader, pipeline));
    assert!(calls.load(Ordering::SeqCst) < 200_000);
    assert_eq!(Arc::strong_count(&calls), 1, "no thread may still hold the pipeline");
}

#[test]
fn a_stalled_trainer_stalls_the_loader() {
    let shards = Shards::photos(&[8]);
    let (pipeline, calls) = probed(&shards, 4, usize::MAX);
    let mut loader = pipeline.load_with(quietly().prefetch(2)).unwrap();
    loader.next().unwrap().unwrap();
    wait_for_calls(&calls, 12);
    std::thread::sleep(Duration::from_millis(50));
    assert_eq!(calls.load(Ordering::SeqCst), 12);
}

#[test]
fn a_panic_becomes_an_error_even_when_masking() {
    let shards = Shards::photos(&[8]);
    let batches = try_load(&probed(&shards, 4, 9).0, quietly());
    assert_refused(batches, ErrorKind::Panic, &["shard-0.tfrec, record", "the probe gave up"]);
}

#[test]
fn statistics_count_the_work_and_outlive_the_threads() {
    let shards = Shards::photos(&[10]);
    let pipeline = training(shards.dataset(), 4).shuffle(false).build().unwrap();
    let mut loader = pipeline.load_with(quietly().threads(3)).unwrap();
    assert_eq!(loader.by_ref().count(), 3);
    let stats = loader.stats();
    assert_eq!((stats.threads, stats.batches, stats.samples, stats.samples_made), (3, 3, 10, 10));
    assert!(stats.stage_seconds.keys().eq(&["augment", "decode", "parse", "read"]));
    let ops: f64 = stats.op_seconds.values().sum();
    assert!(ops > 0.0 && (ops - stats.stage_seconds["augment"]).abs() < 1e-9);
    assert!((0.0..=1.0).contains(&stats.wait_fraction));
}

#[test]
fn pipelines_and_loaders_can_cross_threads() {
    fn crosses<T: Send + Sync>() {}
    crosses::<(Pipeline, infeed::Loader, infeed::Batch, infeed::Error)>();
    let shards = Shards::numbered(&[4]);
    let loader = labels(shards.dataset(), 2).build().unwrap().load().unwrap();
    assert_eq!(std::thread::spawn(|| loader.count()).join().unwrap(), 2);
}
