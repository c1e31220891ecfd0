//! Reuse of equally sized buffers, so that a running loader takes no page faults.

use std::sync::Arc;

use infeed_runtime::sync::Mutex;

use crate::buffer::{Buffer, Memory};

/// Hands out buffers of one size, and keeps dropped ones for the next taker.
///
/// The pool holds at most `capacity` buffers, counting the spare ones and those that were taken
/// and not yet [detached](Self::detach). A buffer that comes back to a full pool is freed.
pub struct BufferPool {
    buffer_len: usize,
    shared: Arc<Shared>,
}

pub(crate) struct Shared {
    capacity: usize,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    spare: Vec<Memory>,
    in_use: usize,
    peak: usize,
}

impl State {
    fn note_peak(&mut self) {
        self.peak = self.peak.max(self.spare.len() + self.in_use);
    }
}

impl BufferPool {
    /// An empty pool of buffers of `buffer_len` bytes.
    pub fn new(buffer_len: usize, capacity: usize) -> Self {
        Self { buffer_len, shared: Arc::new(Shared { capacity, state: Mutex::default() }) }
    }

    /// A buffer with arbitrary contents, or `None` if the system has no memory for a new one.
    pub fn take(&self) -> Option<Buffer> {
        let mut state = self.shared.state.lock();
        let memory = state.spare.pop().or_else(|| Memory::zeroed(self.buffer_len))?;
        state.in_use += 1;
        state.note_peak();
        Some(Buffer::pooled(memory, Arc::downgrade(&self.shared)))
    }

    /// Stops counting one taken buffer, because it now belongs to the user.
    pub fn detach(&self) {
        let mut state = self.shared.state.lock();
        state.in_use = state.in_use.saturating_sub(1);
    }

    /// The most bytes that have counted against the pool.
    pub fn peak_bytes(&self) -> usize {
        self.shared.state.lock().peak * self.buffer_len
    }
}

impl Shared {
    pub(crate) fn put_back(&self, memory: Memory) {
        // After a fork the lock may belong to a thread that no longer exists, so never wait long.
        let patience = std::time::Duration::from_millis(10);
        if let Some(mut state) = self.state.try_lock_for(patience)
            && state.spare.len() + state.in_use < self.capacity
        {
            state.spare.push(memory);
            state.note_peak();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_dropped_buffer_is_reused() {
        let pool = BufferPool::new(100, 2);
        let mut first = pool.take().unwrap();
        first[7] = 9;
        pool.detach();
        drop(first);
        assert_eq!(pool.take().unwrap()[7], 9);
    }

    #[test]
    fn returned_buffers_never_exceed_the_capacity() {
        let pool = BufferPool::new(100, 2);
        let kept: Vec<_> = (0..5).map(|_| pool.take().inspect(|_| pool.detach())).collect();
        assert_eq!(pool.peak_bytes(), 100);
        drop(kept);
        assert_eq!(pool.peak_bytes(), 200);
    }
}
