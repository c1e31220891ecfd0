//! The batches in progress. They are filled in any order and leave in step order.

use std::collections::VecDeque;
use std::time::Instant;

use infeed_tensor::Buffer;
use infeed_tensor::sync::{Condvar, Mutex};

use super::BadRecord;
use super::budget::Lease;
use super::sizing::Sizing;
use super::slots::Slots;
use crate::{Error, Result, SampleInfo, text};

/// What a worker found out about a range of slots, beside the tensors' bytes.
#[derive(Default)]
pub(super) struct Filled {
    pub(super) first_slot: usize,
    pub(super) ids: Vec<i64>,
    pub(super) valid: Vec<bool>,
    /// The values of each field of strings, and the budget that they take.
    pub(super) strings: Vec<Vec<Vec<u8>>>,
    pub(super) lease: Option<Lease>,
    pub(super) bad_records: Vec<BadRecord>,
    pub(super) traces: Vec<SampleInfo>,
    pub(super) error: Option<Error>,
}

/// A batch with every range filled.
pub(super) struct Complete {
    pub(super) buffers: Vec<Buffer>,
    /// In slot order.
    pub(super) ranges: Vec<Filled>,
}

pub(super) struct Ring {
    sizing: Sizing,
    state: Mutex<RingState>,
    room: Condvar,
    ready: Condvar,
}

struct RingState {
    /// The step of the first in `pending`.
    first_step: u64,
    pending: VecDeque<Pending>,
    /// Delivered batches whose place the loader has not yet released.
    leaving: usize,
    closed: bool,
    /// A failure that belongs to no batch.
    failure: Option<Error>,
}

#[derive(Default)]
struct Pending {
    ranges: Vec<Filled>,
    string_bytes: usize,
    buffers: Option<Vec<Buffer>>,
}

impl Ring {
    pub(super) fn new(first_step: u64, sizing: Sizing) -> Self {
        let state = RingState {
            first_step,
            pending: VecDeque::new(),
            leaving: 0,
            closed: false,
            failure: None,
        };
        Self { sizing, state: Mutex::new(state), room: Condvar::new(), ready: Condvar::new() }
    }

    /// Waits for a place for the next step's batch. Returns false once the ring is closed.
    pub(super) fn admit(&self) -> bool {
        let mut state = self.state.lock();
        self.room.wait_while(&mut state, |state| {
            !state.closed && state.pending.len() + state.leaving >= self.sizing.depth
        });
        state.pending.push_back(Pending::default());
        !state.closed
    }

    pub(super) fn finish(&self, step: u64, slots: Slots, mut filled: Filled) {
        let mut state = self.state.lock();
        let index = (step - state.first_step) as usize;
        let batch = &mut state.pending[index];
        batch.string_bytes += filled.lease.as_ref().map_or(0, Lease::bytes);
        // Strings hold their budget until delivery, so this batch could never be finished.
        if batch.string_bytes + self.sizing.range_bytes > self.sizing.record_bytes {
            (filled.strings, filled.lease) = (Vec::new(), None);
            filled.error.get_or_insert(Error::spec(format!(
                "step {step}: the Bytes fields of one batch need more than the {} that the memory \
                 cap leaves for them, which is from an eighth to a half of it; raise memory",
                text::bytes(self.sizing.record_bytes - self.sizing.range_bytes),
            )));
        }
        batch.ranges.push(filled);
        batch.buffers = slots.finish();
        if batch.buffers.is_some() && index == 0 {
            self.ready.notify_all();
        }
    }

    /// Waits until `take` would not, or until the deadline. Returns whether it would not.
    pub(super) fn wait(&self, deadline: Option<Instant>) -> bool {
        let waiting = |state: &mut RingState| {
            state.failure.is_none()
                && state.pending.front().is_none_or(|batch| batch.buffers.is_none())
        };
        let mut state = self.state.lock();
        match deadline {
            Some(deadline) => self.ready.wait_while_until(&mut state, waiting, deadline),
            None => self.ready.wait_while(&mut state, waiting),
        }
        !waiting(&mut state)
    }

    /// The oldest batch. Its place stays taken until [`release`](Self::release).
    pub(super) fn take(&self) -> Result<Complete> {
        self.wait(None);
        let mut state = self.state.lock();
        let Some(buffers) = state.pending.front_mut().and_then(|batch| batch.buffers.take()) else {
            return Err(state.failure.clone().expect("only a failure ends the wait early"));
        };
        let mut ranges = state.pending.pop_front().map(|batch| batch.ranges).unwrap_or_default();
        state.first_step += 1;
        state.leaving += 1;
        drop(state);
        ranges.sort_unstable_by_key(|range| range.first_slot);
        Ok(Complete { buffers, ranges })
    }

    pub(super) fn release(&self) {
        self.state.lock().leaving -= 1;
        self.room.notify_all();
    }

    pub(super) fn fail(&self, error: Error) {
        self.state.lock().failure.get_or_insert(error);
        self.ready.notify_all();
    }

    pub(super) fn close(&self) {
        self.state.lock().closed = true;
        self.room.notify_all();
    }
}
