//! One batch's buffers, written by many workers at once.
#![allow(unsafe_code)]

use std::ops::Range;
use std::sync::Arc;

use infeed_tensor::Buffer;

/// The sole right to write a range of a batch's slots, in every tensor.
///
/// Ranges are only ever made by splitting, so no two overlap. The buffers themselves cannot be
/// reached until every range is finished.
pub(super) struct Slots {
    buffers: Arc<Vec<Buffer>>,
    /// The bytes of one slot in each buffer.
    slot_lens: Arc<[usize]>,
    range: Range<usize>,
}

impl Slots {
    /// All slots of buffers that hold `slots` of the given lengths each.
    pub(super) fn new(buffers: Vec<Buffer>, slot_lens: &Arc<[usize]>, slots: usize) -> Self {
        assert_eq!(buffers.len(), slot_lens.len());
        assert!(
            buffers.iter().zip(slot_lens.iter()).all(|(buffer, len)| buffer.len() >= len * slots)
        );
        Self { range: 0..slots, buffers: Arc::new(buffers), slot_lens: Arc::clone(slot_lens) }
    }

    /// The first `count` slots, and the rest if there are more.
    pub(super) fn split(mut self, count: usize) -> (Self, Option<Self>) {
        let (middle, end) = (self.range.start + count, self.range.end);
        if middle >= end {
            return (self, None);
        }
        self.range.end = middle;
        let (buffers, slot_lens) = (Arc::clone(&self.buffers), Arc::clone(&self.slot_lens));
        (self, Some(Self { buffers, slot_lens, range: middle..end }))
    }

    /// Some of these slots in one tensor. Panics if they lie outside the range.
    pub(super) fn bytes(&mut self, tensor: usize, slots: Range<usize>) -> &mut [u8] {
        assert!(
            self.range.start <= slots.start
                && slots.start <= slots.end
                && slots.end <= self.range.end
        );
        let (first, len) = (self.buffers[tensor].as_raw(), self.slot_lens[tensor]);
        // SAFETY: `new` checked that the buffer holds every slot, and `self` keeps it alive. No
        // other `Slots` has these slots, and `&mut self` excludes a second slice from this one.
        unsafe { std::slice::from_raw_parts_mut(first.add(slots.start * len), slots.len() * len) }
    }

    pub(super) fn zero(&mut self, slot: usize) {
        (0..self.slot_lens.len()).for_each(|tensor| self.bytes(tensor, slot..slot + 1).fill(0));
    }

    /// Gives up the range. The last range of a batch to do so gets the buffers.
    pub(super) fn finish(self) -> Option<Vec<Buffer>> {
        Arc::into_inner(self.buffers)
    }
}
