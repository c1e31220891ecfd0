//! Stretches of a scan that are walked ahead of time, from guessed starts.
//!
//! A walk that starts at any byte, as if an MCU began there, falls into step with the true one after
//! some tens of bytes. So lanes can each take a stretch and note the MCUs that they see. Once the
//! true walk reaches one of those, the rest of that stretch is known to be right.

use std::cmp::Ordering;

use bytemuck::{Pod, Zeroable};
use infeed_simd::{Isa, rarely};

use super::lockstep::{Cursor, LANES, Lockstep, MAX_ROUNDS, MAX_STREAM_LEN};
use crate::jpeg::entropy::huffman::Entry;
use crate::jpeg::entropy::seek_points::Predictors;
use crate::jpeg::entropy::stream::Stream;
use crate::jpeg::entropy::tables::{Table, Tables};
use crate::jpeg::grid::McuShape;

/// In bits. Falling into step would take too much of a shorter one.
pub(in crate::jpeg::entropy) const MIN_STRETCH: usize = 8 * 400;
const MAX_STRETCHES: usize = 64;
/// About what a round takes of a busy stream.
const ROUND_BITS: usize = 32;
const NONE: u32 = u32::MAX;

/// What may be the start of an MCU.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(in crate::jpeg::entropy) struct Note {
    pub(super) position: u32,
    /// The index of the next MCU's note.
    next: u32,
    /// The sums of the DC differences since the stretch began.
    pub(super) dc: [i16; 4],
}

impl Note {
    /// How many a scan gets, with room for wrong guesses. Restart intervals are walked plainly.
    pub(in crate::jpeg::entropy) fn count(mcus: usize, interval: usize) -> usize {
        if interval < mcus { 0 } else { mcus + mcus / 8 + 256 }
    }
}

/// The notes, as the true walk meets them.
pub(super) struct Shortcuts<'a> {
    notes: &'a [Note],
    /// The first note of each stretch, in the order of the stream.
    firsts: [u32; MAX_STRETCHES],
    stretch: usize,
}

impl<'a> Shortcuts<'a> {
    pub(super) fn new(
        isa: Isa,
        (stream, tables): (&Stream, &Tables),
        mcu: McuShape,
        lockstep: &mut Lockstep,
        notes: &'a mut [Note],
    ) -> Self {
        let mut firsts = [NONE; MAX_STRETCHES];
        if !notes.is_empty() && (LANES * MIN_STRETCH..=8 * MAX_STREAM_LEN).contains(&stream.end()) {
            lockstep.prepare(mcu, tables.assignment());
            let mut blocks = [(0, Table::WAITING); 6];
            for (block, plan) in blocks.iter_mut().enumerate().take(mcu.blocks()) {
                *plan = (mcu.component_of(block), tables.assignment()[mcu.component_of(block)][0]);
            }
            let blocks = &blocks[..mcu.blocks()];
            let firsts = &mut firsts;
            let mut walker = Walker { stream, tables, blocks, notes, len: 0, firsts, stretches: 0 };
            // If the notes run out, the true walk has more to do.
            let _ = walker.run(isa, lockstep);
        }
        let position = |first: &u32| notes.get(*first as usize).map_or(NONE, |note| note.position);
        firsts.sort_unstable_by_key(position);
        Self { notes, firsts, stretch: 0 }
    }

    /// The note at a position. Positions must be asked for in their order.
    #[inline(always)]
    pub(super) fn at(&mut self, position: usize) -> Option<&'a Note> {
        loop {
            let first = self.firsts.get_mut(self.stretch)?;
            let note = self.notes.get(*first as usize)?;
            match (note.position as usize).cmp(&position) {
                Ordering::Greater => return None,
                Ordering::Equal => {
                    self.stretch += 1;
                    return Some(note);
                }
                Ordering::Less if note.next == NONE => self.stretch += 1,
                Ordering::Less => *first = note.next,
            }
        }
    }

    /// The next MCU's note. The MCU between the two lies inside the stream and has only known codes.
    #[inline(always)]
    pub(super) fn after(&self, note: &Note) -> Option<&'a Note> {
        self.notes.get(note.next as usize)
    }
}

/// What one lane is walking.
#[derive(Clone, Copy, Default)]
struct Stretch {
    end: usize,
    last_note: usize,
    /// The block that the lane is in: where it starts, and its index in its MCU.
    position: usize,
    block: usize,
    dc: Predictors,
}

struct Walker<'a> {
    stream: &'a Stream<'a>,
    tables: &'a Tables,
    /// The component and the DC table of each block of an MCU.
    blocks: &'a [(usize, Table)],
    notes: &'a mut [Note],
    len: usize,
    firsts: &'a mut [u32; MAX_STRETCHES],
    stretches: usize,
}

impl Walker<'_> {
    fn run(&mut self, isa: Isa, lockstep: &mut Lockstep) -> Option<()> {
        let (mut stretches, mut cursors) = ([None; LANES], [Cursor::default(); LANES]);
        for lane in 0..LANES {
            let [start, end] = [lane, lane + 1].map(|share| self.stream.end() * share / LANES);
            stretches[lane] = Some(self.begin(start, end, &mut cursors[lane])?);
        }
        loop {
            let left = |lane: usize| {
                stretches[lane].map(|stretch: Stretch| stretch.end - cursors[lane].position())
            };
            let rounds = ((0..LANES).filter_map(left).min()? / ROUND_BITS).clamp(24, MAX_ROUNDS);
            let is_lost = isa.vectorize(
                #[inline(always)]
                || lockstep.run((self.stream, self.tables), &mut cursors, rounds),
            );
            for (lane, place) in stretches.iter_mut().enumerate() {
                let cursor = &mut cursors[lane];
                if let Some(stretch) = place {
                    let ends = lockstep.ends(lane, *cursor);
                    isa.vectorize(
                        #[inline(always)]
                        || self.take_notes(stretch, ends),
                    )?;
                    if is_lost[lane] {
                        // The guess was wrong or the file is damaged. The true walk will tell.
                        *stretch = self.begin(cursor.position() + 7, stretch.end, cursor)?;
                    }
                }
                if place.is_none_or(|stretch| cursor.position() >= stretch.end) {
                    // A lane with nothing to do goes over the stream's start, and is ignored.
                    (*place, *cursor) = (None, Cursor::default());
                }
            }
            self.share_out(&mut stretches, &mut cursors)?;
        }
    }

    /// Gives each idle lane half of the longest remaining stretch, so that all finish together.
    fn share_out(
        &mut self,
        stretches: &mut [Option<Stretch>; LANES],
        cursors: &mut [Cursor; LANES],
    ) -> Option<()> {
        while let Some(idle) = stretches.iter().position(Option::is_none) {
            let busy = stretches.iter_mut().zip(&*cursors).filter_map(|(stretch, cursor)| {
                stretch.as_mut().map(|stretch| (stretch.end - cursor.position(), stretch))
            });
            let (left, longest) = busy.max_by_key(|&(left, _)| left)?;
            if left < 2 * MIN_STRETCH || self.stretches == MAX_STRETCHES {
                break;
            }
            let end = longest.end;
            longest.end -= left / 2;
            stretches[idle] = Some(self.begin(end - left / 2, end, &mut cursors[idle])?);
        }
        Some(())
    }

    fn begin(&mut self, start: usize, end: usize, cursor: &mut Cursor) -> Option<Stretch> {
        *cursor = Cursor::at(start / 8);
        let (index, last_note, position) = (self.stretches, self.len, cursor.position());
        *self.notes.get_mut(last_note)? =
            Note { position: position as u32, next: NONE, dc: [0; 4] };
        *self.firsts.get_mut(index)? = last_note as u32;
        (self.stretches, self.len) = (index + 1, last_note + 1);
        Some(Stretch { end, last_note, position, ..Stretch::default() })
    }

    /// Reads the DC difference of each block that has ended, and notes each MCU.
    #[inline(always)]
    fn take_notes(&mut self, stretch: &mut Stretch, ends: &[Cursor]) -> Option<()> {
        // Copies stay in registers.
        let Stretch { mut last_note, mut position, mut block, mut dc, .. } = *stretch;
        let Self { stream: &stream, tables, blocks, mut len, .. } = *self;
        let notes = &mut *self.notes;
        for end in ends {
            let ((component, table), window) = (blocks[block], stream.window(position));
            let mut entry = &tables.entries()[table.index(window)];
            let slow;
            if entry.run == Entry::WAIT {
                rarely();
                slow = tables.slow_entry(table, window)?;
                entry = &slow;
            }
            dc.add(component, entry.value(window));
            (position, block) = (end.position(), block + 1);
            if block == blocks.len() {
                block = 0;
                if position <= stream.end() {
                    *notes.get_mut(len)? =
                        Note { position: position as u32, next: NONE, dc: dc.get() };
                    notes[last_note].next = len as u32;
                    (last_note, len) = (len, len + 1);
                }
            }
        }
        (*stretch, self.len) = (Stretch { last_note, position, block, dc, ..*stretch }, len);
        Some(())
    }
}
