//! A loader's threads: started together, stopped together.

use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;
use std::thread::{self, JoinHandle};

use infeed_formats::RecordReader;
use infeed_runtime::sync::Mutex;
use infeed_runtime::{Cancel, Context};

use super::job::Job;
use super::pool::Pool;
use super::ring::Ring;
use super::scheduler::Scheduler;
use super::sizing::Sizing;
use super::worker::Worker;
use crate::sample::{Buffers, ScratchPool, Workspace};
use crate::{Error, ErrorKind, Result, Stats};

/// The running threads. Dropping this stops them after the sample that each is on.
pub(super) struct Threads {
    pub(super) job: Arc<Job>,
    pub(super) ring: Arc<Ring>,
    scheduler: Arc<Scheduler>,
    scratch: Arc<ScratchPool<Buffers>>,
    cancel: Cancel,
    context: Context,
    /// Each with its own figures.
    threads: Vec<(JoinHandle<()>, Arc<Mutex<Stats>>)>,
}

impl Threads {
    /// The threads warn as the calling thread does.
    pub(super) fn start(job: Job, sizing: Sizing, reader: RecordReader) -> Result<Self> {
        let (job, cancel) = (Arc::new(job), Cancel::default());
        let (pool, queues) = Pool::new(sizing.workers);
        let slot_lens = &job.plan.largest_slot_lens();
        let ring = Arc::new(Ring::new(job.plan.steps().start, slot_lens, sizing, pool));
        let mut threads = Self {
            scheduler: Arc::new(Scheduler::new(&job, &ring, sizing, reader)),
            scratch: ScratchPool::new(sizing.scratch_bytes, sizing.workers),
            context: Context { cancel: Some(cancel.clone()), ..Context::current() },
            threads: Vec::new(),
            job,
            ring,
            cancel,
        };
        let scheduler = Arc::clone(&threads.scheduler);
        threads.spawn("infeed-schedule", move |stats| _ = scheduler.schedule(stats))?;
        for _ in 0..sizing.readers {
            let scheduler = Arc::clone(&threads.scheduler);
            threads.spawn("infeed-reader", move |stats| scheduler.read(stats))?;
        }
        for (index, queue) in queues.into_iter().enumerate() {
            let (job, ring) = (Arc::clone(&threads.job), Arc::clone(&threads.ring));
            let (scheduler, cancel) = (Arc::clone(&threads.scheduler), threads.cancel.clone());
            let scratch = Arc::clone(&threads.scratch);
            threads.spawn("infeed-worker", move |stats| {
                infeed_tensor::return_freed_memory();
                let worker = Worker {
                    job: &job,
                    ring: &ring,
                    scheduler: &scheduler,
                    cancel: &cancel,
                    stats,
                };
                worker.run(index, &queue, Workspace::new(&scratch, index));
            })?;
        }
        Ok(threads)
    }

    fn spawn(
        &mut self,
        name: &str,
        run: impl FnOnce(&Mutex<Stats>) + Send + 'static,
    ) -> Result<()> {
        let (ring, context, stats) = (Arc::clone(&self.ring), self.context.clone(), Arc::default());
        let own_stats = Arc::clone(&stats);
        let thread = thread::Builder::new().name(name.into()).spawn(move || {
            if let Err(cause) =
                panic::catch_unwind(AssertUnwindSafe(|| context.run(|| run(&own_stats))))
            {
                ring.fail(Error::of_panic(&*cause));
            }
        });
        let refusal = |error| {
            Error::new(ErrorKind::Io, format!("cannot start a thread: {error}; lower threads"))
        };
        self.threads.push((thread.map_err(refusal)?, stats));
        Ok(())
    }

    /// Adds the threads' figures so far.
    pub(super) fn add_stats(&self, stats: &mut Stats) {
        self.threads.iter().for_each(|(_, own)| stats.add_work(&own.lock()));
        let (scratch_peak, wait) = self.scratch.peak_and_wait();
        stats.memory_peak_bytes =
            (self.ring.peak_bytes() + self.scheduler.peak_bytes() + scratch_peak) as u64;
        stats.memory_wait_seconds = wait;
        stats.cache_bytes = self.job.cache.as_ref().map_or(0, |cache| cache.used_bytes() as u64);
        stats.storage_wait_seconds = self.ring.tasks.starved_seconds();
    }
}

impl Drop for Threads {
    fn drop(&mut self) {
        self.cancel.cancel();
        self.scheduler.close();
        self.ring.tasks.close();
        for (thread, _) in self.threads.drain(..) {
            // Panics were caught and reported inside the thread.
            let _ = thread.join();
        }
        self.context.run(|| self.scheduler.finish());
    }
}
