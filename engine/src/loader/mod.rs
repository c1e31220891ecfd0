//! The threads that run a pipeline.
//!
//! ```text
//! step plan -> scheduler -> readers -> ring -> workers -> ring -> Loader::next
//! ```
//!
//! Memory is bounded at three places, each with its share of the cap (`sizing`): the `ring` holds
//! a fixed number of batches, records take from a `budget`, and scratch from the scratch pool.

mod bad_records;
mod budget;
mod job;
mod options;
mod pool;
mod queue;
mod recovery;
mod ring;
mod row_writer;
mod sample_cache;
mod scheduler;
mod sizing;
mod slot_writer;
mod slots;
mod task;
mod threads;
mod window;
mod worker;

use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{fmt, mem, process};

use infeed_formats::RecordReader;
use infeed_runtime::Context;
use infeed_tensor::Array;

pub use bad_records::BadRecord;
use bad_records::Tally;
use job::Job;
pub use options::LoadOptions;
use ring::Complete;
pub(crate) use sample_cache::{LastCache, SampleCache};
use sizing::Sizing;
use threads::Threads;

use crate::batch::SEVERAL_SHAPES;
use crate::plan::StepPlan;
use crate::snapshot::Snapshot;
use crate::{Batch, Error, FieldShape, Result, State, Stats};

/// A running pipeline: an iterator over this host's batches, in step order.
///
/// After an error it yields nothing more. Dropping it stops its threads.
pub struct Loader {
    /// `None` once the last batch or an error was delivered.
    threads: Option<Threads>,
    context: Context,
    /// Whether records are copied to the heap, which may keep their memory after they are gone.
    copies_records: bool,
    /// The bytes of strings delivered since the heap was last trimmed.
    string_bytes: u64,
    /// For each aspect bucket.
    shapes: Vec<Vec<FieldShape>>,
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
    /// The trainer's side, and once the threads have ended theirs too.
    stats: Stats,
}

impl Loader {
    pub(crate) fn start(
        snapshot: Arc<Snapshot>,
        plan: StepPlan,
        options: &LoadOptions,
        cache: Option<Arc<SampleCache>>,
        traced: bool,
    ) -> Result<Self> {
        let job = Job { snapshot, plan, traced, cache };
        let (workload, resources) = (job.workload(options), options.resources()?);
        let sizing = Sizing::new(&workload, &resources)?;
        job.snapshot.check_features(resources.workers)?;
        let mut reader = RecordReader::new(Arc::clone(job.shards()), options.io)
            .with_seek_points(Arc::clone(job.snapshot.seek_stores()));
        if let Some(limit) = options.disk_cache.filter(|_| workload.access.is_remote) {
            reader = reader.with_disk_cache(limit);
        }
        if workload.access.is_remote {
            // Indexing may have left its downloads in other threads' heaps.
            infeed_tensor::trim_heap();
        }
        let steps = job.plan.steps();
        Ok(Self {
            context: Context { cancel: None, ..Context::current() },
            copies_records: !workload.access.is_mapped,
            string_bytes: 0,
            shapes: job.plan.possible_shapes().iter().map(|it| it.fields.clone()).collect(),
            endless: steps.end == u64::MAX,
            state: job.plan.state_before(steps.start),
            steps,
            tally: Tally::default(),
            process: process::id(),
            started: Instant::now(),
            first_batch_at: None,
            waited: Duration::ZERO,
            stats: Stats {
                threads: sizing.workers,
                memory_cap_bytes: resources.cap as u64,
                ..Stats::default()
            },
            threads: Some(Threads::start(job, sizing, reader)?),
        })
    }

    /// The tensors of this host's batches. Under aspect buckets it warns, and gives the first's.
    pub fn shapes(&self) -> &[FieldShape] {
        if self.shapes.len() > 1 {
            self.context.run(|| infeed_runtime::warn(SEVERAL_SHAPES));
        }
        &self.shapes[0]
    }

    /// The batches still to come, or `None` if they never end.
    pub fn remaining(&self) -> Option<u64> {
        match self.threads {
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
        let Some(threads) =
            self.threads.as_ref().filter(|_| !self.is_inherited() && !self.steps.is_empty())
        else {
            return true;
        };
        let start = Instant::now();
        let ready = threads.ring.wait(start.checked_add(timeout));
        self.waited += start.elapsed();
        ready
    }

    /// The records that were masked or substituted in the batches delivered so far, by id.
    pub fn bad_records(&self) -> Vec<BadRecord> {
        self.tally.report()
    }

    /// Where the time has gone so far.
    pub fn stats(&self) -> Stats {
        let Some(threads) = self.threads.as_ref().filter(|_| !self.is_inherited()) else {
            return self.stats.clone();
        };
        let mut stats = self.stats.clone();
        threads.add_stats(&mut stats);
        stats.elapsed_seconds = self.started.elapsed().as_secs_f64();
        let since_first = self.first_batch_at.map_or(0.0, |at| at.elapsed().as_secs_f64());
        stats.wait_fraction =
            if since_first > 0.0 { stats.wait_seconds / since_first } else { 0.0 };
        stats
    }

    /// Stops the threads and frees the memory now. Statistics and bad records remain.
    pub fn close(&mut self) {
        self.stats = self.stats();
        let threads = self.threads.take();
        if self.is_inherited() {
            // The threads do not exist here, and their locks may be held for ever.
            mem::forget(threads);
        } else if threads.map(drop).is_some() && self.copies_records {
            infeed_tensor::trim_heap();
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
        let Threads { job, ring, .. } =
            self.threads.as_ref().expect("a loader with steps left has threads");
        let (Job { snapshot, plan, .. }, start) = (&**job, Instant::now());
        let Complete { buffers, parts } = ring.take()?;
        let waited = (mem::take(&mut self.waited) + start.elapsed()).as_secs_f64();

        let shapes = plan.shapes(step);
        let arrays = shapes.fields.iter().zip(&*shapes.slot_lens).zip(buffers);
        let tensors = arrays.map(|((field, slot_len), mut buffer)| {
            buffer.truncate(slot_len * plan.slots());
            (field.name().into(), Array::from_buffer(field.dtype(), field.shape().into(), buffer))
        });
        let mut batch = Batch {
            tensors: tensors.collect(),
            strings: snapshot
                .recipe
                .string_fields()
                .map(|(name, _)| (name.into(), Vec::new()))
                .collect(),
            valid: Vec::with_capacity(plan.slots()),
            ids: Vec::with_capacity(plan.slots()),
            step,
            epoch: plan.epoch(step),
            state: plan.state_before(step + 1),
            seeds: (plan.step_key("user", step), plan.rows(step).clone()),
            traces: Vec::new(),
            has_fixed_shapes: self.shapes.len() == 1,
        };
        let share =
            plan.draws_per_epoch() as f64 * plan.slots() as f64 / snapshot.spec.batch_size as f64;
        let share = (share, snapshot.spec.repeats * snapshot.recipe.most_records());
        for part in parts {
            for bad in part.bad_records {
                self.context.run(|| self.tally.add(bad, batch.epoch, &snapshot.spec, share))?;
            }
            part.error.map_or(Ok(()), Err)?;
            batch.ids.extend(part.ids);
            batch.valid.extend(part.valid);
            batch.traces.extend(part.traces);
            batch
                .strings
                .iter_mut()
                .zip(part.strings)
                .for_each(|((_, all), part)| all.extend(part));
        }

        // Strings are freed into the heap of whichever worker made them, which keeps its own peak.
        let strings = batch.strings.iter().flat_map(|(_, strings)| strings);
        self.string_bytes += strings.map(|it| it.len() as u64).sum::<u64>();
        if self.string_bytes > self.stats.memory_cap_bytes / 8 {
            self.string_bytes = 0;
            infeed_tensor::trim_heap();
        }

        let stats = &mut self.stats;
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
        self.threads.as_ref()?;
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
