//! What a worker fills slots with: its buffers, and its share of the memory cap.

use std::mem;
use std::sync::Arc;

use infeed_augment::{Canvases, Scratch};
use infeed_codec::Decoder;
use infeed_tensor::Size;

use super::boxes::KeptBoxes;
use super::packing::Lists;
use super::pixels::Plans;
use super::scratch_pool::{Reservation, ScratchPool};
use super::shared::SharedImages;
use super::stack::Stack;
use crate::stats::Stopwatch;
use crate::{Error, Result, text};

/// One worker's memory and clock.
pub(crate) struct Workspace {
    pub(super) buffers: Buffers,
    pub(super) reservation: Reservation<Buffers>,
    pub(crate) stopwatch: Stopwatch,
    /// Those that were made for the last slot.
    pub(crate) new_seek_points: Vec<MadePoints>,
    /// Which of the slot's records is being read, and so is to blame for an error.
    pub(crate) part: usize,
}

/// Seek points for one of a slot's records.
pub(crate) struct MadePoints {
    pub(crate) part: usize,
    /// Their feature's position among the seekable ones.
    pub(crate) store: usize,
    pub(crate) points: Vec<u8>,
}

/// All that a worker reuses between samples.
#[derive(Default)]
pub(crate) struct Buffers {
    pub(super) decoder: Decoder,
    pub(super) scratch: Scratch,
    pub(super) stack: Stack,
    pub(super) canvases: Canvases,
    pub(super) shared: SharedImages,
    pub(super) plans: Plans,
    /// The stored numbers of boxes or keypoints.
    pub(super) numbers: Vec<f64>,
    /// Which of the last boxes were kept, for the fields that follow them.
    pub(super) boxes_kept: KeptBoxes,
    /// The quantisation steps of the last JPEG whose coefficients were read.
    pub(super) jpeg_tables: Vec<u8>,
    /// Those of the last text.
    pub(super) token_ids: Vec<u32>,
    /// The rows and columns of the last image's patches, or one row of the last text's tokens.
    pub(super) token_grid: Size,
    /// One row of an image's patches.
    pub(super) band: Vec<u8>,
    pub(super) lists: Lists,
}

/// Why an attempt at a field stopped.
pub(super) enum Unfinished {
    /// It needs `now` bytes of fresh scratch, and `at_most` for any other crop of this record.
    NeedsMemory {
        now: usize,
        at_most: usize,
    },
    Failed(Error),
}

impl From<Error> for Unfinished {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

impl Reservation<Buffers> {
    /// Makes sure of room for `needed` bytes, beside the `held` ones that may not be reusable.
    ///
    /// `at_most` is asked only if there can never be room.
    pub(super) fn cover(
        &mut self,
        held: usize,
        needed: usize,
        at_most: impl FnOnce() -> usize,
    ) -> Result<(), Unfinished> {
        if self.try_raise(held.saturating_add(needed)) {
            return Ok(());
        }
        let at_most = if needed > self.capacity() { at_most().max(needed) } else { needed };
        Err(Unfinished::NeedsMemory { now: needed, at_most })
    }
}

impl Workspace {
    pub(crate) fn new(pool: &Arc<ScratchPool<Buffers>>, worker: usize) -> Self {
        let (reservation, stopwatch) = (Reservation::new(pool, worker), Stopwatch::start());
        Self {
            buffers: Buffers::default(),
            reservation,
            stopwatch,
            new_seek_points: Vec::new(),
            part: 0,
        }
    }

    /// Runs one task. Between tasks, other workers may free this one's buffers.
    pub(crate) fn for_task<T>(&mut self, work: impl FnOnce(&mut Self) -> T) -> T {
        if let Some(buffers) = self.reservation.resume() {
            self.buffers = buffers;
        }
        self.stopwatch.skip();
        let result = work(self);
        self.reservation.pause(mem::take(&mut self.buffers));
        result
    }

    /// Repeats `attempt`, making room each time that it asks for more.
    pub(super) fn with_room(
        &mut self,
        mut attempt: impl FnMut(&mut Self) -> Result<(), Unfinished>,
    ) -> Result<()> {
        let capacity = self.reservation.capacity();
        loop {
            match attempt(self) {
                Ok(()) => return Ok(()),
                Err(Unfinished::Failed(error)) => return Err(error),
                Err(Unfinished::NeedsMemory { now, .. }) if now <= capacity => {
                    self.start_afresh(now)
                }
                Err(Unfinished::NeedsMemory { now, at_most }) => {
                    return Err(Error::spec(format!(
                        "this sample needs {} of scratch memory but the cap leaves {}; for any crop \
                         or text of this size, raise memory by {}",
                        text::bytes(now),
                        text::bytes_at_most(capacity),
                        // Scratch gets over a third of any memory that is added.
                        text::bytes((at_most - capacity).saturating_mul(3)),
                    )));
                }
            }
        }
    }

    pub(super) fn held_bytes(&self) -> usize {
        let Buffers { decoder, scratch, stack, canvases, shared, .. } = &self.buffers;
        let Buffers { token_ids, band, lists, .. } = &self.buffers;
        let images = stack.held_bytes() + canvases.held_bytes() + shared.held_bytes();
        let tokens = token_ids.capacity() * size_of::<u32>() + band.capacity() + lists.held_bytes();
        decoder.held_bytes() + scratch.held_bytes() + images + tokens
    }

    /// Frees all scratch, and waits until `bytes` can be reserved.
    pub(crate) fn start_afresh(&mut self, bytes: usize) {
        let Buffers { decoder, scratch, stack, canvases, shared, .. } = &mut self.buffers;
        (*decoder, *scratch, *stack, *canvases, *shared) = Default::default();
        let Buffers { token_ids, band, lists, .. } = &mut self.buffers;
        (*token_ids, *band, *lists) = Default::default();
        self.reservation.renew(bytes);
        self.stopwatch.skip();
    }
}
