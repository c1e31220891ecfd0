//! The work-stealing queue between fetch threads and workers. Oldest work goes first.

use crossbeam_deque::{Injector, Steal, Stealer, Worker};
use infeed_tensor::sync::{Condvar, Mutex};

/// The tasks that a worker takes from the shared queue at once. More would let new work overtake.
const TASKS_TAKEN: usize = 2;

pub(super) struct Pool<T> {
    injector: Injector<T>,
    stealers: Vec<Stealer<T>>,
    closed: Mutex<bool>,
    wake: Condvar,
}

impl<T> Pool<T> {
    /// A pool, and each worker's own queue.
    pub(super) fn new(workers: usize) -> (Self, Vec<Worker<T>>) {
        let queues: Vec<_> = (0..workers).map(|_| Worker::new_fifo()).collect();
        let stealers = queues.iter().map(Worker::stealer).collect();
        (
            Self {
                injector: Injector::new(),
                stealers,
                closed: Mutex::new(false),
                wake: Condvar::new(),
            },
            queues,
        )
    }

    pub(super) fn push(&self, task: T) {
        self.injector.push(task);
        self.wake_one();
    }

    /// The next task, if there is one now.
    pub(super) fn find(&self, own: &Worker<T>) -> Option<T> {
        own.pop().or_else(|| {
            let attempts = std::iter::repeat_with(|| {
                let shared = self.injector.steal_batch_with_limit_and_pop(own, TASKS_TAKEN);
                shared.or_else(|| self.stealers.iter().map(Stealer::steal).collect::<Steal<T>>())
            });
            let task = { attempts }.find(|attempt| !attempt.is_retry())?.success();
            if !own.is_empty() {
                self.wake_one();
            }
            task
        })
    }

    /// Sleeps until there may be a task. Returns false once the pool is closed.
    pub(super) fn wait(&self) -> bool {
        let mut closed = self.closed.lock();
        if !*closed && self.injector.is_empty() && self.stealers.iter().all(Stealer::is_empty) {
            self.wake.wait(&mut closed);
        }
        !*closed
    }

    pub(super) fn close(&self) {
        *self.closed.lock() = true;
        self.wake.notify_all();
    }

    fn wake_one(&self) {
        // Taking the lock orders this after any worker's look at the queues, so none sleeps on work.
        drop(self.closed.lock());
        self.wake.notify_one();
    }
}
