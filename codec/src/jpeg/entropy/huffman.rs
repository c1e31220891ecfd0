//! Huffman codes, as tables that give a whole coefficient in one look-up.

use crate::Error;
use crate::jpeg::damaged;

/// The most bits that an entry of a look-up table takes, so that three fit in 56 bits.
pub(super) const MAX_QUICK_BITS: u32 = 18;
/// The ones that long codes start with. They are taken as a step of their own.
pub(super) const PREFIX_BITS: usize = 6;
/// The most bits that may follow them. Such an entry is never next to another like it, so it too
/// fits in 56 bits with any two others.
const MAX_SUFFIX_BITS: usize = 56 - 2 * MAX_QUICK_BITS as usize;
/// The most bits that any symbol takes: a 16-bit code and a 15-bit value.
pub(super) const MAX_SYMBOL_BITS: usize = 31;

/// What one symbol does.
#[derive(Clone, Copy)]
#[repr(C, align(4))]
pub(super) struct Entry {
    /// The length of the code and the value together.
    pub(super) bits: u8,
    /// The zeros before the coefficient: up to 15, or one of the constants below.
    pub(super) run: u8,
    /// Turns those bits, read as a number, into the coefficient. It cancels the code and applies
    /// the sign, which is the value's first bit.
    pub(super) offset: u16,
}

impl Entry {
    /// A run that passes the block's end from any position.
    pub(super) const END_OF_BLOCK: u8 = 64;
    /// The run of [`Self::SLOW`].
    pub(super) const WAIT: u8 = 128;
    /// Takes no bits: the symbol is too long for the table, and [`Code::entry`] must find it.
    pub(super) const SLOW: Self = Self { bits: 0, run: Self::WAIT, offset: 0 };

    /// The run of [`Self::PREFIX`].
    pub(super) const LONG: u8 = 192;
    /// Takes the start of a long code, whose rest is in another table.
    const PREFIX: Self = Self { bits: PREFIX_BITS as u8, run: Self::LONG, offset: 0 };

    /// The run of [`Self::UNKNOWN`].
    pub(super) const LOST: u8 = 255;
    /// For the rest of a long code that no symbol has. It covers a table's whole index, so bits
    /// that are not yet loaded cannot make it apply.
    const UNKNOWN: Self = Self { bits: 16, run: Self::LOST, offset: 0 };

    /// Does nothing at all.
    pub(super) const IDLE: Self = Self { bits: 0, run: 0, offset: 0 };

    /// The coefficient, given the stream from the code's first bit on.
    #[inline(always)]
    pub(super) fn value(&self, window: u64) -> i16 {
        let read = window.wrapping_shr(u32::from(self.bits).wrapping_neg());
        (read as u16).wrapping_add(self.offset) as i16
    }
}

/// Which coefficients a code is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Class {
    Dc,
    Ac,
    /// The first bits of AC coefficients in a progressive file. An end of block has a value: the
    /// number of blocks that it ends.
    Band,
    /// As `Band`, with a single bit for each coefficient.
    Refinement,
}

/// A canonical Huffman code.
pub(super) struct Code {
    class: Class,
    /// The file's sixteen counts and its symbols.
    definition: [u8; 16 + 256],
    /// For each length, the first 16-bit window that starts with no code that short.
    limits: [u32; 16],
    /// For each length, what turns a code into the index of its symbol.
    bases: [i32; 16],
}

impl Code {
    pub(super) fn new(class: Class, definition: &[u8]) -> Result<Self, Error> {
        let mut this = Self { class, definition: [0; 272], limits: [0; 16], bases: [0; 16] };
        this.definition[..definition.len()].copy_from_slice(definition);
        let (counts, symbols) = definition.split_at(16);
        let (mut code, mut index) = (0, 0);
        for (shorter, &count) in counts.iter().enumerate() {
            this.bases[shorter] = index - code;
            (code, index) = (code + i32::from(count), index + i32::from(count));
            this.limits[shorter] = (code as u32) << (15 - shorter);
            code *= 2;
        }
        // The code of all ones is reserved for padding.
        if this.limits[15] >= 1 << 16 || class == Class::Dc && symbols.iter().any(|&size| size > 15)
        {
            return Err(damaged("a Huffman table is malformed"));
        }
        Ok(this)
    }

    pub(super) fn is_defined_by(&self, definition: &[u8]) -> bool {
        self.definition.starts_with(definition)
    }

    /// The symbol that `window` starts with, whatever its length, or `None` if no code matches.
    #[inline(always)]
    pub(super) fn entry(&self, window: u64) -> Option<Entry> {
        let first = (window >> 48) as u32;
        let shorter = self.limits.iter().filter(|&&limit| limit <= first).count();
        let code = first >> 15usize.checked_sub(shorter)?;
        let symbol = self.definition[16 + (self.bases[shorter] + code as i32) as usize];
        let is_positive = (window << (shorter + 1)) >> 63 == 1;
        self.entry_for(symbol, code, shorter as u32 + 1, is_positive)
    }

    #[inline]
    fn entry_for(&self, symbol: u8, code: u32, len: u32, is_positive: bool) -> Option<Entry> {
        let (run, size) = (symbol >> 4, u32::from(symbol & 15));
        let ends_block = self.class != Class::Dc && size == 0 && run < 15;
        if ends_block && self.class != Class::Ac {
            let offset = (1u32.wrapping_sub(code) << run) as u16;
            return Some(Entry { bits: len as u8 + run, run: Entry::END_OF_BLOCK, offset });
        }
        let sign = if is_positive { 0 } else { (1 << size) - 1 };
        (self.class != Class::Refinement || size <= 1).then_some(Entry {
            bits: (len + size) as u8,
            run: if ends_block { Entry::END_OF_BLOCK } else { run },
            offset: ((code << size) + sign).wrapping_neg() as u16,
        })
    }

    /// The code lengths and the symbols, in the order of their codes.
    pub(super) fn symbols(&self) -> impl Iterator<Item = (usize, u8)> {
        let (counts, symbols) = self.definition.split_at(16);
        let lengths =
            (1..).zip(counts).flat_map(|(len, &count)| std::iter::repeat_n(len, count.into()));
        lengths.zip(symbols.iter().copied())
    }

    /// Fills a table that is indexed by the stream's next bits, as many as its length calls for.
    pub(super) fn fill(&self, lookup: &mut [Entry]) {
        let index_bits = lookup.len().ilog2();
        let mut filled = 0;
        for (len, symbol) in self.symbols().take_while(|&(len, _)| len as u32 <= index_bits) {
            let (len, size) = (len as u32, u32::from(symbol & 15));
            let (code, span) = ((filled >> (index_bits - len)) as u32, 1 << (index_bits - len));
            let is_quick = len + size.min(1) <= index_bits && len + size <= MAX_QUICK_BITS;
            let entry = |is_positive| match is_quick {
                true => self.entry_for(symbol, code, len, is_positive).unwrap_or(Entry::SLOW),
                false => Entry::SLOW,
            };
            let (negative, positive) = lookup[filled..][..span].split_at_mut(span / 2);
            negative.fill(entry(false));
            positive.fill(entry(true));
            filled += span;
        }
        lookup[filled..].fill(Entry::SLOW);
    }

    /// Fills a table for the rest of a code after [`PREFIX_BITS`] ones, and its sign. Then leads
    /// the slow entries of `lookup` there, unless a value is too long for that.
    pub(super) fn fill_suffixes(&self, lookup: &mut [Entry], suffixes: &mut [Entry]) {
        // In the space of 17 bits, of which the table is the end.
        let (start, mut filled) = ((1 << 17) - suffixes.len(), 0);
        for (len, symbol) in self.symbols() {
            let span = 1 << (17 - len);
            if let Some(at) = usize::checked_sub(filled, start) {
                if len - PREFIX_BITS + usize::from(symbol & 15) > MAX_SUFFIX_BITS {
                    return;
                }
                let (code, len) = ((at / span) as u32, (len - PREFIX_BITS) as u32);
                let entry =
                    |sign| self.entry_for(symbol, code, len, sign).unwrap_or(Entry::UNKNOWN);
                let (negative, positive) = suffixes[at..][..span].split_at_mut(span / 2);
                negative.fill(entry(false));
                positive.fill(entry(true));
            }
            filled += span;
        }
        suffixes[filled.saturating_sub(start)..].fill(Entry::UNKNOWN);
        let count = lookup.len() >> PREFIX_BITS;
        let prefixed = lookup.iter_mut().rev().take(count);
        prefixed.filter(|entry| entry.run == Entry::WAIT).for_each(|entry| *entry = Entry::PREFIX);
    }
}
