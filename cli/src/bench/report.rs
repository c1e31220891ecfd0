//! Everything that was measured. Its JSON form is documented in docs/tuning.md.

use std::collections::BTreeMap;
use std::ops::Range;

use infeed::{DType, FieldShape};
use serde::Serialize;

#[derive(Debug, Default, Serialize)]
pub struct Report {
    pub version: u32,
    pub bottleneck: Bottleneck,
    pub verdict: String,
    pub advice: Vec<Advice>,
    pub warnings: Vec<String>,
    pub dataset: DatasetReport,
    pub feed: FeedReport,
    pub device: Option<DeviceReport>,
    pub memory: MemoryReport,
    pub sweep: Vec<Point>,
    #[serde(skip)]
    pub timeline: Vec<Moment>,
}

impl Report {
    pub fn is_modelled(&self) -> bool {
        self.device.as_ref().is_some_and(|device| device.modelled)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Bottleneck {
    Storage,
    #[default]
    Decode,
    Augment,
    Transfer,
    Model,
}

#[derive(Debug, Serialize)]
pub struct Advice {
    pub topic: &'static str,
    pub text: String,
    /// The rate of the part in question, if the advice is taken.
    pub predicted_samples_per_second: Option<f64>,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct DatasetReport {
    pub inputs: Vec<String>,
    pub shards: usize,
    pub records: u64,
    pub bytes: u64,
    pub index_seconds: f64,
    pub mean_shorter_side: Option<usize>,
    pub fits_in_memory: bool,
    pub batch_size: usize,
    pub fields: Vec<FieldReport>,
}

#[derive(Clone, Debug, Serialize)]
pub struct FieldReport {
    pub name: String,
    pub dtype: DType,
    pub shape: Vec<usize>,
}

impl From<&FieldShape> for FieldReport {
    fn from(field: &FieldShape) -> Self {
        Self { name: field.name().into(), dtype: field.dtype(), shape: field.shape().into() }
    }
}

impl FieldReport {
    pub fn bytes(&self) -> usize {
        self.shape.iter().product::<usize>() * self.dtype.size()
    }
}

/// The feed with nothing behind it.
#[derive(Debug, Default, Serialize)]
pub struct FeedReport {
    pub threads: usize,
    /// How many records the later passes went round.
    pub records_measured: u64,
    #[serde(flatten)]
    pub later: Pass,
    pub first_pass: Pass,
    pub first_pass_cold: bool,
}

/// The feed over one stretch of time.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Pass {
    pub samples_per_second: f64,
    pub samples: u64,
    /// Samples for each second of the whole process's CPU time.
    pub samples_per_core_second: f64,
    pub read_bytes_per_second: f64,
    /// The share of the workers' time that they waited for records.
    pub storage_wait_fraction: f64,
    /// The share of the workers' time that they waited for memory under the cap.
    pub memory_wait_fraction: f64,
    pub seek_hit_fraction: Option<f64>,
    pub stage_cpu_seconds_per_sample: BTreeMap<&'static str, f64>,
    pub op_cpu_seconds_per_sample: BTreeMap<&'static str, f64>,
}

impl Pass {
    /// The CPU seconds per sample of some stages together.
    pub fn cost(&self, stages: &[&str]) -> f64 {
        stages.iter().filter_map(|stage| self.stage_cpu_seconds_per_sample.get(stage)).sum()
    }
}

#[derive(Debug, Default, Serialize)]
pub struct DeviceReport {
    pub modelled: bool,
    pub platform: String,
    pub kind: String,
    pub count: usize,
    pub double_buffered: bool,
    /// The feed and the step together.
    #[serde(flatten)]
    pub fed: Fed,
    pub mxu_utilization: Option<f64>,
    /// The step on a batch that stays on the device.
    pub capacity_samples_per_second: f64,
    pub mxu_utilization_with_perfect_feed: Option<f64>,
    pub flops_per_step: Option<f64>,
    pub peak_flops_per_second: Option<f64>,
    /// `published` or `probe`.
    pub peak_source: Option<&'static str>,
    pub upload_bytes_per_step: usize,
    pub upload_bytes_per_second: f64,
    pub pinned_buffers: usize,
}

impl DeviceReport {
    /// The MXU utilisation at which the device would take this many samples a second.
    pub fn mxu_at(&self, samples_per_second: f64) -> Option<f64> {
        let share = samples_per_second / self.capacity_samples_per_second;
        self.mxu_utilization_with_perfect_feed.map(|best| (best * share).min(1.0))
    }
}

/// A device under a feed, over one stretch of time.
#[derive(Debug, Default, Serialize)]
pub struct Fed {
    pub steps: usize,
    pub samples_per_second: f64,
    pub busy_fraction: f64,
    pub step_seconds: Percentiles,
    pub first_loss: Option<f64>,
    pub last_loss: Option<f64>,
}

#[derive(Debug, Default, Serialize)]
pub struct Percentiles {
    pub p50: f64,
    pub p90: f64,
    pub p99: f64,
}

impl Percentiles {
    /// Of at least one value.
    pub fn of(mut values: Vec<f64>) -> Self {
        values.sort_by(f64::total_cmp);
        let at = |percent: usize| values[(values.len() * percent).div_ceil(100) - 1];
        Self { p50: at(50), p90: at(90), p99: at(99) }
    }
}

#[derive(Debug, Default, Serialize)]
pub struct MemoryReport {
    pub peak_resident_bytes: Option<u64>,
    pub loader_peak_bytes: u64,
}

/// One setting of the sweep.
#[derive(Debug, Serialize)]
pub struct Point {
    pub threads: usize,
    pub throttled: bool,
    pub feed_samples_per_second: f64,
    pub busy_fraction: Option<f64>,
    pub mxu_utilization: Option<f64>,
}

/// When one batch was waited for, uploaded and computed on, in seconds from the run's start.
#[derive(Clone, Debug)]
pub struct Moment {
    pub step: u64,
    pub spans: [Option<Range<f64>>; 3],
}

impl Moment {
    /// What each of `spans` is.
    pub const TRACKS: [&str; 3] = ["wait for batch", "upload", "step"];
}
