//! The unit of work: some neighbouring slots of one step, with their records.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use infeed_formats::Record;

use super::bad_records::BadRecord;
use super::budget::Lease;
use super::sample_cache::Entry;
use crate::plan::Draw;
use crate::{Error, SampleInfo};

/// It goes from the scheduler to a worker, and back to a reader thread for each bad record.
pub(super) struct Task {
    pub(super) step: u64,
    pub(super) slots: Range<usize>,
    /// The records that have not been used yet, in the order of their slots.
    pub(super) inputs: VecDeque<Input>,
    pub(super) filled: Filled,
    /// The memory of the inputs.
    pub(super) lease: Lease,
    /// Its window's place among those under way, given up with the window's last task.
    pub(super) window: Arc<Lease>,
}

impl Task {
    /// How many of the next inputs are for this slot.
    pub(super) fn parts_of(&self, slot: usize) -> usize {
        self.inputs.iter().take_while(|input| input.draw.slot == slot).count()
    }

    /// The position and id of each input that is still to be read.
    pub(super) fn pending(&self) -> impl Iterator<Item = (usize, u64)> {
        let inputs = self.inputs.iter().enumerate();
        inputs
            .filter(|(_, it)| matches!(it.content, Content::Pending))
            .map(|(at, it)| (at, it.draw.id))
    }
}

/// One record for a slot.
pub(super) struct Input {
    pub(super) draw: Draw,
    pub(super) content: Content,
    /// How many substitutes it has had.
    pub(super) substitutes: u64,
    /// Whether the record has been read a second time.
    pub(super) was_read_again: bool,
}

/// Drops the bytes of a slot's bad part and of its substitutes. No one may wait for the substitutes'
/// budget while holding some of it, so they are all read again at once.
pub(super) fn set_back(parts: &mut [Input], bad: usize) {
    for (part, input) in parts.iter_mut().enumerate() {
        if part == bad || input.substitutes > 0 {
            input.content = Content::Pending;
        }
    }
}

pub(super) enum Content {
    /// It is being read.
    Pending,
    /// With the lease on its memory if it is a substitute, which the task's does not cover.
    Record(Record, Option<Lease>),
    /// The sample cache has it, so it is not read.
    Cached(Arc<Entry>),
    /// It was bad, and its slot stays empty.
    Masked,
    /// The run ends at it.
    Failed(Error),
}

/// Why a worker could not use the record at some position among a task's inputs.
pub(super) enum Fault {
    /// Its bytes are not what the index promised. Only storage can tell why.
    Unverified(usize),
    /// It does not fit the fields.
    Unusable(usize, Error),
}

impl Fault {
    pub(super) fn part(&self) -> usize {
        let (Self::Unverified(part) | Self::Unusable(part, _)) = self;
        *part
    }
}

/// What a worker found out about a task's slots, beside the arrays' bytes.
#[derive(Default)]
pub(super) struct Filled {
    pub(super) first_slot: usize,
    pub(super) ids: Vec<i64>,
    pub(super) valid: Vec<bool>,
    /// The values of each field of strings, and the budget that they take.
    pub(super) strings: Vec<Vec<Vec<u8>>>,
    pub(super) lease: Option<Lease>,
    /// Each with whether it was met at its start, and not in a later piece of a packed record.
    pub(super) bad_records: Vec<(BadRecord, bool)>,
    pub(super) traces: Vec<SampleInfo>,
    pub(super) error: Option<Error>,
}
