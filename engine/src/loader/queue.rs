//! The queue of the reader threads.

use std::collections::VecDeque;

use infeed_runtime::sync::{Condvar, Mutex};

pub(super) struct Queue<T> {
    state: Mutex<State<T>>,
    filled: Condvar,
}

struct State<T> {
    items: VecDeque<T>,
    closed: bool,
}

impl<T> Queue<T> {
    pub(super) fn new() -> Self {
        Self {
            state: Mutex::new(State { items: VecDeque::new(), closed: false }),
            filled: Condvar::new(),
        }
    }

    pub(super) fn extend(&self, items: impl ExactSizeIterator<Item = T>) {
        let count = items.len();
        self.state.lock().items.extend(items);
        if count == 1 { self.filled.notify_one() } else { self.filled.notify_all() }
    }

    /// Adds an item that goes before all others.
    pub(super) fn push_front(&self, item: T) {
        self.state.lock().items.push_front(item);
        self.filled.notify_one();
    }

    /// Waits for an item. Returns `None` once the queue is closed.
    pub(super) fn pop(&self) -> Option<T> {
        let mut state = self.state.lock();
        self.filled.wait_while(&mut state, |state| !state.closed && state.items.is_empty());
        if state.closed { None } else { state.items.pop_front() }
    }

    pub(super) fn close(&self) {
        self.state.lock().closed = true;
        self.filled.notify_all();
    }

    /// Takes all that is left.
    pub(super) fn drain(&self) -> VecDeque<T> {
        std::mem::take(&mut self.state.lock().items)
    }
}
