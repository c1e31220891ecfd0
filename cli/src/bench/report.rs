//! Everything that was measured. Its JSON form is documented in docs/tuning.md.

use std::collections::BTreeMap;
use std::ops::Range;

use infeed::internal::measure::Tpu;
use infeed::{DType, FieldShape};
use serde::{Deserialize, Serialize};

use super::leeway::Leeway;

const VERSION: u32 = 1;

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Report {
    pub version: u32,
    pub bottleneck: Bottleneck,
    pub verdict: String,
    #[serde(skip_deserializing)]
    pub advice: Vec<Advice>,
    pub warnings: Vec<String>,
    pub dataset: DatasetReport,
    pub feed: FeedReport,
    pub device: Option<DeviceReport>,
    pub memory: MemoryReport,
    pub sweep: Vec<Point>,
    #[serde(skip)]
    pub timeline: Vec<Moment>,
    /// Whether the step was the user's own Python, under `infeed.diagnose`.
    #[serde(skip)]
    pub in_python: bool,
}

impl Report {
    pub fn on(dataset: DatasetReport) -> Self {
        Self { version: VERSION, dataset, ..Self::default() }
    }

    pub fn is_modelled(&self) -> bool {
        self.device.as_ref().is_some_and(|device| device.modelled)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Bottleneck {
    Storage,
    #[default]
    Decode,
    Augment,
    Python,
    Transfer,
    Dispatch,
    Model,
}

#[derive(Debug, Serialize)]
pub struct Advice {
    pub topic: &'static str,
    pub text: String,
    /// The rate of the part in question, if the advice is taken.
    pub predicted_samples_per_second: Option<f64>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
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
    #[serde(skip)]
    pub leeway: Leeway,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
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
#[derive(Debug, Default, Serialize, Deserialize)]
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
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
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
    /// Unknown with no sample cache.
    pub cache_hit_fraction: Option<f64>,
    pub stage_cpu_seconds_per_sample: BTreeMap<String, f64>,
    pub op_cpu_seconds_per_sample: BTreeMap<String, f64>,
    /// The time of each of the user's Python functions. They run one after another.
    pub function_seconds_per_sample: BTreeMap<String, f64>,
    /// The time that Python takes to convert or upload a sample for the step.
    pub handover_seconds_per_sample: f64,
}

impl Pass {
    /// The CPU seconds per sample of some stages together.
    pub fn cost(&self, stages: &[&str]) -> f64 {
        stages.iter().filter_map(|&stage| self.stage_cpu_seconds_per_sample.get(stage)).sum()
    }
}

#[derive(Debug, Default, Serialize, Deserialize)]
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
    /// The busy share by the hardware's own counters.
    pub duty_cycle: Option<f64>,
    /// `nvml` or `tpu-info`.
    pub duty_cycle_source: Option<String>,
    /// The step on a batch that stays on the device.
    pub capacity_samples_per_second: f64,
    pub busy_fraction_with_perfect_feed: f64,
    pub mxu_utilization_with_perfect_feed: Option<f64>,
    pub flops_per_step: Option<f64>,
    pub peak_flops_per_second: Option<f64>,
    /// `published` or `probe`.
    pub peak_source: Option<String>,
    pub upload_bytes_per_step: usize,
    /// Unknown where the step reads the host's memory, or uploads for itself.
    pub upload_bytes_per_second: Option<f64>,
    pub pinned_buffers: usize,
}

impl DeviceReport {
    /// Sets the peak, and the utilisation that the step's rates mean. `probe` measures the peak of
    /// devices that have no published one. Returns a warning if the figures cannot both be right.
    pub fn rate_against_peak<E>(
        &mut self,
        achieved: f64,
        probe: impl FnOnce() -> Result<f64, E>,
    ) -> Result<Option<String>, E> {
        let (peak, source) = match Tpu::named(&self.kind) {
            Some(tpu) => (tpu.peak_flops(self.count), "published"),
            None => (probe()?, "probe"),
        };
        (self.peak_flops_per_second, self.peak_source) = (Some(peak), Some(source.into()));
        self.mxu_utilization_with_perfect_feed = Some((achieved / peak).min(1.0));
        self.mxu_utilization = self.mxu_at(self.fed.samples_per_second);
        let doubt = "The step seems to beat the device's peak: check its count of FLOPs.";
        Ok((achieved > peak).then(|| doubt.into()))
    }

    /// The MXU utilisation at which the device would take this many samples a second.
    pub fn mxu_at(&self, samples_per_second: f64) -> Option<f64> {
        let share = samples_per_second / self.capacity_samples_per_second;
        self.mxu_utilization_with_perfect_feed.map(|best| (best * share).min(1.0))
    }
}

/// A device under a feed, over one stretch of time.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Fed {
    pub steps: usize,
    pub samples_per_second: f64,
    pub busy_fraction: f64,
    pub step_seconds: Percentiles,
    pub first_loss: Option<f64>,
    pub last_loss: Option<f64>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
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

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct MemoryReport {
    pub peak_resident_bytes: Option<u64>,
    pub loader_peak_bytes: u64,
}

/// One setting of the sweep.
#[derive(Debug, Serialize, Deserialize)]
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
