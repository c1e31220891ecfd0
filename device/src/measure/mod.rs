//! What `pipeline-bench` needs beyond the public API: each part of a feeder's work on its own,
//! devices' peak rates and counters, a modelled device, and compiling for absent hardware.

mod ahead;
mod duty_cycle;
mod peak;

use std::time::{Duration, Instant};

use infeed_engine::{Batch, FieldShape, Result};

pub use ahead::{Compilation, InputLayout, compile_for, compile_on};
pub use duty_cycle::DutyCycle;
pub use peak::{TPUS, Tpu, probe_peak_flops};

use crate::backend::StandIn;
use crate::hlo::Function;
use crate::step::Program;
use crate::{Devices, Feeder, Metrics, Platform, Step, discovery, inputs};

/// About the billions of operations with which ResNet-50 trains on one 224-pixel image.
pub const RESNET_50_GFLOPS: f64 = 24.0;

/// A feeder whose device only takes time: `step_time` for each step, and for each upload what the
/// bytes of all the `fields` need.
pub fn stand_in(
    fields: &[FieldShape],
    step_time: Duration,
    upload_bytes_per_second: f64,
) -> Feeder {
    let backend = Box::new(StandIn::new(step_time, upload_bytes_per_second));
    Feeder::on(backend, "the modelled step", fields, None)
}

/// Makes each upload wait until the step before it has finished.
pub fn disable_double_buffering(feeder: &mut Feeder) {
    feeder.double_buffered = false;
}

/// Runs the step on one batch that stays on the devices, for `time` and at least twice. One more
/// step comes first, to warm up, and is left out.
pub fn step_alone(feeder: &mut Feeder, batch: &Batch, time: Duration) -> Result<Vec<Metrics>> {
    feeder.repeat(batch, |steps| steps < 1)?;
    let start = Instant::now();
    feeder.repeat(batch, |steps| steps < 2 || start.elapsed() < time)
}

/// The bytes that a batch takes to upload, and the median time for them while nothing else runs.
pub fn upload_alone(feeder: &mut Feeder, batch: &Batch) -> Result<(usize, Duration)> {
    let mut uploads = Vec::new();
    let first = Instant::now();
    while uploads.len() < 3 || (uploads.len() < 15 && first.elapsed().as_millis() < 200) {
        let (bytes, [start, end]) = feeder.upload_alone(batch)?;
        uploads.push((bytes, end - start));
    }
    uploads.sort_unstable();
    Ok(uploads[uploads.len() / 2])
}

/// A step whose metrics are its inputs, which shows what reached the devices.
pub fn echo_step(fields: &[FieldShape]) -> Step {
    let function = Function::default();
    let inputs: Vec<_> =
        fields.iter().map(|it| function.parameter(it.dtype(), it.shape())).collect();
    Step {
        origin: "the step that returns its batch".into(),
        program: Program::StableHlo(function.module(&inputs).into()),
        state: Vec::new(),
        inputs: fields.into(),
        metrics: fields.into(),
        flops: None,
    }
}

/// The plugin behind open devices.
#[derive(Debug, serde::Serialize)]
pub struct PluginReport {
    /// Its file.
    pub path: String,
    /// The version of PJRT that it speaks.
    pub pjrt_version: String,
    /// The most memory that it will take on each device, if it says.
    pub memory_limit_bytes: Option<u64>,
}

/// Describes the plugin that drives these devices.
pub fn plugin(devices: &Devices) -> PluginReport {
    let (plugin, first) = (devices.client.plugin(), devices.client.devices().ok());
    PluginReport {
        path: plugin.path().display().to_string(),
        pjrt_version: plugin.version(),
        memory_limit_bytes: first.and_then(|all| all.first()?.memory_limit()),
    }
}

/// The operations per sample that a step's manifest states.
pub fn stated_flops_per_sample(step: &Step) -> Option<f64> {
    step.flops.map(|flops| flops / step.batch_size() as f64)
}

/// What a step would take from batches of these shapes, had it been made for their batch size.
pub fn inputs_at_batch_size(step: &Step, shapes: &[FieldShape]) -> Result<Vec<FieldShape>> {
    let samples = shapes.first().map_or(&[0][..], |field| &field.shape()[..1]);
    let resized = |it: &FieldShape| {
        FieldShape::new(it.name(), it.dtype(), [samples, &it.shape()[1..]].concat())
    };
    let inputs: Vec<_> = step.inputs.iter().map(resized).collect();
    inputs::check(&inputs, shapes).map_err(inputs::misfit(&step.origin)).map(|()| inputs)
}

/// How many host buffers the plugin has pinned.
pub fn pinned_buffers(devices: &Devices) -> usize {
    devices.client.pinned_buffers()
}

/// Whether this machine has hardware of a platform.
pub fn is_present(platform: Platform) -> bool {
    discovery::is_present(&platform)
}
