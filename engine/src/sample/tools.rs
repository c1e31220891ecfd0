//! Each worker's scratch memory, shared out under the memory cap.
//!
//! A worker keeps its scratch from sample to sample. One that needs more than is free drops its
//! own, then that of idle workers, then waits for busy ones; so a tight cap costs only speed.

use std::sync::Arc;
use std::time::Instant;

use infeed_augment::{Plan, Scratch};
use infeed_codec::Decoder;
use infeed_tensor::Size;
use infeed_tensor::sync::{Condvar, Mutex};

use super::stack::Stack;
use crate::stats::Stopwatch;
use crate::{Error, Result, text};

/// A worker's means for one range of slots.
pub(crate) struct Tools {
    pub(super) kit: Kit,
    pub(super) allowance: Allowance,
    pub(crate) stopwatch: Stopwatch,
}

/// All that a worker reuses between samples.
#[derive(Default)]
pub(super) struct Kit {
    pub(super) decoder: Decoder,
    pub(super) scratch: Scratch,
    pub(super) stack: Stack,
    /// The last image's plan and stored size, for the fields that follow it.
    pub(super) plan: Plan,
    pub(super) source_size: Size,
    pub(super) mask_plan: Plan,
    pub(super) box_numbers: Vec<f64>,
    /// Which of the last boxes were kept, for the fields that follow them.
    pub(super) boxes_kept: Vec<bool>,
    /// The quantisation steps of the last JPEG whose coefficients were read.
    pub(super) jpeg_tables: Vec<u8>,
}

/// The part of the scratch budget that one worker has set aside.
pub(super) struct Allowance {
    bytes: usize,
    shed: Arc<Toolshed>,
}

/// The scratch budget, and the scratch of the workers that are between ranges.
pub(crate) struct Toolshed {
    capacity: usize,
    state: Mutex<ShedState>,
    freed: Condvar,
}

#[derive(Default)]
struct ShedState {
    used: usize,
    peak: usize,
    waiting: usize,
    wait_seconds: f64,
    parked: Vec<Option<Parked>>,
}

#[derive(Default)]
struct Parked {
    kit: Kit,
    bytes: usize,
}

impl Toolshed {
    pub(crate) fn new(capacity: usize, workers: usize) -> Arc<Self> {
        let state =
            ShedState { parked: (0..workers).map(|_| None).collect(), ..ShedState::default() };
        Arc::new(Self { capacity, state: Mutex::new(state), freed: Condvar::new() })
    }

    /// Lends a worker its tools for the length of `work`.
    pub(crate) fn lend<T>(
        self: &Arc<Self>,
        worker: usize,
        work: impl FnOnce(&mut Tools) -> T,
    ) -> T {
        let parked = self.state.lock().parked[worker].take();
        let Parked { kit, bytes } = parked.unwrap_or_default();
        let allowance = Allowance { bytes, shed: Arc::clone(self) };
        let mut tools = Tools { kit, allowance, stopwatch: Stopwatch::start() };
        let result = work(&mut tools);
        self.state.lock().parked[worker] =
            Some(Parked { kit: tools.kit, bytes: tools.allowance.bytes });
        self.freed.notify_all();
        result
    }

    /// The most that was ever set aside, and the time that workers waited for more.
    pub(crate) fn peak_and_wait(&self) -> (usize, f64) {
        let state = self.state.lock();
        (state.peak, state.wait_seconds)
    }
}

impl ShedState {
    fn take(&mut self, bytes: usize) {
        self.used += bytes;
        self.peak = self.peak.max(self.used);
    }
}

impl Allowance {
    /// Makes sure of room for a sample that needs `needed` bytes, beside the `held` ones that it may
    /// not be able to reuse.
    pub(super) fn cover(&mut self, held: usize, needed: usize) -> Result<(), Shortfall> {
        if self.try_raise(held.saturating_add(needed)) {
            Ok(())
        } else {
            Err(Shortfall::Memory(needed))
        }
    }

    /// Raises the allowance to `bytes`, if that needs no waiting.
    fn try_raise(&mut self, bytes: usize) -> bool {
        let Some(more) = bytes.checked_sub(self.bytes).filter(|&more| more > 0) else {
            return true;
        };
        let mut state = self.shed.state.lock();
        let fits = state.waiting == 0 && more <= self.shed.capacity - state.used;
        if fits {
            state.take(more);
            self.bytes = bytes;
        }
        fits
    }
}

/// Why an attempt at a sample stopped.
pub(super) enum Shortfall {
    /// It needs this many bytes of fresh scratch.
    Memory(usize),
    Failed(Error),
}

impl From<Error> for Shortfall {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

impl Tools {
    /// Repeats `attempt`, making room each time that it asks for more.
    pub(super) fn with_room(
        &mut self,
        mut attempt: impl FnMut(&mut Self) -> Result<(), Shortfall>,
    ) -> Result<()> {
        loop {
            match attempt(self) {
                Ok(()) => return Ok(()),
                Err(Shortfall::Failed(error)) => return Err(error),
                Err(Shortfall::Memory(bytes)) => self.start_afresh(bytes)?,
            }
        }
    }

    pub(super) fn held_bytes(&self) -> usize {
        self.kit.decoder.held_bytes() + self.kit.scratch.held_bytes() + self.kit.stack.held_bytes()
    }

    /// Frees all scratch, and waits until the allowance can be `bytes`.
    pub(crate) fn start_afresh(&mut self, bytes: usize) -> Result<()> {
        (self.kit.decoder, self.kit.scratch, self.kit.stack) =
            (Decoder::new(), Scratch::new(), Stack::default());
        let Allowance { bytes: allowed, shed } = &mut self.allowance;
        let mut state = shed.state.lock();
        state.used -= std::mem::take(allowed);
        shed.freed.notify_all();
        if bytes > shed.capacity {
            return Err(Error::spec(format!(
                "this sample needs {} of scratch memory but the cap leaves {}; raise memory by {}",
                text::bytes(bytes),
                text::bytes(shed.capacity),
                // Scratch gets over a third of any memory that is added.
                text::bytes((bytes - shed.capacity).saturating_mul(3)),
            )));
        }
        let start = Instant::now();
        state.waiting += 1;
        while bytes > shed.capacity - state.used {
            match state.parked.iter_mut().find_map(Option::take) {
                Some(idle) => state.used -= idle.bytes,
                None => shed.freed.wait(&mut state),
            }
        }
        state.waiting -= 1;
        state.wait_seconds += start.elapsed().as_secs_f64();
        state.take(bytes);
        *allowed = bytes;
        self.stopwatch.skip();
        Ok(())
    }
}
