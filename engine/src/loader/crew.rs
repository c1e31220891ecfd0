//! A loader's threads and what they share: started together, stopped together.

use std::any::Any;
use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle};

use infeed_formats::{Interrupt, IoMode};
use infeed_tensor::BufferPool;
use infeed_tensor::sync::Mutex;

use super::budget::Budget;
use super::fetch::{self, Cursor, Task};
use super::pool::Pool;
use super::ring::Ring;
use super::sizing::Sizing;
use super::{Job, LoadOptions, scout, worker};
use crate::sample::Toolshed;
use crate::{Error, ErrorKind, Result, Stats};

pub(super) struct Shared {
    pub(super) job: Job,
    pub(super) sizing: Sizing,
    pub(super) io: IoMode,
    pub(super) disk_cache: Option<u64>,
    /// One for each tensor of a batch, with the bytes of a slot in it.
    pub(super) buffers: Vec<BufferPool>,
    pub(super) slot_lens: Arc<[usize]>,
    pub(super) budget: Arc<Budget>,
    /// Counts the waves that the scout has under way.
    pub(super) waves: Arc<Budget>,
    pub(super) toolshed: Arc<Toolshed>,
    pub(super) cursor: Mutex<Cursor>,
    pub(super) pool: Pool<Task>,
    pub(super) ring: Ring,
    pub(super) ranges_being_read: AtomicUsize,
    pub(super) stats: Mutex<Stats>,
    stopping: AtomicBool,
    /// Ends waits for the network.
    interrupt: Interrupt,
}

impl Shared {
    pub(super) fn is_stopping(&self) -> bool {
        self.stopping.load(Ordering::Relaxed)
    }
}

/// The running threads. Dropping the crew stops them after the sample that each is on.
pub(super) struct Crew {
    pub(super) shared: Arc<Shared>,
    threads: Vec<JoinHandle<()>>,
}

impl Crew {
    pub(super) fn start(
        job: Job,
        sizing: Sizing,
        options: &LoadOptions,
        workers: usize,
    ) -> Result<Self> {
        let slot_lens: Arc<[usize]> = job.recipe.slot_lens().into();
        let new_pool = |len: &usize| BufferPool::new(len * job.slots.len(), sizing.pooled_batches);
        let (pool, queues) = Pool::new(workers);
        let stats =
            Stats { threads: workers, memory_cap_bytes: sizing.cap as u64, ..Stats::default() };
        let (bookings, booked) = mpsc::channel();
        let is_scouted = job.is_scouted;
        let shared = Shared {
            buffers: slot_lens.iter().map(new_pool).collect(),
            slot_lens,
            budget: Budget::new(sizing.record_bytes),
            waves: Budget::new(sizing.waves),
            toolshed: Toolshed::new(sizing.scratch_bytes, workers),
            cursor: Mutex::new(Cursor::new(job.steps.start, is_scouted.then_some(booked))),
            pool,
            ring: Ring::new(job.steps.start, sizing),
            ranges_being_read: AtomicUsize::new(0),
            stats: Mutex::new(stats),
            stopping: AtomicBool::new(false),
            interrupt: Interrupt::default(),
            job,
            sizing,
            io: options.io,
            disk_cache: options.disk_cache,
        };
        let mut crew = Self { shared: Arc::new(shared), threads: Vec::new() };
        if is_scouted {
            let (runs, waiting) = mpsc::channel();
            let waiting = Arc::new(Mutex::new(waiting));
            crew.spawn("infeed-scout", move |shared| scout::run(shared, &bookings, &runs))?;
            for _ in 0..sizing.readers {
                let waiting = Arc::clone(&waiting);
                crew.spawn("infeed-reader", move |shared| scout::read(shared, &waiting))?;
            }
        }
        for _ in 0..sizing.fetch_threads {
            crew.spawn("infeed-fetch", fetch::run)?;
        }
        for (index, queue) in queues.into_iter().enumerate() {
            crew.spawn("infeed-worker", move |shared| worker::run(shared, index, &queue))?;
        }
        Ok(crew)
    }

    fn spawn(
        &mut self,
        name: &str,
        life: impl FnOnce(&Shared) -> Result<()> + Send + 'static,
    ) -> Result<()> {
        let shared = Arc::clone(&self.shared);
        let thread = thread::Builder::new().name(name.into()).spawn(move || {
            shared.interrupt.watch();
            let outcome = panic::catch_unwind(AssertUnwindSafe(|| life(&shared)));
            if let Err(error) = outcome.unwrap_or_else(|cause| Err(panic_error(&*cause))) {
                shared.ring.fail(error);
            }
        });
        self.threads.push(thread.map_err(|error| {
            Error::new(ErrorKind::Io, format!("cannot start a thread: {error}; lower threads"))
        })?);
        Ok(())
    }

    /// The threads' figures so far.
    pub(super) fn stats(&self) -> Stats {
        let shared = &self.shared;
        let mut stats = shared.stats.lock().clone();
        let (scratch_peak, wait) = shared.toolshed.peak_and_wait();
        let buffers: usize = shared.buffers.iter().map(BufferPool::peak_bytes).sum();
        stats.memory_peak_bytes = (buffers + shared.budget.peak() + scratch_peak) as u64;
        stats.memory_wait_seconds = wait;
        stats
    }
}

impl Drop for Crew {
    fn drop(&mut self) {
        self.shared.stopping.store(true, Ordering::Relaxed);
        self.shared.ring.close();
        self.shared.interrupt.raise();
        self.shared.budget.close();
        self.shared.waves.close();
        self.shared.pool.close();
        for thread in self.threads.drain(..) {
            // Panics were caught and reported inside the thread.
            let _ = thread.join();
        }
    }
}

pub(super) fn panic_error(cause: &(dyn Any + Send)) -> Error {
    let text = cause.downcast_ref::<String>().map(String::as_str).or(cause.downcast_ref().copied());
    Error::new(
        ErrorKind::Panic,
        format!(
            "panicked: {}; unless a custom op did, this is a bug in infeed",
            text.unwrap_or("no message")
        ),
    )
}
