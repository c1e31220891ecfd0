//! The inner loop: several parts of a scan, decoded a symbol at a time in turn.
//!
//! Each symbol's table look-up waits for the one before, so a single stream leaves most of a core
//! idle. Seek points make independent streams, called lanes, whose waits overlap.
#![allow(unsafe_code)]

use infeed_simd::{at_once, rarely};

use super::huffman::{Entry, MAX_QUICK_BITS};
use super::schedule::{CHUNK_PAIRS, Schedule, State};
use super::stream::Stream;
use super::tables::{Table, Tables};
use super::walk;
use crate::jpeg::block::BlockPair;

/// As many as x86-64 has registers for.
pub(super) const LANES: usize = 5;
/// The symbols that each lane tries to read between two refills, which give at least 56 bits.
const STEPS: u32 = 5;
/// Those of them that always fit.
const SURE_STEPS: u32 = 56 / MAX_QUICK_BITS;

type Chunk = [BlockPair; CHUNK_PAIRS];

/// What the loop touches, together so that one register addresses all of it.
#[repr(C)]
pub(super) struct Workspace {
    pub(super) chunks: [Chunk; LANES],
    pub(super) schedule: Schedule,
    pub(super) tables: Tables,
    pub(super) walk: walk::Lockstep,
}

impl Workspace {
    pub(super) const EMPTY: Self = Self {
        chunks: [[BlockPair::ZERO; CHUNK_PAIRS]; LANES],
        schedule: Schedule::EMPTY,
        tables: Tables::EMPTY,
        walk: walk::Lockstep::EMPTY,
    };
}

/// Decodes one chunk in each lane, into the workspace's chunks, which must start as zeros.
///
/// Every lane starts its chunk inside the stream. Each whole symbol moves its lane on by
/// at least one coefficient, so no lane reads more than the stream's overrun beyond that.
pub(super) struct Lockstep<'a> {
    workspace: &'a mut Workspace,
    stream: &'a Stream<'a>,
    positions: [usize; LANES],
    states: [State; LANES],
}

/// The part of a lane that stays in registers.
#[derive(Clone, Copy)]
struct Cursor {
    /// The next bits, highest first, followed by a one whose place counts the bits taken.
    window: u64,
    state: State,
}

impl<'a> Lockstep<'a> {
    pub(super) fn new(workspace: &'a mut Workspace, stream: &'a Stream) -> Self {
        Self { workspace, stream, positions: [0; LANES], states: [State::END; LANES] }
    }

    /// Starts a lane at a block of its chunk. `None` if the position is outside the stream.
    #[inline(always)]
    pub(super) fn start(&mut self, lane: usize, position: usize, block: usize) -> Option<()> {
        self.positions[lane] = Some(position).filter(|&position| position <= self.stream.end())?;
        self.states[lane] = self.workspace.schedule.start_of(block);
        Some(())
    }

    /// Keeps a lane from ever finishing. The loop must not run with every lane at rest.
    pub(super) fn rest(&mut self, lane: usize) {
        self.states[lane] = State::IDLE;
    }

    pub(super) fn position(&self, lane: usize) -> usize {
        self.positions[lane]
    }

    /// Whether the lane stopped at an unknown code, and not at the end of its chunk.
    pub(super) fn is_lost(&self, lane: usize) -> bool {
        self.states[lane] == State::LOST
    }

    pub(super) fn chunk(&mut self, lane: usize) -> (&mut Chunk, &Schedule) {
        (&mut self.workspace.chunks[lane], &self.workspace.schedule)
    }

    /// Runs until some lane has finished its chunk or is lost, and returns that lane.
    #[inline(always)]
    pub(super) fn run(&mut self) -> usize {
        loop {
            let lane = self.run_until_a_lane_waits();
            if self.states[lane].table() == Table::WAITING {
                return lane;
            }
            self.step_slowly(lane);
        }
    }

    #[inline(always)]
    fn run_until_a_lane_waits(&mut self) -> usize {
        let Workspace { chunks, schedule, tables, .. } = &mut *self.workspace;
        let stream = self.stream.padded().as_ptr();
        debug_assert!(self.positions.iter().all(|at| at / 8 < self.stream.padded().len()));
        // SAFETY: lanes stay within the stream's overrun, as the type's comment explains.
        let mut bytes = self.positions.map(|position| unsafe { stream.add(position / 8) });
        let load = |byte: *const u8, taken: usize| {
            debug_assert!(byte.addr() - stream.addr() + 8 <= self.stream.padded().len());
            // SAFETY: as above, and the overrun includes room for one load.
            let word = unsafe { byte.cast::<[u8; 8]>().read() };
            (u64::from_be_bytes(word) | 1) << (taken % 8)
        };
        let mut cursors: [Cursor; LANES] = std::array::from_fn(|lane| Cursor {
            window: load(bytes[lane], self.positions[lane]),
            state: self.states[lane],
        });

        let waiting = 'rounds: loop {
            for _ in 0..SURE_STEPS {
                for (cursor, chunk) in cursors.iter_mut().zip(&mut *chunks) {
                    cursor.apply(cursor.look_up(tables), schedule, chunk);
                }
            }
            for _ in SURE_STEPS + 1..STEPS {
                for (cursor, chunk) in cursors.iter_mut().zip(&mut *chunks) {
                    cursor.apply_if_loaded(cursor.look_up(tables), schedule, chunk);
                }
            }
            for (lane, (cursor, chunk)) in cursors.iter_mut().zip(&mut *chunks).enumerate() {
                let entry = cursor.look_up(tables);
                // A lane that waits does so at every step, so one check in a round is enough.
                if entry.run == Entry::WAIT {
                    break 'rounds lane;
                }
                cursor.apply_if_loaded(entry, schedule, chunk);
                let taken = cursor.window.trailing_zeros() as usize;
                // SAFETY: as above.
                bytes[lane] = unsafe { bytes[lane].add(taken / 8) };
                cursor.window = load(bytes[lane], taken);
            }
        };
        for (lane, Cursor { window, state }) in cursors.into_iter().enumerate() {
            let loaded = (bytes[lane].addr() - stream.addr()) * 8;
            self.positions[lane] = loaded + window.trailing_zeros() as usize;
            self.states[lane] = state;
        }
        waiting
    }

    /// Decodes a symbol that is too long for the look-up tables.
    #[inline(always)]
    fn step_slowly(&mut self, lane: usize) {
        let Workspace { chunks, schedule, tables, .. } = &mut *self.workspace;
        let mut cursor =
            Cursor { window: self.stream.window(self.positions[lane]), state: self.states[lane] };
        let Some(entry) = tables.slow_entry(cursor.state.table(), cursor.window) else {
            self.states[lane] = State::LOST;
            return;
        };
        cursor.apply(&entry, schedule, &mut chunks[lane]);
        self.positions[lane] += usize::from(entry.bits);
        self.states[lane] = cursor.state;
    }
}

impl Cursor {
    #[inline(always)]
    fn look_up<'t>(&self, tables: &'t Tables) -> &'t Entry {
        let index = self.state.table().index(self.window);
        debug_assert!(index < tables.entries().len());
        // SAFETY: a state's table is one of `tables`, which has an entry for every window.
        unsafe { tables.entries().get_unchecked(index) }
    }

    /// Leaves a symbol for the next round if it reaches past the loaded bits. No code starts
    /// another, so an entry that stays within them is the right one.
    #[inline(always)]
    fn apply_if_loaded(&mut self, entry: &Entry, schedule: &Schedule, chunk: &mut Chunk) {
        if self.window.wrapping_shl(entry.bits.into()) != 0 {
            self.apply(entry, schedule, chunk);
        } else {
            rarely();
        }
    }

    #[inline(always)]
    fn apply(&mut self, entry: &Entry, schedule: &Schedule, chunk: &mut Chunk) {
        let chunk: &mut [i16] = bytemuck::cast_slice_mut(chunk);
        let window = self.window;
        self.window = at_once(window.wrapping_shl(entry.bits.into()));
        let value = entry.value(window);
        let next = self.state.after(entry.run);
        debug_assert!(next < schedule.states().len());
        // SAFETY: `State` promises that this index is in range.
        self.state = unsafe { *schedule.states().get_unchecked(next) };
        debug_assert!(self.state.target() < chunk.len());
        // SAFETY: and this one too.
        unsafe { *chunk.get_unchecked_mut(self.state.target()) = value };
    }
}
