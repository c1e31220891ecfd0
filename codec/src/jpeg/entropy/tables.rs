//! The Huffman tables of one image, kept for the next in case it has the same.

use super::huffman::{Class, Code, Entry, PREFIX_BITS};
use super::walk::Skips;
use crate::Error;
use crate::jpeg::damaged;
use crate::jpeg::header::Header;

/// How many of the stream's next bits index a DC and an AC table. More would crowd the cache.
const INDEX_BITS: [usize; 2] = [9, 10];
/// And how many index the rest of a long AC code: up to 16 bits in all, and a sign.
const SUFFIX_BITS: usize = 17 - PREFIX_BITS;
/// The entries from one table to the next.
const SPACING: usize = (1 << SUFFIX_BITS) + 64;
/// A DC and an AC table for each of three components.
const CODES: usize = 6;

/// A look-up table, named by the index of its first entry in [`Tables::entries`].
///
/// That index is chosen so that its low six bits are also the shift that takes the table's index
/// from a window of the stream, which saves the inner loop an instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Table(pub(super) u16);

impl Table {
    /// The table whose every entry waits.
    pub(super) const WAITING: Self = Self::new(CODES + CODES / 2, 1);

    /// The table whose every entry does nothing.
    pub(super) const IDLE: Self = Self(Self::WAITING.0 + 64);

    const fn new(code: usize, index_bits: usize) -> Self {
        Self((code * SPACING + 64 - index_bits) as u16)
    }

    const fn of_code(code: usize) -> Self {
        Self::new(code, INDEX_BITS[code % 2])
    }

    /// For the rest of this AC table's long codes.
    pub(super) fn suffixes(self) -> Self {
        Self::new(CODES + self.code() / 2, SUFFIX_BITS)
    }

    #[inline(always)]
    pub(super) fn code(self) -> usize {
        usize::from(self.0) / SPACING
    }

    /// The index in [`Tables::entries`] for the symbol that `window` starts with.
    #[inline(always)]
    pub(super) fn index(self, window: u64) -> usize {
        usize::from(self.0) + window.wrapping_shr(self.0.into()) as usize
    }
}

/// Each component's DC and AC table. Components share tables where they can.
pub(super) type Assignment = [[Table; 2]; 3];

#[repr(C, align(64))]
pub(super) struct Tables {
    entries: [Entry; Self::LEN],
    codes: [Option<Code>; CODES],
    assignment: Assignment,
    /// Only a first pass needs a code's skips, so they are made when it asks.
    has_skips: [bool; CODES],
}

impl Tables {
    const LEN: usize = Table::IDLE.0 as usize + 2;

    pub(super) const EMPTY: Self = Self {
        entries: {
            let mut entries = [Entry::SLOW; Self::LEN];
            (entries[Self::LEN - 2], entries[Self::LEN - 1]) = (Entry::IDLE, Entry::IDLE);
            entries
        },
        codes: [const { None }; CODES],
        assignment: [[Table::WAITING; 2]; 3],
        has_skips: [false; CODES],
    };

    pub(super) fn prepare(&mut self, header: &Header) -> Result<(), Error> {
        let mut assignment = Self::EMPTY.assignment;
        for (component, &[_, slots]) in header.scan_components().iter().enumerate() {
            for (class, slot) in [(Class::Dc, slots >> 4), (Class::Ac, slots & 15)] {
                let definition = header.huffman_table(class as usize, slot.into());
                let definition = definition.ok_or_else(|| damaged("a Huffman table is missing"))?;
                assignment[component][class as usize] =
                    self.provide(component, class, definition)?;
            }
        }
        self.assignment = assignment;
        Ok(())
    }

    /// Builds a component's table, unless it or an earlier component's is already the right one.
    fn provide(
        &mut self,
        component: usize,
        class: Class,
        definition: &[u8],
    ) -> Result<Table, Error> {
        let own = 2 * component + class as usize;
        let ready = (class as usize..=own).step_by(2).find(|&code| {
            self.codes[code].as_ref().is_some_and(|code| code.is_defined_by(definition))
        });
        let table = Table::of_code(ready.unwrap_or(own));
        if ready.is_none() {
            self.has_skips[own] = false;
            let code = self.codes[own].insert(Code::new(class, definition)?);
            let (lookup, later) = self.entries.split_at_mut(table.index(u64::MAX) + 1);
            code.fill(&mut lookup[table.index(0)..]);
            if class == Class::Ac {
                let [first, last] =
                    [0, u64::MAX].map(|at| table.suffixes().index(at) - lookup.len());
                code.fill_suffixes(&mut lookup[table.index(0)..], &mut later[first..=last]);
            }
        }
        Ok(table)
    }

    #[inline(always)]
    pub(super) fn prepare_skips(&mut self, components: usize, skips: &mut Skips) {
        for table in self.assignment[..components].as_flattened() {
            if let (Some(code), is_ready @ false) =
                (&self.codes[table.code()], &mut self.has_skips[table.code()])
            {
                skips.fill(table.code(), code);
                *is_ready = true;
            }
        }
    }

    pub(super) fn assignment(&self) -> Assignment {
        self.assignment
    }

    #[inline(always)]
    pub(super) fn entries(&self) -> &[Entry; Self::LEN] {
        &self.entries
    }

    /// The symbol that `window` starts with, for when the look-up gave no whole symbol.
    #[inline(always)]
    pub(super) fn slow_entry(&self, table: Table, window: u64) -> Option<Entry> {
        self.codes.get(table.code())?.as_ref()?.entry(window)
    }
}
