//! Tables that pass over several symbols in one look-up, for when their values do not matter.

use crate::jpeg::entropy::huffman::{Class, Code, Entry};

/// How many of the stream's next bits index each kind of table.
const SEVERAL_BITS: usize = 12;
const SINGLE_BITS: usize = 11;
const DC_BITS: usize = 9;

/// The most coefficients that several symbols cover, apart from an end of block.
pub(super) const MAX_JOINED: usize = 10;
/// The most bits in a skip, so that two and the index of a third fit one load.
const MAX_BITS: usize = (57 - SEVERAL_BITS) / 2;

/// The bits that some symbols take (low byte), and the coefficients that they cover (high byte).
/// Adding two skips joins them.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Skip(pub(super) u16);

impl Skip {
    /// What an end of block adds to the coefficients.
    pub(super) const END_OF_BLOCK: usize = 128;
    /// The first symbol is too long for the table.
    pub(super) const UNKNOWN: Self = Self::new(0, Self::END_OF_BLOCK + 64);

    const fn new(bits: usize, coefficients: usize) -> Self {
        Self((coefficients << 8 | bits) as u16)
    }

    pub(super) fn of(entry: Entry) -> Self {
        match entry.run {
            Entry::END_OF_BLOCK => Self::new(entry.bits.into(), Self::END_OF_BLOCK),
            run => Self::new(entry.bits.into(), usize::from(run) + 1),
        }
    }

    /// `None` if it might be too long once it is joined to others.
    fn of_symbol(class: Class, len: usize, symbol: u8) -> Option<Self> {
        let (run, size) = (usize::from(symbol >> 4), usize::from(symbol & 15));
        match class {
            Class::Dc => (len + size <= MAX_BITS).then(|| Self::new(len + size, 1)),
            _ if size == 0 && run < 15 => Some(Self::new(len, Self::END_OF_BLOCK)),
            _ => (SEVERAL_BITS + size <= MAX_BITS).then(|| Self::new(len + size, run + 1)),
        }
    }

    #[inline(always)]
    pub(super) fn bits(self) -> u32 {
        u32::from(self.0) % 64
    }

    #[inline(always)]
    pub(super) fn coefficients(self) -> usize {
        usize::from(self.0) >> 8
    }
}

/// A table, named by the index of its first entry. As with a
/// [`Table`](crate::jpeg::entropy::tables::Table), the low six bits are also a shift.
#[derive(Clone, Copy)]
pub(super) struct SkipTable(u16);

impl SkipTable {
    /// For one DC symbol, by the index of its code.
    pub(super) const fn dc(code: usize) -> Self {
        Self::new(code, 0, DC_BITS)
    }

    /// For one AC symbol.
    pub(super) const fn single(code: usize) -> Self {
        Self::new(code, SINGLE_START, SINGLE_BITS)
    }

    /// For the AC symbols whose codes lie within the index, up to an end of block.
    pub(super) const fn several(code: usize) -> Self {
        Self::new(code, SEVERAL_START + (1 << SEVERAL_BITS), SEVERAL_BITS)
    }

    const fn new(code: usize, start: usize, index_bits: usize) -> Self {
        Self((code / 2 * COMPONENT_LEN + start + 64 - index_bits) as u16)
    }

    /// The index in [`Skips::entries`] for the symbols that `window` starts with.
    #[inline(always)]
    pub(super) fn index(self, window: u64) -> usize {
        usize::from(self.0) + window.wrapping_shr(self.0.into()) as usize
    }
}

const SINGLE_START: usize = 64 + (1 << DC_BITS);
const SEVERAL_START: usize = SINGLE_START + 64 + (1 << SINGLE_BITS);
const COMPONENT_LEN: usize = SEVERAL_START + 64 + (2 << SEVERAL_BITS);

/// The tables for the DC and the AC code of three components.
pub(in crate::jpeg::entropy) struct Skips([Skip; 3 * COMPONENT_LEN]);

impl Skips {
    pub(in crate::jpeg::entropy) const EMPTY: Self = Self([Skip(0); 3 * COMPONENT_LEN]);

    #[inline(always)]
    pub(super) fn entries(&self) -> &[Skip; 3 * COMPONENT_LEN] {
        &self.0
    }

    /// The table of several symbols, in a form that needs no check of its index.
    #[inline(always)]
    pub(super) fn several(&self, code: usize) -> Several<'_> {
        let entries = &self.0[SkipTable::several(code).index(0)..];
        Several(entries.first_chunk().expect("each table lies within the entries"))
    }

    /// Even indices are those of DC codes.
    #[inline(always)]
    pub(in crate::jpeg::entropy) fn fill(&mut self, index: usize, code: &Code) {
        if index.is_multiple_of(2) {
            return self.fill_single(SkipTable::dc(index), Class::Dc, code);
        }
        self.fill_single(SkipTable::single(index), Class::Ac, code);
        // Each entry is a first symbol, joined with a narrower table's entry for the bits after
        // it. The table for `n` bits starts at entry `1 << n`, and only the widest is used later.
        let tables = &mut self.0[SkipTable::several(index).index(0) - (1 << SEVERAL_BITS)..];
        for width in 1..=SEVERAL_BITS {
            let (narrower, rest) = tables.split_at_mut(1 << width);
            let nothing = if width == SEVERAL_BITS { Skip::UNKNOWN } else { Skip(0) };
            let mut unfilled = &mut rest[..1 << width];
            for (len, symbol) in code.symbols().take_while(|&(len, _)| len <= width) {
                let (entries, after) = unfilled.split_at_mut(1 << (width - len));
                unfilled = after;
                let first = Skip::of_symbol(Class::Ac, len, symbol).unwrap_or(nothing);
                let following = 1 << width.saturating_sub(first.bits() as usize);
                if following == 1 || !(1..=MAX_JOINED).contains(&first.coefficients()) {
                    entries.fill(first);
                    continue;
                }
                let (joined, copies) = entries.split_at_mut(following);
                for (entry, second) in joined.iter_mut().zip(&narrower[following..]) {
                    let both = Skip(first.0 + second.0);
                    let is_short = both.coefficients() % Skip::END_OF_BLOCK <= MAX_JOINED;
                    *entry = if is_short { both } else { first };
                }
                // One for each value that the first symbol can have.
                for copy in copies.chunks_exact_mut(following) {
                    copy.copy_from_slice(joined);
                }
            }
            unfilled.fill(nothing);
        }
    }

    #[inline(always)]
    fn fill_single(&mut self, table: SkipTable, class: Class, code: &Code) {
        let mut unfilled = &mut self.0[table.index(0)..=table.index(u64::MAX)];
        let width = unfilled.len().ilog2() as usize;
        for (len, symbol) in code.symbols().take_while(|&(len, _)| len <= width) {
            let (entries, after) = unfilled.split_at_mut(1 << (width - len));
            entries.fill(Skip::of_symbol(class, len, symbol).unwrap_or(Skip::UNKNOWN));
            unfilled = after;
        }
        unfilled.fill(Skip::UNKNOWN);
    }
}

#[derive(Clone, Copy)]
pub(super) struct Several<'a>(&'a [Skip; 1 << SEVERAL_BITS]);

impl Several<'_> {
    #[inline(always)]
    pub(super) fn get(self, window: u64) -> Skip {
        self.0[(window >> (64 - SEVERAL_BITS)) as usize]
    }
}
