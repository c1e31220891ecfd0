//! The batches in progress. They are filled in any order and leave in step order.
//!
//! Records are read further ahead than there are buffers. A task whose records have arrived waits
//! here until its step is among the first `depth`, and then goes to the workers with its slots.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Instant;
use std::{iter, mem};

use infeed_runtime::sync::{Condvar, Mutex, MutexGuard};
use infeed_tensor::{Buffer, BufferPool};

use super::budget::Lease;
use super::pool::Pool;
use super::sizing::Sizing;
use super::slots::Slots;
use super::task::{Filled, Task};
use crate::{Error, ErrorKind, Result, text};

/// A batch with every slot filled.
pub(super) struct Complete {
    pub(super) buffers: Vec<Buffer>,
    /// In slot order.
    pub(super) parts: Vec<Filled>,
}

pub(super) struct Ring {
    /// The tasks that workers can start on.
    pub(super) tasks: Pool<(Task, Slots)>,
    sizing: Sizing,
    /// One for each array of a batch.
    buffers: Vec<BufferPool>,
    state: Mutex<State>,
    ready: Condvar,
}

struct State {
    /// The step of the first in `batches`.
    first_step: u64,
    batches: VecDeque<Pending>,
    /// A failure that belongs to no batch.
    failure: Option<Error>,
}

/// A batch whose records are being read, or whose slots are being filled.
#[derive(Default)]
struct Pending {
    slot_lens: Arc<[usize]>,
    /// Its tasks whose records have been requested and have not arrived.
    being_read: usize,
    /// Those whose records have, while it has no buffers.
    waiting: Vec<Task>,
    /// Once it has buffers, each task's slots until that starts.
    unclaimed: Vec<Option<Slots>>,
    parts: Vec<Filled>,
    string_bytes: usize,
    finished: Option<Vec<Buffer>>,
}

impl State {
    fn batch(&mut self, step: u64) -> &mut Pending {
        &mut self.batches[(step - self.first_step) as usize]
    }
}

impl Ring {
    /// No step's slots may be longer than `slot_lens`.
    pub(super) fn new(
        first_step: u64,
        slot_lens: &[usize],
        sizing: Sizing,
        tasks: Pool<(Task, Slots)>,
    ) -> Self {
        let new_pool = |len: &usize| BufferPool::new(len * sizing.slots, sizing.pooled_batches);
        let state = State { first_step, batches: VecDeque::new(), failure: None };
        let buffers = slot_lens.iter().map(new_pool).collect();
        Self { tasks, sizing, buffers, state: Mutex::new(state), ready: Condvar::new() }
    }

    /// Announces tasks that will be [submitted](Self::submit), each by its step and that step's
    /// slot lengths. Steps must rise with no gap.
    pub(super) fn expect<'a>(&self, tasks: impl Iterator<Item = (u64, &'a Arc<[usize]>)>) {
        let mut state = self.state.lock();
        for (step, slot_lens) in tasks {
            if step == state.first_step + state.batches.len() as u64 {
                state
                    .batches
                    .push_back(Pending { slot_lens: Arc::clone(slot_lens), ..Pending::default() });
            }
            state.batch(step).being_read += 1;
        }
        self.start(state, Vec::new());
    }

    /// Takes tasks that have their records.
    pub(super) fn submit(&self, tasks: Vec<Task>) {
        let mut state = self.state.lock();
        tasks.iter().for_each(|task| state.batch(task.step).being_read -= 1);
        self.start(state, tasks);
    }

    /// Gives the workers those of the tasks whose batches may have buffers, and keeps the rest.
    fn start(&self, mut state: MutexGuard<State>, tasks: Vec<Task>) {
        let mut started = Vec::new();
        for task in tasks {
            let has_room = task.step - state.first_step < self.sizing.depth as u64;
            let batch = state.batch(task.step);
            if !has_room {
                batch.waiting.push(task);
            } else if let Some(slots) = self.claim(batch, task.slots.start) {
                started.push((task, slots));
            } else {
                let cause = "the system has no memory for another batch; keep fewer batches, or lower batch_size";
                state.failure.get_or_insert(Error::new(ErrorKind::Io, cause));
                self.ready.notify_all();
            }
        }
        let is_starved = state.batches.iter().take(self.sizing.depth).any(|it| it.being_read > 0);
        let _wake = self.tasks.push(started, Some(is_starved));
        drop(state);
    }

    /// The slots of the task that starts at `first_slot`, unless the system has no memory.
    fn claim(&self, batch: &mut Pending, first_slot: usize) -> Option<Slots> {
        let Sizing { slots, task_slots, .. } = self.sizing;
        if batch.unclaimed.is_empty() {
            let buffers = self.buffers.iter().map(BufferPool::take).collect::<Option<_>>()?;
            let mut rest = Some(Slots::new(buffers, &batch.slot_lens, slots));
            batch.unclaimed.extend(iter::from_fn(|| {
                let first;
                (first, rest) = rest.take()?.split(task_slots);
                Some(Some(first))
            }));
        }
        Some(batch.unclaimed[first_slot / task_slots].take().expect("each task starts once"))
    }

    /// Takes a task's slots back, filled.
    pub(super) fn finish(&self, step: u64, slots: Slots, mut filled: Filled) {
        let mut state = self.state.lock();
        let is_first = step == state.first_step;
        let batch = state.batch(step);
        batch.string_bytes += filled.lease.as_ref().map_or(0, Lease::bytes);
        // Strings hold their budget until delivery, so this batch could never be finished.
        if batch.string_bytes > self.sizing.string_bytes() {
            (filled.strings, filled.lease) = (Vec::new(), None);
            filled.error.get_or_insert(Error::spec(format!(
                "step {step}: the Bytes fields of one batch need more than the {} that the memory \
                 cap leaves for them; for any batch of this dataset, raise memory by {}",
                text::bytes(self.sizing.string_bytes()),
                text::bytes(self.sizing.more_for_any_strings()),
            )));
        }
        batch.parts.push(filled);
        batch.finished = slots.finish();
        let is_ready = is_first && batch.finished.is_some();
        drop(state);
        if is_ready {
            self.ready.notify_all();
        }
    }

    /// Waits until `take` would not, or until the deadline. Returns whether it would not.
    pub(super) fn wait(&self, deadline: Option<Instant>) -> bool {
        let waiting = |state: &mut State| {
            state.failure.is_none()
                && state.batches.front().is_none_or(|batch| batch.finished.is_none())
        };
        let mut state = self.state.lock();
        match deadline {
            Some(deadline) => self.ready.wait_while_until(&mut state, waiting, deadline),
            None => self.ready.wait_while(&mut state, waiting),
        }
        !waiting(&mut state)
    }

    /// The oldest batch. Its place goes to the next step that has none.
    pub(super) fn take(&self) -> Result<Complete> {
        self.wait(None);
        let mut state = self.state.lock();
        let Some(buffers) = state.batches.front_mut().and_then(|batch| batch.finished.take())
        else {
            return Err(state.failure.clone().expect("only a failure ends the wait early"));
        };
        let mut parts = state.batches.pop_front().map(|batch| batch.parts).unwrap_or_default();
        state.first_step += 1;
        self.buffers.iter().for_each(BufferPool::detach);
        let next =
            state.batches.get_mut(self.sizing.depth - 1).map(|it| mem::take(&mut it.waiting));
        self.start(state, next.unwrap_or_default());
        parts.sort_unstable_by_key(|part| part.first_slot);
        Ok(Complete { buffers, parts })
    }

    /// Ends the run once no finished batch is left.
    pub(super) fn fail(&self, error: Error) {
        self.state.lock().failure.get_or_insert(error);
        self.ready.notify_all();
    }

    /// The most that the buffers of undelivered batches and the spare ones have taken.
    pub(super) fn peak_bytes(&self) -> usize {
        self.buffers.iter().map(BufferPool::peak_bytes).sum()
    }
}
