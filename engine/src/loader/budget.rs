//! A count of bytes that threads take from and give back.

use std::sync::Arc;

use infeed_runtime::sync::{Condvar, Mutex};

pub(super) struct Budget {
    capacity: usize,
    state: Mutex<BudgetState>,
    freed: Condvar,
}

#[derive(Default)]
struct BudgetState {
    used: usize,
    peak: usize,
    closed: bool,
}

/// Bytes taken from a budget, until dropped.
pub(super) struct Lease {
    bytes: usize,
    budget: Arc<Budget>,
}

impl Budget {
    pub(super) fn new(capacity: usize) -> Arc<Self> {
        Arc::new(Self { capacity, state: Mutex::default(), freed: Condvar::new() })
    }

    /// Waits until `bytes` are free. Returns `None` once the budget is closed.
    pub(super) fn take(self: &Arc<Self>, bytes: usize) -> Option<Lease> {
        let mut state = self.state.lock();
        self.freed
            .wait_while(&mut state, |state| !state.closed && state.used + bytes > self.capacity);
        self.grant(&mut state, bytes)
    }

    /// Like [`take`](Self::take), but `None` also if it would have to wait.
    pub(super) fn try_take(self: &Arc<Self>, bytes: usize) -> Option<Lease> {
        self.grant(&mut self.state.lock(), bytes)
    }

    fn grant(self: &Arc<Self>, state: &mut BudgetState, bytes: usize) -> Option<Lease> {
        (!state.closed && state.used + bytes <= self.capacity).then(|| {
            state.used += bytes;
            state.peak = state.peak.max(state.used);
            Lease { bytes, budget: Arc::clone(self) }
        })
    }

    pub(super) fn close(&self) {
        self.state.lock().closed = true;
        self.freed.notify_all();
    }

    pub(super) fn peak(&self) -> usize {
        self.state.lock().peak
    }
}

impl Lease {
    pub(super) fn bytes(&self) -> usize {
        self.bytes
    }

    /// Moves up to `bytes` into a lease of their own.
    pub(super) fn split_off(&mut self, bytes: usize) -> Self {
        let bytes = bytes.min(self.bytes);
        self.bytes -= bytes;
        Self { bytes, budget: Arc::clone(&self.budget) }
    }

    /// Gives back all but `bytes`.
    pub(super) fn shrink_to(&mut self, bytes: usize) {
        let freed = self.bytes.saturating_sub(bytes);
        if freed > 0 {
            self.bytes = bytes;
            self.budget.state.lock().used -= freed;
            self.budget.freed.notify_all();
        }
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.shrink_to(0);
    }
}
