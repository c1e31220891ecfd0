//! Keeping devices supplied with batches.
//!
//! Given batch `n + 1`, the feeder waits until at most step `n - 1` is unfinished, starts the
//! upload, and only then queues step `n`. A GPU holds each upload back until the steps queued
//! before it have run, so with any other order its link and its cores would take turns.

use std::collections::VecDeque;
use std::time::Instant;
use std::{fmt, iter};

use infeed_engine::{Batch, Error, FieldShape, Result};
use infeed_tensor::Array;

use crate::backend::{Backend, CompiledStep, Pending};
use crate::inputs::{misfit, several_shapes};
use crate::pjrt::Lend;
use crate::{Devices, FeederStats, Metrics, Step, at, inputs};

/// Runs a step on batch after batch, with the state staying on the devices.
///
/// Each batch is split over the devices and uploaded while earlier steps run, so metrics come back
/// up to three batches later. Dropping a feeder waits for the steps that it has queued.
pub struct Feeder {
    backend: Box<dyn Backend>,
    origin: String,
    inputs: Vec<FieldShape>,
    flops: Option<f64>,
    pub(crate) double_buffered: bool,
    lend: Lend,
    /// The upload whose step is not queued yet.
    staged: Option<Work>,
    unfinished: VecDeque<(Work, Work)>,
    finished: VecDeque<Metrics>,
    stats: FeederStats,
    /// After a device's failure the state is lost, so the failure is final.
    failure: Option<Error>,
}

struct Work {
    queued: Instant,
    pending: Box<dyn Pending>,
}

impl Feeder {
    /// Checks that batches of these shapes fit the step, compiles it and uploads its state.
    pub fn new(devices: &Devices, step: &Step, shapes: &[FieldShape]) -> Result<Self> {
        inputs::check(&step.inputs, shapes).map_err(misfit(&step.origin))?;
        let compiled = CompiledStep::new(devices, step).map_err(at(&step.origin))?;
        let flops = compiled.flops();
        Ok(Self::on(Box::new(compiled), &step.origin, &step.inputs, flops))
    }

    pub(crate) fn on(
        backend: Box<dyn Backend>,
        origin: &str,
        inputs: &[FieldShape],
        flops: Option<f64>,
    ) -> Self {
        Self {
            backend,
            origin: origin.into(),
            inputs: inputs.into(),
            flops,
            double_buffered: true,
            lend: Lend::ForReading,
            staged: None,
            unfinished: VecDeque::new(),
            finished: VecDeque::new(),
            stats: FeederStats::default(),
            failure: None,
        }
    }

    /// Makes every call return only when the devices have their own copy of its batch, for callers
    /// that cannot keep the batch's memory from being written afterwards.
    #[doc(hidden)]
    #[must_use]
    pub fn copying(mut self) -> Self {
        self.lend = Lend::ForTheCopy;
        self
    }

    /// Runs a step on each batch, and yields each step's metrics in order.
    ///
    /// An error from `batches` comes after the metrics of every batch before it, and ends the run.
    pub fn run(
        &mut self,
        batches: impl IntoIterator<Item = Result<Batch>>,
    ) -> impl Iterator<Item = Result<Metrics>> {
        let mut batches = Some(batches.into_iter());
        let mut error = None;
        iter::from_fn(move || {
            while self.finished.is_empty()
                && let Some(remaining) = &mut batches
            {
                let outcome = remaining.next().map(|batch| self.accept(&batch?));
                if !matches!(outcome, Some(Ok(()))) {
                    batches = None;
                    let drained = self.drain();
                    error = outcome.and_then(Result::err).or(drained.err());
                }
            }
            self.finished.pop_front().map(Ok).or_else(|| error.take().map(Err))
        })
    }

    /// Hands over one batch, waiting only if the devices are already two steps behind. Returns
    /// the metrics of the steps that have finished since the last call.
    pub fn push(&mut self, batch: &Batch) -> Result<Vec<Metrics>> {
        match self.accept(batch) {
            // A device's failure is kept for the next call, so that it hides no finished step.
            Err(error) if self.failure.is_none() || self.finished.is_empty() => Err(error),
            _ => Ok(self.finished.drain(..).collect()),
        }
    }

    /// Waits for the step of every batch handed over, and returns the remaining metrics.
    pub fn finish(&mut self) -> Result<Vec<Metrics>> {
        self.drain()?;
        Ok(self.finished.drain(..).collect())
    }

    /// The step with its state after every batch handed over: [save](Step::save) it to resume.
    pub fn snapshot(&mut self) -> Result<Step> {
        self.drain()?;
        self.backend.snapshot().map_err(at(format_args!("reading the state of {}", self.origin)))
    }

    /// One step's floating-point operations on all devices: the manifest's figure, or else the
    /// compiler's if it has one.
    pub fn flops_per_step(&self) -> Option<f64> {
        self.flops
    }

    /// Totals over the finished steps.
    pub fn stats(&self) -> FeederStats {
        self.stats.clone()
    }

    fn accept(&mut self, batch: &Batch) -> Result<()> {
        if !batch.has_fixed_shapes() {
            return Err(misfit(&self.origin)(several_shapes()));
        }
        let tensors = self.gather(batch)?;
        self.guarded(|feeder| {
            feeder.retire(feeder.double_buffered.into())?;
            let upload = feeder.upload(&tensors)?;
            let launched = feeder.launch_staged();
            // With the step before it queued, the devices have work while this waits.
            if feeder.lend == Lend::ForTheCopy {
                upload.pending.settle();
            }
            launched?;
            feeder.staged = Some(upload);
            if feeder.double_buffered { Ok(()) } else { feeder.launch_staged() }
        })
    }

    /// Uploads a batch once, and runs steps on it for as long as `more` says so.
    pub(crate) fn repeat(
        &mut self,
        batch: &Batch,
        mut more: impl FnMut(usize) -> bool,
    ) -> Result<Vec<Metrics>> {
        let tensors = self.gather(batch)?;
        self.finish()?;
        self.guarded(|feeder| {
            let (arrived, _) = feeder.upload(&tensors)?.pending.wait()?;
            while more(feeder.finished.len() + feeder.unfinished.len()) {
                feeder.retire(1)?;
                feeder.launch(Work { queued: arrived, pending: Box::new(arrived) })?;
            }
            feeder.backend.release();
            Ok(())
        })?;
        self.finish()
    }

    /// Uploads a batch to idle devices and drops it. Returns the bytes, and when they travelled.
    pub(crate) fn upload_alone(&mut self, batch: &Batch) -> Result<(usize, [Instant; 2])> {
        let tensors = self.gather(batch)?;
        self.drain()?;
        let upload = self.upload(&tensors)?;
        self.backend.release();
        let bytes = tensors.iter().map(|tensor| tensor.as_bytes().len()).sum();
        Ok((bytes, [upload.queued, upload.pending.wait()?.0]))
    }

    fn gather(&self, batch: &Batch) -> Result<Vec<Array>> {
        inputs::gather(&self.inputs, batch).map_err(misfit(&self.origin))
    }

    fn drain(&mut self) -> Result<()> {
        self.guarded(|feeder| feeder.launch_staged().and_then(|()| feeder.retire(0)))
    }

    fn guarded(&mut self, action: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        if self.failure.is_none() {
            self.failure = action(self).map_err(at(&self.origin)).err();
        }
        self.failure.clone().map_or(Ok(()), Err)
    }

    /// The number of the step that will be queued next.
    fn next_step(&self) -> u64 {
        self.stats.steps() + self.unfinished.len() as u64
    }

    fn upload(&mut self, tensors: &[Array]) -> Result<Work> {
        let (queued, step) = (Instant::now(), self.next_step() + u64::from(self.staged.is_some()));
        Ok(Work {
            queued,
            pending: self
                .backend
                .upload(tensors, self.lend)
                .map_err(failed("the upload for step", step))?,
        })
    }

    fn launch(&mut self, upload: Work) -> Result<()> {
        let queued = Instant::now();
        let pending = self.backend.launch().map_err(failed("step", self.next_step()))?;
        self.unfinished.push_back((upload, Work { queued, pending }));
        Ok(())
    }

    fn launch_staged(&mut self) -> Result<()> {
        let Some(upload) = self.staged.take() else { return Ok(()) };
        self.launch(upload).map(|()| self.backend.release())
    }

    /// Collects the steps that have ended, and waits for others until `most` are left.
    fn retire(&mut self, most: usize) -> Result<()> {
        while (self.unfinished.len() > most
            || self.unfinished.front().is_some_and(|(_, run)| run.pending.has_ended()))
            && let Some((upload, run)) = self.unfinished.pop_front()
        {
            let step = self.stats.steps();
            let (arrival, result) = (upload.pending.wait(), run.pending.wait());
            let (arrived, _) = arrival.map_err(failed("the upload for step", step))?;
            let (ended, tensors) = result.map_err(failed("step", step))?;
            // The plugin's threads may report events out of order by a few microseconds.
            let free = self.stats.last_end().unwrap_or(run.queued);
            let ended = ended.max(free);
            let compute = run.queued.max(arrived).max(free).min(ended)..ended;
            self.stats.record(&compute);
            self.finished.push_back(Metrics {
                step,
                tensors,
                upload: upload.queued..arrived,
                compute,
            });
        }
        Ok(())
    }
}

fn failed(what: &'static str, step: u64) -> impl FnOnce(Error) -> Error {
    move |error| at(format_args!("{what} {step} failed"))(error)
}

impl Drop for Feeder {
    fn drop(&mut self) {
        let queued = self.unfinished.drain(..).flat_map(|(upload, run)| [upload, run]);
        for work in queued.chain(self.staged.take()) {
            let _ = work.pending.wait();
        }
    }
}

impl fmt::Debug for Feeder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Feeder({}, {} steps finished)", self.origin, self.stats.steps())
    }
}
