//! A loader's threads and what they share: started together, stopped together.

use std::any::Any;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::thread::{self, JoinHandle};

use infeed_formats::IoMode;
use infeed_tensor::BufferPool;
use infeed_tensor::sync::Mutex;

use super::budget::Budget;
use super::fetch::{self, Cursor, Task};
use super::pool::Pool;
use super::ring::Ring;
use super::sizing::Sizing;
use super::{Job, worker};
use crate::sample::Toolshed;
use crate::{Error, ErrorKind, Result, Stats};

/// Fetch threads mostly sleep. Their number is how many reads a disk or a mount sees at once.
const FETCH_THREADS: std::ops::RangeInclusive<usize> = 4..=32;

pub(super) struct Shared {
    pub(super) job: Job,
    pub(super) sizing: Sizing,
    pub(super) io: IoMode,
    /// One for each tensor of a batch, with the bytes of a slot in it.
    pub(super) buffers: Vec<BufferPool>,
    pub(super) slot_lens: Arc<[usize]>,
    pub(super) budget: Arc<Budget>,
    pub(super) toolshed: Arc<Toolshed>,
    pub(super) cursor: Mutex<Cursor>,
    pub(super) pool: Pool<Task>,
    pub(super) ring: Ring,
    pub(super) ranges_being_read: AtomicUsize,
    pub(super) stats: Mutex<Stats>,
    stopping: AtomicBool,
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
    pub(super) fn start(job: Job, sizing: Sizing, io: IoMode, workers: usize) -> Result<Self> {
        let slot_lens: Arc<[usize]> = job.recipe.slot_lens().into();
        let new_pool = |len: &usize| BufferPool::new(len * job.slots.len(), sizing.pooled_batches);
        let (pool, queues) = Pool::new(workers);
        let stats =
            Stats { threads: workers, memory_cap_bytes: sizing.cap as u64, ..Stats::default() };
        let shared = Shared {
            buffers: slot_lens.iter().map(new_pool).collect(),
            slot_lens,
            budget: Budget::new(sizing.record_bytes),
            toolshed: Toolshed::new(sizing.scratch_bytes, workers),
            cursor: Mutex::new(Cursor::new(job.steps.start)),
            pool,
            ring: Ring::new(job.steps.start, sizing),
            ranges_being_read: AtomicUsize::new(0),
            stats: Mutex::new(stats),
            stopping: AtomicBool::new(false),
            job,
            sizing,
            io,
        };
        let mut crew = Self { shared: Arc::new(shared), threads: Vec::new() };
        for _ in 0..workers.clamp(*FETCH_THREADS.start(), *FETCH_THREADS.end()) {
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
        self.shared.budget.close();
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
