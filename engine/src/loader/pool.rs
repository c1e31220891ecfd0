//! The work-stealing queue of the workers. Oldest work goes first.

use std::time::Instant;

use crossbeam_deque::{Injector, Steal, Stealer, Worker};
use infeed_runtime::sync::{Condvar, Mutex, MutexGuard};

/// The tasks that a worker takes from the shared queue at once. More would let new work overtake.
const TASKS_TAKEN: usize = 2;

pub(super) struct Pool<T> {
    injector: Injector<T>,
    stealers: Vec<Stealer<T>>,
    state: Mutex<State>,
    /// One for each worker, so that a task wakes just one.
    wake: Vec<Condvar>,
}

struct State {
    /// The tasks in all queues that no worker has set out to find.
    queued: usize,
    /// The last to fall asleep is woken first, since its caches are the warmest.
    sleeping: Vec<usize>,
    closed: bool,
    /// Whether there would be more tasks if storage were faster.
    is_starved: bool,
    starved_seconds: f64,
    counted_until: Instant,
}

impl State {
    /// Must come before any change to who sleeps, or why.
    fn count_starvation(&mut self) {
        let since = std::mem::replace(&mut self.counted_until, Instant::now());
        if self.is_starved {
            self.starved_seconds +=
                (self.counted_until - since).as_secs_f64() * self.sleeping.len() as f64;
        }
    }
}

/// Sleeping workers for whom there are tasks. Dropping this wakes them, which is best done after
/// releasing any lock that they will need.
#[must_use]
pub(super) struct Wake<'a>(Vec<&'a Condvar>);

impl Drop for Wake<'_> {
    fn drop(&mut self) {
        self.0.iter().for_each(|worker| worker.notify_one());
    }
}

impl<T> Pool<T> {
    /// A pool, and each worker's own queue.
    pub(super) fn new(workers: usize) -> (Self, Vec<Worker<T>>) {
        let queues: Vec<_> = (0..workers).map(|_| Worker::new_fifo()).collect();
        let state = State {
            queued: 0,
            sleeping: Vec::new(),
            closed: false,
            is_starved: false,
            starved_seconds: 0.0,
            counted_until: Instant::now(),
        };
        let pool = Self {
            injector: Injector::new(),
            stealers: queues.iter().map(Worker::stealer).collect(),
            state: Mutex::new(state),
            wake: (0..workers).map(|_| Condvar::new()).collect(),
        };
        (pool, queues)
    }

    /// Adds tasks, and notes whether others are waiting for storage, if the caller knows.
    pub(super) fn push(&self, tasks: Vec<T>, is_starved: Option<bool>) -> Wake<'_> {
        let count = tasks.len();
        tasks.into_iter().for_each(|task| self.injector.push(task));
        let mut state = self.state.lock();
        state.count_starvation();
        state.queued += count;
        state.is_starved = is_starved.unwrap_or(state.is_starved);
        let staying = state.sleeping.len().saturating_sub(count);
        Wake(state.sleeping.drain(staying..).map(|worker| &self.wake[worker]).collect())
    }

    /// Sleeps until there is a task. Returns `None` once the pool is closed.
    pub(super) fn next(&self, worker: usize, own: &Worker<T>) -> Option<T> {
        let mut state = self.state.lock();
        while !state.closed && state.queued == 0 {
            state.count_starvation();
            state.sleeping.push(worker);
            self.wake[worker]
                .wait_while(&mut state, |it| !it.closed && it.sleeping.contains(&worker));
        }
        self.take(state, own)
    }

    /// A task, if that needs no sleep.
    pub(super) fn try_next(&self, own: &Worker<T>) -> Option<T> {
        self.take(self.state.lock(), own)
    }

    fn take(&self, mut state: MutexGuard<State>, own: &Worker<T>) -> Option<T> {
        if state.closed || state.queued == 0 {
            return None;
        }
        state.queued -= 1;
        // Without a backlog, another worker would have to search every queue for the second task.
        let limit = if state.queued >= self.stealers.len() { TASKS_TAKEN } else { 1 };
        drop(state);
        let steal = || {
            let shared = self.injector.steal_batch_with_limit_and_pop(own, limit);
            shared.or_else(|| self.stealers.iter().map(Stealer::steal).collect::<Steal<T>>())
        };
        loop {
            match own.pop().or_else(|| steal().success()) {
                Some(task) => return Some(task),
                // One is due to us, so it is just moving between two queues.
                None => std::thread::yield_now(),
            }
        }
    }

    /// The time that workers have slept for want of records, summed over them.
    pub(super) fn starved_seconds(&self) -> f64 {
        let mut state = self.state.lock();
        state.count_starvation();
        state.starved_seconds
    }

    pub(super) fn close(&self) {
        self.state.lock().closed = true;
        self.wake.iter().for_each(Condvar::notify_one);
    }
}
