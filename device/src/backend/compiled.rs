//! A step compiled for real devices, with its state on them.

use std::collections::VecDeque;
use std::mem;
use std::sync::Arc;
use std::time::Instant;

use infeed_engine::Result;
use infeed_tensor::Array;

use super::{Backend, Pending};
use crate::pjrt::{Client, Completion, Device, DeviceBuffer, Download, Lend, LoadedExecutable};
use crate::step::{Program, Target, device_shape};
use crate::{Devices, Step, at, cache, failure};

/// For each device, a list of buffers.
type PerDevice = Vec<Vec<DeviceBuffer>>;

pub(crate) struct CompiledStep {
    client: Arc<Client>,
    executable: LoadedExecutable,
    /// Its state is the first state, which gives the names, types and shapes of every later one.
    step: Step,
    state: PerDevice,
    uploaded: VecDeque<Arc<PerDevice>>,
}

impl CompiledStep {
    pub(crate) fn new(devices: &Devices, step: &Step) -> Result<Self> {
        let (executable, flops) = load(devices, step)?;
        if executable.devices().len() != devices.count() {
            return Err(failure(
                "some of its devices belong to other hosts; feed a multi-host job through JAX",
            ));
        }
        let (returned, named) = (executable.outputs(), step.state.len() + step.metrics.len());
        if returned != named {
            return Err(failure(format!(
                "its program returns {returned} results, but its manifest names {named}"
            )));
        }
        let arrival = Completion::new();
        let copy = |device: &Device| -> Result<Vec<_>> {
            step.state()
                .map(|(_, it)| device.upload(it, 0, it.shape(), Lend::ForTheCopy, &arrival))
                .collect()
        };
        let state = executable.devices().iter().map(copy).collect::<Result<_>>();
        let state = arrival.wait().and(state).map_err(at("uploading its state"))?;
        let step = Step {
            flops: step.flops.or(flops.filter(|_| devices.counts_all_flops())),
            ..step.clone()
        };
        Ok(Self {
            client: devices.client.clone(),
            executable,
            step,
            state,
            uploaded: VecDeque::new(),
        })
    }

    pub(crate) fn flops(&self) -> Option<f64> {
        self.step.flops
    }
}

/// The executable, with the compiler's count of its operations on all devices.
fn load(devices: &Devices, step: &Step) -> Result<(LoadedExecutable, Option<f64>)> {
    match &step.program {
        Program::StableHlo(text) => cache::compile(devices, &step.wrap(text, devices.count())?),
        Program::Compiled(made_for, bytes) if *made_for == Target::of(devices) => {
            let way_out = "its executable does not load; compile it again with this plugin";
            Ok((devices.client.deserialize(bytes).map_err(at(way_out))?, None))
        }
        Program::Compiled(made_for, _) => Err(failure(format!(
            "it was compiled for {} x {}, not {} x {}; use its StableHLO, or compile it again",
            made_for.devices,
            made_for.device_kind,
            devices.count(),
            devices.kind()
        ))),
    }
}

impl Backend for CompiledStep {
    fn upload(&mut self, inputs: &[Array], lend: Lend) -> Result<Box<dyn Pending>> {
        let (devices, arrival) = (self.executable.devices(), Completion::new());
        let mut buffers: PerDevice = devices.iter().map(|_| Vec::new()).collect();
        for (tensor, input) in inputs.iter().zip(&self.step.inputs) {
            self.client.pin_if_reused(tensor.buffer());
            let shape = device_shape(input, devices.len());
            for (part, device) in devices.iter().enumerate() {
                let buffer = device.upload(tensor, part, &shape, lend, &arrival);
                // After a failure nothing else would wait for the copies that have started.
                buffers[part].push(buffer.inspect_err(|_| drop(arrival.wait()))?);
            }
        }
        let buffers = Arc::new(buffers);
        self.uploaded.push_back(buffers.clone());
        Ok(Box::new(Queued { end: arrival, metrics: Vec::new(), _in_use: vec![buffers] }))
    }

    fn launch(&mut self) -> Result<Box<dyn Pending>> {
        let per_device = self.state.iter().zip(self.uploaded[0].iter());
        let arguments: Vec<Vec<_>> =
            per_device.map(|(state, inputs)| state.iter().chain(inputs).collect()).collect();
        let end = Completion::new();
        let mut results = self.executable.execute(&arguments, &end)?;

        // Every device has the same metrics, so the first one's are read.
        let mut metrics = Vec::new();
        for (metric, buffer) in self.step.metrics.iter().zip(&results[0][self.step.state.len()..]) {
            metrics.push((metric.name().into(), buffer.download(metric.dtype(), metric.shape())?));
        }
        let spent = results.iter_mut().map(|it| it.split_off(self.step.state.len())).collect();
        let old_state = mem::replace(&mut self.state, results);
        let _in_use = vec![Arc::new(spent), Arc::new(old_state), self.uploaded[0].clone()];
        Ok(Box::new(Queued { end, metrics, _in_use }))
    }

    fn release(&mut self) {
        self.uploaded.pop_front();
    }

    fn snapshot(&self) -> Result<Step> {
        let mut step = self.step.clone();
        for ((_, tensor), buffer) in step.state.iter_mut().zip(&self.state[0]) {
            *tensor = buffer.download(tensor.dtype(), tensor.shape())?.wait()?;
        }
        Ok(step)
    }
}

struct Queued {
    end: Completion,
    metrics: Vec<(String, Download)>,
    /// Destroying a buffer that queued work refers to can block until that work has run.
    _in_use: Vec<Arc<PerDevice>>,
}

impl Pending for Queued {
    fn has_ended(&self) -> bool {
        self.end.has_ended() && self.metrics.iter().all(|(_, download)| download.has_ended())
    }

    fn settle(&self) {
        let _ = self.end.wait();
    }

    fn wait(self: Box<Self>) -> Result<(Instant, Vec<(String, Array)>)> {
        let end = self.end.wait();
        let copies: Vec<_> =
            self.metrics.into_iter().map(|(name, it)| Ok((name, it.wait()?))).collect();
        Ok((end?, copies.into_iter().collect::<Result<_>>()?))
    }
}
