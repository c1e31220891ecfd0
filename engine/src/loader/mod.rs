//! The threads that run a pipeline.
//!
//! ```text
//! [scout] --bookings--> fetch threads --ranges of slots--> pool --> workers --> ring --> Loader::next
//! ```
//!
//! The scout runs only for buckets and block shuffles.
//!
//! Memory is bounded at three places, each with its share of the cap (`sizing`): the `ring` holds
//! a fixed number of batches, fetched records take from a `budget`, and scratch from the toolshed.

mod bad_records;
mod budget;
mod crew;
mod fetch;
mod job;
mod options;
mod pool;
mod ring;
mod scout;
mod sizing;
mod slots;
mod worker;

use std::ops::Range;
use std::time::{Duration, Instant};
use std::{fmt, mem, process};

use infeed_tensor::Array;

pub use bad_records::BadRecord;
use bad_records::Tally;
use crew::Crew;
pub(crate) use job::Job;
pub use options::LoadOptions;
use ring::Complete;
use sizing::Sizing;

use crate::{Batch, Error, FieldShape, Result, State, Stats};

/// A running pipeline: an iterator over this host's batches, in step order.
///
/// After an error it yields nothing more. Dropping it stops its threads.
pub struct Loader {
    /// `None` once the last batch or an error was delivered.
    crew: Option<Crew>,
    options: LoadOptions,
    shapes: Vec<FieldShape>,
    steps: Range<u64>,
    endless: bool,
    state: State,
    tally: Tally,
    /// A forked child inherits the loader but not its threads.
    process: u32,
    started: Instant,
    first_batch_at: Option<Instant>,
    /// How long the trainer has waited for the next batch so far.
    waited: Duration,
    final_stats: Stats,
}

impl Loader {
    pub(crate) fn start(job: Job, options: LoadOptions) -> Result<Self> {
        let threads = options.thread_count()?;
        let sizing = Sizing::new(&job, &options, threads)?;
        job.check_features(threads)?;
        let on_this_host = |field: &FieldShape| {
            FieldShape::new(
                field.name(),
                field.dtype(),
                [&[job.slots.len()], &field.shape()[1..]].concat(),
            )
        };
        Ok(Self {
            shapes: job.recipe.shapes().iter().map(on_this_host).collect(),
            steps: job.steps.clone(),
            endless: job.steps.end == u64::MAX,
            state: job.order.state_before(job.steps.start),
            tally: Tally::default(),
            process: process::id(),
            started: Instant::now(),
            first_batch_at: None,
            waited: Duration::ZERO,
            final_stats: Stats::default(),
            crew: Some(Crew::start(job, sizing, &options, threads)?),
            options,
        })
    }

    /// The tensors of this host's batches.
    pub fn shapes(&self) -> &[FieldShape] {
        &self.shapes
    }

    /// The batches still to come, or `None` if they never end.
    pub fn remaining(&self) -> Option<u64> {
        match self.crew {
            Some(_) => (!self.endless).then(|| self.steps.end - self.steps.start),
            None => Some(0),
        }
    }

    /// The state of the last batch delivered, or of the start if there was none.
    pub fn state(&self) -> &State {
        &self.state
    }

    /// Waits at most `timeout` for the next batch. If this returns true, `next` will not block.
    pub fn wait(&mut self, timeout: Duration) -> bool {
        let Some(crew) =
            self.crew.as_ref().filter(|_| !self.is_inherited() && !self.steps.is_empty())
        else {
            return true;
        };
        let start = Instant::now();
        let ready = crew.shared.ring.wait(start.checked_add(timeout));
        self.waited += start.elapsed();
        ready
    }

    /// The records that were masked or substituted in the batches delivered so far, by id.
    pub fn bad_records(&self) -> Vec<BadRecord> {
        self.tally.report()
    }

    /// Where the time has gone so far.
    pub fn stats(&self) -> Stats {
        let Some(crew) = self.crew.as_ref().filter(|_| !self.is_inherited()) else {
            return self.final_stats.clone();
        };
        let mut stats = crew.stats();
        stats.elapsed_seconds = self.started.elapsed().as_secs_f64();
        let since_first = self.first_batch_at.map_or(0.0, |at| at.elapsed().as_secs_f64());
        stats.wait_fraction =
            if since_first > 0.0 { stats.wait_seconds / since_first } else { 0.0 };
        stats
    }

    /// Stops the threads and frees the memory now. Statistics and bad records remain.
    pub fn close(&mut self) {
        self.final_stats = self.stats();
        let crew = self.crew.take();
        if self.is_inherited() {
            // The threads do not exist here, and their locks may be held for ever.
            mem::forget(crew);
        }
    }

    fn is_inherited(&self) -> bool {
        self.process != process::id()
    }

    fn deliver(&mut self, step: u64) -> Result<Batch> {
        if self.is_inherited() {
            return Err(Error::spec(
                "this loader was started before a fork, and its threads stayed in the parent; \
                 load the pipeline again in the child",
            ));
        }
        let shared = &self.crew.as_ref().expect("a loader with steps left has a crew").shared;
        let start = Instant::now();
        let Complete { buffers, ranges } = shared.ring.take()?;
        let waited = (mem::take(&mut self.waited) + start.elapsed()).as_secs_f64();
        shared.buffers.iter().for_each(|pool| pool.give_away());
        shared.ring.release();

        let job = &shared.job;
        let position = job.order.position(step, 0);
        let tensors = self.shapes.iter().zip(buffers).map(|(field, buffer)| {
            (field.name().into(), Array::from_buffer(field.dtype(), field.shape().into(), buffer))
        });
        let mut batch = Batch {
            tensors: tensors.collect(),
            strings: job
                .recipe
                .string_fields()
                .map(|(name, _)| (name.into(), Vec::new()))
                .collect(),
            valid: Vec::with_capacity(job.slots.len()),
            ids: Vec::with_capacity(job.slots.len()),
            step,
            epoch: position.epoch,
            state: job.order.state_before(step + 1),
            seeds: (job.order.key("user", position), job.slots.start),
            traces: Vec::new(),
        };
        for range in ranges {
            for bad in range.bad_records {
                self.tally.add(bad, position.epoch, job, &self.options)?;
            }
            range.error.map_or(Ok(()), Err)?;
            batch.ids.extend(range.ids);
            batch.valid.extend(range.valid);
            batch.traces.extend(range.traces);
            batch
                .strings
                .iter_mut()
                .zip(range.strings)
                .for_each(|((_, all), part)| all.extend(part));
        }

        let mut stats = shared.stats.lock();
        stats.batches += 1;
        stats.samples += batch.ids.iter().filter(|&&id| id >= 0).count() as u64;
        match self.first_batch_at {
            Some(_) => stats.wait_seconds += waited,
            None => {
                (stats.first_batch_seconds, self.first_batch_at) = (waited, Some(Instant::now()))
            }
        }
        self.state = batch.state;
        Ok(batch)
    }
}

impl Iterator for Loader {
    type Item = Result<Batch>;

    fn next(&mut self) -> Option<Result<Batch>> {
        self.crew.as_ref()?;
        let batch = self.steps.next().map(|step| self.deliver(step));
        if self.steps.is_empty() || matches!(batch, Some(Err(_))) {
            self.close();
        }
        batch
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (0, self.remaining().and_then(|steps| steps.try_into().ok()))
    }
}

impl std::iter::FusedIterator for Loader {}

impl Drop for Loader {
    fn drop(&mut self) {
        self.close();
    }
}

impl fmt::Debug for Loader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Loader").field("steps", &self.steps).finish_non_exhaustive()
    }
}
