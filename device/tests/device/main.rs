//! The device crate against the real XLA CPU plugin, which `scripts/install-plugin` installs.

mod classifier;
mod faults;
mod feeding;
mod folders;

use std::path::{Path, PathBuf};

use infeed_device::{DeviceOptions, Devices, Feeder, Metrics, Platform, Step};
use infeed_engine::{Batch, FieldShape};
use infeed_tensor::Array;

fn options() -> DeviceOptions {
    DeviceOptions::new().platform(Platform::Cpu).cache(false)
}

fn cpus(count: usize) -> Devices {
    Devices::open(&options().devices(count)).unwrap()
}

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/device/fixtures").join(name)
}

fn shapes(batch: &Batch) -> Vec<FieldShape> {
    batch.arrays().map(|(name, it)| FieldShape::new(name, it.dtype(), it.shape())).collect()
}

/// A batch for the `linear` fixture: sample `i` lights pixel `i` and has the target `first + i`.
fn linear_batch(first: i64) -> Batch {
    let x: Vec<f32> = (0..16 * 64).map(|at| f32::from(at / 64 == at % 64)).collect();
    let y: Vec<i64> = (first..first + 16).collect();
    let tensors = [Array::from_slice(&[16, 8, 8], &x), Array::from_slice(&[16], &y)];
    Batch::from_arrays(["x", "y"].into_iter().zip(tensors.map(Option::unwrap)))
}

fn linear_feeder(devices: &Devices) -> Feeder {
    let step = Step::load(fixture("linear")).unwrap();
    Feeder::new(devices, &step, &shapes(&linear_batch(0))).unwrap()
}

fn run(feeder: &mut Feeder, batches: impl IntoIterator<Item = Batch>) -> Vec<Metrics> {
    feeder.run(batches.into_iter().map(Ok)).map(Result::unwrap).collect()
}

fn series(steps: &[Metrics], name: &str) -> Vec<f64> {
    steps.iter().map(|metrics| metrics.scalar(name).unwrap()).collect()
}

#[track_caller]
fn assert_fails<T: std::fmt::Debug>(result: infeed_engine::Result<T>, phrases: &[&str]) {
    let message = result.unwrap_err().to_string();
    for phrase in phrases {
        assert!(message.contains(phrase), "{phrase:?} is not in: {message}");
    }
}
