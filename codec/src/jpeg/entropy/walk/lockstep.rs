//! The inner loop of a first pass: several places of a scan, skipped through in turn.
//!
//! As in decoding, a state machine takes the place of branches. Each block of an MCU has 256 states,
//! and a [`Skip`] adds the coefficients that it covers:
//!
//! | State in the block | Means |
//! |---|---|
//! | 0 to 63 | that many coefficients have passed |
//! | 64 to 191 | the block has ended |
//! | 192 to 255 | as 0 to 63, but the next symbol is too long for the tables |
#![allow(unsafe_code)]

use infeed_simd::{at_once, rarely};

use super::skips::{MAX_JOINED, Skip, SkipTable, Skips};
use crate::jpeg::entropy::huffman::MAX_SYMBOL_BITS;
use crate::jpeg::entropy::stream::{OVERRUN, Stream};
use crate::jpeg::entropy::tables::{Assignment, Tables};
use crate::jpeg::grid::McuShape;

/// As many as x86-64 has registers for.
pub(super) const LANES: usize = 5;
/// The look-ups between two loads.
const STEPS: usize = 3;
/// A block takes at least two steps, so no lane ends 256 of them in so many rounds.
pub(super) const MAX_ROUNDS: usize = 160;
/// The bytes of the longest stream that a [`Cursor`] can address.
pub(super) const MAX_STREAM_LEN: usize = (1 << 24) - OVERRUN;

const _: () = assert!(MAX_ROUNDS * STEPS * MAX_SYMBOL_BITS / 8 + 16 <= OVERRUN);

const BLOCK_STATES: usize = 256;
const STATES: usize = 6 * BLOCK_STATES;

/// A lane's place, packed so that adding a [`Skip`] moves it on.
///
/// | Bits | Hold |
/// |---|---|
/// | 0 to 7 | the bits taken since that byte |
/// | 8 to 31 | the state |
/// | 32 to 55 | the byte of the last load |
/// | 56 to 63 | the blocks that it has ended in this run |
#[derive(Clone, Copy, Default)]
pub(super) struct Cursor(u64);

impl Cursor {
    const ONE_BLOCK: u64 = 1 << 56;

    /// At the start of an MCU.
    pub(super) fn at(byte: usize) -> Self {
        Self((byte as u64) << 32)
    }

    #[inline(always)]
    pub(super) fn position(self) -> usize {
        8 * self.byte() + usize::from(self.0 as u8)
    }

    #[inline(always)]
    fn byte(self) -> usize {
        (self.0 >> 32) as usize % (1 << 24)
    }

    #[inline(always)]
    fn state(self) -> usize {
        (self.0 as u32 >> 8) as usize
    }

    #[inline(always)]
    fn blocks(self) -> usize {
        (self.0 >> 56) as usize
    }
}

#[repr(C, align(64))]
pub(in crate::jpeg::entropy) struct Lockstep {
    /// For each lane, where each of its blocks ended.
    ends: [[Cursor; 256]; LANES],
    /// For each state, what to add to a cursor to bring it to one from 0 to 63.
    moves: [u64; STATES],
    /// For each state, the table for the next look-up.
    next_tables: [SkipTable; STATES],
    pub(super) skips: Skips,
    built_for: Option<(McuShape, Assignment)>,
}

impl Lockstep {
    pub(in crate::jpeg::entropy) const EMPTY: Self = Self {
        ends: [[Cursor(0); 256]; LANES],
        moves: [0; STATES],
        next_tables: [SkipTable::dc(0); STATES],
        skips: Skips::EMPTY,
        built_for: None,
    };

    pub(super) fn prepare(&mut self, mcu: McuShape, assignment: Assignment) {
        if self.built_for.replace((mcu, assignment)) == Some((mcu, assignment)) {
            return;
        }
        for state in 0..mcu.blocks() * BLOCK_STATES {
            let (block, covered, ended) = match (state / BLOCK_STATES, state % BLOCK_STATES) {
                (block, 64..192) => ((block + 1) % mcu.blocks(), 0, Cursor::ONE_BLOCK),
                (block, covered) => (block, covered % 64, 0),
            };
            let change = ((block * BLOCK_STATES + covered) as u64).wrapping_sub(state as u64);
            self.moves[state] = ended.wrapping_add(change << 8);
            let [dc, ac] = assignment[mcu.component_of(block)];
            self.next_tables[state] = match covered {
                0 => SkipTable::dc(dc.code()),
                // Near its end, several symbols might run on into the next block.
                _ if covered + MAX_JOINED < 64 => SkipTable::several(ac.code()),
                _ => SkipTable::single(ac.code()),
            };
        }
    }

    /// Where a lane's blocks of the last run ended.
    #[inline(always)]
    pub(super) fn ends(&self, lane: usize, cursor: Cursor) -> &[Cursor] {
        &self.ends[lane][..cursor.blocks()]
    }

    /// Moves every lane on for some rounds, after [`Self::prepare`] and [`Tables::prepare_skips`].
    /// Returns for each whether it met an unknown code, which ends the run before that lane ends
    /// another block.
    #[inline(always)]
    pub(super) fn run(
        &mut self,
        (stream, tables): (&Stream, &Tables),
        lanes: &mut [Cursor; LANES],
        mut rounds: usize,
    ) -> [bool; LANES] {
        let padded = stream.padded();
        assert!(rounds <= MAX_ROUNDS && stream.end() <= 8 * MAX_STREAM_LEN);
        assert!(lanes.iter().all(|cursor| cursor.position() <= stream.end()));
        let load = |cursor: &mut Cursor| {
            // Whole bytes go from the lowest field to the field that counts them.
            cursor.0 += (cursor.0 & 0xF8) * ((1 << 29) - 1);
            debug_assert!(cursor.byte() + 8 <= padded.len());
            // SAFETY: lanes start inside the stream, and the rounds fit its overrun.
            let word = unsafe { padded.as_ptr().add(cursor.byte()).cast::<[u8; 8]>().read() };
            u64::from_be_bytes(word).wrapping_shl(cursor.0 as u32)
        };
        let mut cursors = lanes.map(|cursor| Cursor(cursor.0 % Cursor::ONE_BLOCK));
        let (mut windows, mut is_lost) = (cursors.each_mut().map(load), [false; LANES]);

        macro_rules! step {
            ($lane:expr) => {{
                let (state, cursor) = (cursors[$lane].state(), &mut cursors[$lane]);
                self.ends[$lane][cursor.blocks()] = *cursor;
                debug_assert!(state < STATES);
                // SAFETY: a move leads to one of a block's first 64 states, and no skip adds more
                // than 192 to that, since those of several symbols end by the 63rd coefficient.
                let (change, table) = unsafe {
                    (*self.moves.get_unchecked(state), *self.next_tables.get_unchecked(state))
                };
                let skips = self.skips.entries();
                debug_assert!(table.index(windows[$lane]) < skips.len());
                // SAFETY: every table has an entry for every window.
                let skip = unsafe { *skips.get_unchecked(table.index(windows[$lane])) };
                cursor.0 = cursor.0.wrapping_add(change) + u64::from(skip.0);
                skip
            }};
        }
        macro_rules! each_lane {
            (|$lane:ident| $body:block) => {
                each_lane!($lane, $body, 0 1 2 3 4)
            };
            ($lane:ident, $body:block, $($index:literal)*) => {
                $({
                    let $lane: usize = $index;
                    $body
                })*
            };
        }
        while rounds > 0 {
            rounds -= 1;
            for _ in 1..STEPS {
                each_lane!(|lane| {
                    let skip = step!(lane);
                    windows[lane] = at_once(windows[lane].wrapping_shl(skip.0.into()));
                    cursors[lane].0 = at_once(cursors[lane].0);
                });
            }
            each_lane!(|lane| {
                // A lane that waits does so at every step, so one check in a round is enough.
                if step!(lane) == Skip::UNKNOWN {
                    rarely();
                    cursors[lane] =
                        self.step_slowly((stream, tables), cursors[lane], &mut is_lost[lane]);
                    rounds *= usize::from(!is_lost[lane]);
                }
                windows[lane] = at_once(load(&mut cursors[lane]));
                cursors[lane].0 = at_once(cursors[lane].0);
            });
        }
        *lanes = cursors;
        is_lost
    }

    #[inline(always)]
    fn step_slowly(
        &self,
        (stream, tables): (&Stream, &Tables),
        waiting: Cursor,
        is_lost: &mut bool,
    ) -> Cursor {
        let cursor = Cursor(waiting.0 - u64::from(Skip::UNKNOWN.0));
        let (block, covered) = (cursor.state() / BLOCK_STATES, cursor.state() % BLOCK_STATES);
        let (mcu, assignment) = self.built_for.as_ref().expect("the states have been prepared");
        let table = assignment[mcu.component_of(block)][usize::from(covered > 0)];
        let entry = tables.slow_entry(table, stream.window(cursor.position()));
        *is_lost |= entry.is_none();
        Cursor(cursor.0 + u64::from(entry.map_or(1, |entry| Skip::of(entry).0)))
    }
}
