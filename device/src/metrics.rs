//! What a feeder reports, step by step and in total.

use std::ops::Range;
use std::time::{Duration, Instant};

use infeed_tensor::{Array, DType};

/// The results of one finished step.
#[derive(Clone, Debug)]
pub struct Metrics {
    pub(crate) step: u64,
    pub(crate) tensors: Vec<(String, Array)>,
    pub(crate) upload: Range<Instant>,
    pub(crate) compute: Range<Instant>,
}

impl Metrics {
    /// How many steps the feeder ran before this one.
    pub fn step(&self) -> u64 {
        self.step
    }

    /// The metric of this name.
    pub fn array(&self, name: &str) -> Option<&Array> {
        self.arrays().find_map(|(metric, tensor)| (metric == name).then_some(tensor))
    }

    /// Every metric with its name, in the manifest's order.
    pub fn arrays(&self) -> impl Iterator<Item = (&str, &Array)> {
        self.tensors.iter().map(|(name, tensor)| (name.as_str(), tensor))
    }

    /// The metric of this name, if it is a single number of any type.
    pub fn scalar(&self, name: &str) -> Option<f64> {
        let tensor = self.array(name)?;
        let bytes = tensor.as_bytes();
        macro_rules! read {
            ($type:ty) => {
                <$type>::from_ne_bytes(bytes.try_into().ok()?)
            };
        }
        Some(match tensor.dtype() {
            DType::Bool | DType::UInt8 => read!(u8).into(),
            DType::UInt16 => read!(u16).into(),
            DType::UInt32 => read!(u32).into(),
            DType::UInt64 => read!(u64) as f64,
            DType::Int8 => read!(i8).into(),
            DType::Int16 => read!(i16).into(),
            DType::Int32 => read!(i32).into(),
            DType::Int64 => read!(i64) as f64,
            DType::Float16 => read!(half::f16).into(),
            DType::BFloat16 => read!(half::bf16).into(),
            DType::Float32 => read!(f32).into(),
            DType::Float64 => read!(f64),
            _ => return None,
        })
    }

    /// From when the batch was handed to the plugin until every device had its part.
    pub fn upload(&self) -> Range<Instant> {
        self.upload.clone()
    }

    /// From when the devices were free to start this step until all had finished it.
    pub fn compute(&self) -> Range<Instant> {
        self.compute.clone()
    }
}

/// Totals over the steps that a feeder has finished.
#[derive(Clone, Debug, Default)]
pub struct FeederStats {
    steps: u64,
    busy: Duration,
    span: Option<Range<Instant>>,
}

impl FeederStats {
    pub(crate) fn record(&mut self, compute: &Range<Instant>) {
        self.steps += 1;
        self.busy += compute.end - compute.start;
        self.span = Some(self.span.as_ref().unwrap_or(compute).start..compute.end);
    }

    pub(crate) fn last_end(&self) -> Option<Instant> {
        self.span.as_ref().map(|span| span.end)
    }

    /// The number of finished steps.
    pub fn steps(&self) -> u64 {
        self.steps
    }

    /// The time from the start of the first step to the end of the last.
    pub fn elapsed(&self) -> Duration {
        self.span.as_ref().map_or(Duration::ZERO, |span| span.end - span.start)
    }

    /// The share of [`elapsed`](Self::elapsed) in which the devices had a step to run, from 0 to 1.
    pub fn busy_fraction(&self) -> f64 {
        if self.busy.is_zero() { 0.0 } else { self.busy.div_duration_f64(self.elapsed()) }
    }
}
