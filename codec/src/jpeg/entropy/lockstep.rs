//! The inner loop: several parts of a scan, decoded a symbol at a time in turn.
//!
//! Each symbol's table look-up waits for the one before, so a single stream leaves most of a core
//! idle. Seek points make independent streams, called lanes, whose waits overlap.
#![allow(unsafe_code)]

use super::huffman::{Entry, INDEX_BITS, MAX_QUICK_BITS};
use super::schedule::{CHUNK_PAIRS, Schedule};
use super::stream::Stream;
use super::tables::Tables;
use crate::jpeg::block::BlockPair;

/// As many as x86-64 has registers for.
pub(super) const LANES: usize = 4;
/// The symbols that each lane reads between two refills, which give at least 56 bits.
const STEPS: u32 = 56 / MAX_QUICK_BITS;

/// What the loop touches, together so that one register addresses all of it.
#[repr(C)]
pub(super) struct Workspace {
    pub(super) chunks: [[BlockPair; CHUNK_PAIRS]; LANES],
    pub(super) schedule: Schedule,
    pub(super) tables: Tables,
}

impl Workspace {
    pub(super) const EMPTY: Self = Self {
        chunks: [[BlockPair::ZERO; CHUNK_PAIRS]; LANES],
        schedule: Schedule::EMPTY,
        tables: Tables::EMPTY,
    };
}

/// Decodes one chunk in each lane, into the workspace's chunks, which must start as zeros.
///
/// Every lane starts its chunk inside the stream. Each symbol that takes bits moves its lane on by
/// at least one coefficient, so no lane reads more than the stream's overrun beyond that.
pub(super) struct Lockstep<'a> {
    workspace: &'a mut Workspace,
    stream: &'a Stream<'a>,
    positions: [usize; LANES],
    states: [usize; LANES],
}

/// The part of a lane that stays in registers.
#[derive(Clone, Copy)]
struct Cursor {
    /// The next bits, highest first, followed by a one whose place counts the bits taken.
    window: u64,
    state: usize,
}

impl<'a> Lockstep<'a> {
    pub(super) fn new(workspace: &'a mut Workspace, stream: &'a Stream) -> Self {
        Self { workspace, stream, positions: [0; LANES], states: [Schedule::start_of(0); LANES] }
    }

    /// Starts a lane at a block of its chunk. `None` if the position is outside the stream.
    pub(super) fn start(&mut self, lane: usize, position: usize, block: usize) -> Option<()> {
        (position <= self.stream.end()).then(|| {
            (self.positions[lane], self.states[lane]) = (position, Schedule::start_of(block));
        })
    }

    pub(super) fn position(&self, lane: usize) -> usize {
        self.positions[lane]
    }

    pub(super) fn chunk(&mut self, lane: usize) -> (&mut [BlockPair; CHUNK_PAIRS], &Schedule) {
        (&mut self.workspace.chunks[lane], &self.workspace.schedule)
    }

    /// Runs until some lane has finished its chunk, and returns that lane.
    #[inline(always)]
    pub(super) fn run(&mut self) -> usize {
        loop {
            let lane = self.run_until_a_lane_waits();
            if self.workspace.schedule.is_end(self.states[lane]) {
                return lane;
            }
            self.step_slowly(lane);
        }
    }

    #[inline(always)]
    fn run_until_a_lane_waits(&mut self) -> usize {
        let (workspace, stream) = (&mut *self.workspace, self.stream.padded().as_ptr());
        // SAFETY: lanes stay within the stream's overrun, as the type's comment explains.
        let mut bytes = self.positions.map(|position| unsafe { stream.add(position / 8) });
        let load = |byte: *const u8, taken: usize| {
            // SAFETY: as above, and the overrun includes room for one load.
            let word = unsafe { byte.cast::<[u8; 8]>().read() };
            (u64::from_be_bytes(word) | 1) << (taken % 8)
        };
        let mut cursors: [Cursor; LANES] = std::array::from_fn(|lane| Cursor {
            window: load(bytes[lane], self.positions[lane]),
            state: self.states[lane],
        });
        let waiting = 'rounds: loop {
            for _ in 1..STEPS {
                for (lane, cursor) in cursors.iter_mut().enumerate() {
                    cursor.step(workspace, lane);
                }
            }
            for (lane, cursor) in cursors.iter_mut().enumerate() {
                // A lane that waits does so at every step, so one check in a round is enough.
                if cursor.step(workspace, lane) == 0 {
                    break 'rounds lane;
                }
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
        let mut cursor =
            Cursor { window: self.stream.window(self.positions[lane]), state: self.states[lane] };
        let [_, table, _] = self.workspace.schedule.transitions();
        let table = usize::from(table[cursor.state] >> INDEX_BITS);
        // Only wrong seek points lead to an unknown code. Any progress will do then.
        let entry = self.workspace.tables.slow_entry(table, cursor.window);
        let entry = entry.unwrap_or(Entry { bits: 1, run: Entry::END_OF_BLOCK, offset: 0 });
        cursor.apply(self.workspace, lane, entry);
        self.positions[lane] += usize::from(entry.bits);
        self.states[lane] = cursor.state;
    }
}

impl Cursor {
    /// Decodes one symbol and returns its length, which is 0 if the lane waits.
    #[inline(always)]
    fn step(&mut self, workspace: &mut Workspace, lane: usize) -> u8 {
        let [_, table, _] = workspace.schedule.transitions();
        let entries = workspace.tables.lookups().as_flattened();
        // SAFETY: `state` is one of the schedule's, whose `table` starts a whole look-up table.
        let entry = unsafe {
            let first = usize::from(*table.get_unchecked(self.state));
            *entries.get_unchecked(first + (self.window >> (64 - INDEX_BITS)) as usize)
        };
        self.apply(workspace, lane, entry);
        entry.bits
    }

    #[inline(always)]
    fn apply(&mut self, workspace: &mut Workspace, lane: usize, entry: Entry) {
        let [next, _, target] = workspace.schedule.transitions();
        let chunk: &mut [i16] = bytemuck::cast_slice_mut(&mut workspace.chunks[lane]);
        // SAFETY: the schedule promises that `next` plus a run is a state, and that every state's
        // `target` lies in a chunk.
        unsafe {
            self.state = usize::from(*next.get_unchecked(self.state)) + usize::from(entry.run);
            let target = usize::from(*target.get_unchecked(self.state));
            *chunk.get_unchecked_mut(target) = entry.value(self.window);
        }
        self.window = self.window.wrapping_shl(entry.bits.into());
    }
}
