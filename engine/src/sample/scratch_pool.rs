//! The workers' scratch memory, shared out under the memory cap.
//!
//! A worker keeps its scratch from task to task. One that needs more than is free drops its own,
//! then that of idle workers, then waits for busy ones; so a tight cap costs only speed.

use std::sync::Arc;
use std::time::Instant;

use infeed_runtime::sync::{Condvar, Mutex};

/// The budget for scratch, and the scratch `T` of the workers that are between tasks.
pub(crate) struct ScratchPool<T> {
    capacity: usize,
    state: Mutex<State<T>>,
    freed: Condvar,
}

struct State<T> {
    used: usize,
    peak: usize,
    waiting: usize,
    wait_seconds: f64,
    /// By worker, with the bytes reserved for it.
    idle: Vec<Option<(T, usize)>>,
}

impl<T> State<T> {
    fn take(&mut self, bytes: usize) {
        self.used += bytes;
        self.peak = self.peak.max(self.used);
    }
}

impl<T> ScratchPool<T> {
    pub(crate) fn new(capacity: usize, workers: usize) -> Arc<Self> {
        let idle = (0..workers).map(|_| None).collect();
        let state = State { used: 0, peak: 0, waiting: 0, wait_seconds: 0.0, idle };
        Arc::new(Self { capacity, state: Mutex::new(state), freed: Condvar::new() })
    }

    /// The most that was ever reserved, and the time that workers waited for more.
    pub(crate) fn peak_and_wait(&self) -> (usize, f64) {
        let state = self.state.lock();
        (state.peak, state.wait_seconds)
    }
}

/// The part of the budget that one worker has set aside.
pub(crate) struct Reservation<T> {
    bytes: usize,
    worker: usize,
    pool: Arc<ScratchPool<T>>,
}

impl<T> Reservation<T> {
    pub(crate) fn new(pool: &Arc<ScratchPool<T>>, worker: usize) -> Self {
        Self { bytes: 0, worker, pool: Arc::clone(pool) }
    }

    /// The most that any reservation can be.
    pub(crate) fn capacity(&self) -> usize {
        self.pool.capacity
    }

    /// Leaves the worker's scratch where another worker may free it.
    pub(crate) fn pause(&mut self, scratch: T) {
        self.pool.state.lock().idle[self.worker] = Some((scratch, std::mem::take(&mut self.bytes)));
        self.pool.freed.notify_all();
    }

    /// Takes it back, unless it was freed.
    pub(crate) fn resume(&mut self) -> Option<T> {
        let (scratch, bytes) = self.pool.state.lock().idle[self.worker].take()?;
        self.bytes = bytes;
        Some(scratch)
    }

    /// Raises the reservation to `bytes`, if that needs no waiting.
    pub(crate) fn try_raise(&mut self, bytes: usize) -> bool {
        let Some(more) = bytes.checked_sub(self.bytes).filter(|&more| more > 0) else {
            return true;
        };
        let mut state = self.pool.state.lock();
        let fits = state.waiting == 0 && more <= self.pool.capacity - state.used;
        if fits {
            state.take(more);
            self.bytes = bytes;
        }
        fits
    }

    /// Gives up the reservation, whose scratch must have been freed, and waits for one of `bytes`,
    /// which must be within the capacity.
    pub(crate) fn renew(&mut self, bytes: usize) {
        let (pool, start) = (&self.pool, Instant::now());
        let mut state = pool.state.lock();
        state.used -= std::mem::replace(&mut self.bytes, bytes);
        pool.freed.notify_all();
        state.waiting += 1;
        while bytes > pool.capacity - state.used {
            match state.idle.iter_mut().find_map(Option::take) {
                Some((_scratch, reserved)) => state.used -= reserved,
                None => pool.freed.wait(&mut state),
            }
        }
        state.waiting -= 1;
        state.wait_seconds += start.elapsed().as_secs_f64();
        state.take(bytes);
    }
}
