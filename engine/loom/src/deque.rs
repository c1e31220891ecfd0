//! The part of `crossbeam-deque` that the pool uses, on locks that loom can see.
//!
//! A batch is in neither queue while it moves, as in the real one, so a sleeper can overlook it.

use std::collections::VecDeque;
use std::sync::Arc;

use crate::sync::Mutex;

pub struct Queue<T>(Arc<Mutex<VecDeque<T>>>);

pub type Injector<T> = Queue<T>;
pub type Stealer<T> = Queue<T>;
pub type Worker<T> = Queue<T>;

impl<T> Queue<T> {
    pub fn new() -> Self {
        Self(Arc::new(Mutex::new(VecDeque::new())))
    }

    pub fn new_fifo() -> Self {
        Self::new()
    }

    pub fn stealer(&self) -> Self {
        Self(Arc::clone(&self.0))
    }

    pub fn is_empty(&self) -> bool {
        self.0.lock().is_empty()
    }

    pub fn push(&self, task: T) {
        self.0.lock().push_back(task);
    }

    pub fn pop(&self) -> Option<T> {
        self.0.lock().pop_front()
    }

    pub fn steal(&self) -> Steal<T> {
        Steal(self.pop())
    }

    pub fn steal_batch_with_limit_and_pop(&self, own: &Self, limit: usize) -> Steal<T> {
        let mut queue = self.0.lock();
        let count = limit.min(queue.len());
        let mut batch: VecDeque<_> = queue.drain(..count).collect();
        drop(queue);
        let first = batch.pop_front();
        batch.into_iter().for_each(|task| own.push(task));
        Steal(first)
    }
}

pub struct Steal<T>(Option<T>);

impl<T> Steal<T> {
    pub fn or_else(self, other: impl FnOnce() -> Self) -> Self {
        Self(self.0.or_else(|| other().0))
    }

    pub fn is_retry(&self) -> bool {
        false
    }

    pub fn success(self) -> Option<T> {
        self.0
    }
}

impl<T> FromIterator<Self> for Steal<T> {
    fn from_iter<I: IntoIterator<Item = Self>>(attempts: I) -> Self {
        Self(attempts.into_iter().find_map(Self::success))
    }
}
