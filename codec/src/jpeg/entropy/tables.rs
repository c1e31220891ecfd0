//! The Huffman tables of one image, kept for the next in case it has the same.

use super::huffman::{Class, Code, Entry, INDEX_BITS, Lookup};
use crate::Error;
use crate::jpeg::damaged;
use crate::jpeg::header::Header;

/// A DC and an AC table for each of three components.
const TABLES: usize = 6;
/// A table after those, whose every entry waits.
pub(super) const WAITING_TABLE: usize = TABLES;

/// The numbers of each component's DC and AC tables. Components share tables where they can.
pub(super) type Assignment = [[usize; 2]; 3];

#[repr(C, align(64))]
pub(super) struct Tables {
    lookups: [Lookup; TABLES + 1],
    codes: [Option<Code>; TABLES],
    assignment: Assignment,
}

impl Tables {
    pub(super) const EMPTY: Self = Self {
        lookups: [[Entry::SLOW; 1 << INDEX_BITS]; TABLES + 1],
        codes: [const { None }; TABLES],
        assignment: [[WAITING_TABLE; 2]; 3],
    };

    pub(super) fn prepare(&mut self, header: &Header) -> Result<(), Error> {
        let mut assignment = Self::EMPTY.assignment;
        for (component, &[_, slots]) in header.scan_components().iter().enumerate() {
            for (class, slot) in [(Class::Dc, slots >> 4), (Class::Ac, slots & 15)] {
                let definition = header.huffman_table(class as usize, slot.into());
                let definition = definition.ok_or_else(|| damaged("a Huffman table is missing"))?;
                let own = 2 * component + class as usize;
                let ready = (class as usize..=own).step_by(2).find(|&table| {
                    self.codes[table].as_ref().is_some_and(|code| code.is_defined_by(definition))
                });
                if ready.is_none() {
                    self.codes[own]
                        .insert(Code::new(class, definition)?)
                        .fill(&mut self.lookups[own]);
                }
                assignment[component][class as usize] = ready.unwrap_or(own);
            }
        }
        self.assignment = assignment;
        Ok(())
    }

    pub(super) fn assignment(&self) -> Assignment {
        self.assignment
    }

    #[inline(always)]
    pub(super) fn lookups(&self) -> &[Lookup; TABLES + 1] {
        &self.lookups
    }

    /// The symbol that `window` starts with, for when the look-up gave [`Entry::SLOW`].
    #[inline]
    pub(super) fn slow_entry(&self, table: usize, window: u64) -> Option<Entry> {
        self.codes.get(table)?.as_ref()?.entry(window)
    }
}
