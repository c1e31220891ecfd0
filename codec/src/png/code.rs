//! Deflate's Huffman codes, as look-up tables.

const MAX_LEN: usize = 15;
const MAX_SYMBOLS: usize = 288;

/// What the stream's next bits mean.
///
/// | Bits | Hold |
/// |---|---|
/// | 0 to 7 | how many bits it takes, with any extra ones |
/// | 8 to 11 | how many of those are the code; for literals, whether there are one or two |
/// | 12 to 15 | flags |
/// | 16 to 31 | the literals, or the number that the extra bits are added to |
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Entry(u32);

impl Entry {
    const LITERALS: u32 = 1 << 15;
    const SPECIAL: u32 = 1 << 14;
    const ENDS_BLOCK: u32 = 1 << 13;

    pub(super) const END_OF_BLOCK: Self = Self(Self::SPECIAL | Self::ENDS_BLOCK);
    pub(super) const INVALID: Self = Self(Self::SPECIAL);
    /// The code is longer than the table's index.
    pub(super) const LONG: Self = Self(Self::SPECIAL | 1 << 12);

    pub(super) const fn literal(byte: usize) -> Self {
        Self((byte as u32) << 16 | Self::LITERALS | 1 << 8)
    }

    pub(super) const fn number(base: usize, extra_bits: usize) -> Self {
        Self((base << 16 | extra_bits) as u32)
    }

    #[inline(always)]
    fn with_code(self, len: usize) -> Self {
        Self(self.0 + len as u32 * if self.is_literal() { 1 } else { 0x101 })
    }

    /// Adds a second literal, whose code is already counted.
    #[inline(always)]
    fn then(self, second: Self) -> Self {
        Self(self.0 + (1 << 8) + (second.0 >> 16 << 24))
    }

    #[inline(always)]
    pub(super) fn is_literal(self) -> bool {
        self.0 & Self::LITERALS != 0
    }

    /// Whether it is neither literals nor a number.
    #[inline(always)]
    pub(super) fn is_special(self) -> bool {
        self.0 & Self::SPECIAL != 0
    }

    #[inline(always)]
    pub(super) fn ends_block(self) -> bool {
        self.0 & Self::ENDS_BLOCK != 0
    }

    /// The bits that it takes, in the lowest six. A shift ignores the others.
    #[inline(always)]
    pub(super) fn bits(self) -> u32 {
        self.0
    }

    /// Two bytes, and how many of them count.
    #[inline(always)]
    pub(super) fn literals(self) -> ([u8; 2], usize) {
        (((self.0 >> 16) as u16).to_le_bytes(), (self.0 >> 8 & 15) as usize)
    }

    /// The number, given the stream from the code's first bit on.
    #[inline(always)]
    pub(super) fn value(self, window: u64) -> usize {
        let taken = window & !u64::MAX.wrapping_shl(self.0);
        (self.0 >> 16) as usize + (taken >> (self.0 >> 8 & 15)) as usize
    }
}

/// A canonical code, whose table has up to `N` entries.
pub(super) struct Code<const N: usize> {
    pub(super) table: [Entry; N],
    /// In the order of their codes.
    symbols: [Entry; MAX_SYMBOLS],
    /// For each length, the first 15 bits that start with no code that short.
    limits: [u32; MAX_LEN + 1],
    /// For each length, what turns a code into its index in `symbols`.
    bases: [u32; MAX_LEN + 1],
}

impl<const N: usize> Code<N> {
    pub(super) const EMPTY: Self = Self {
        table: [Entry(0); N],
        symbols: [Entry(0); MAX_SYMBOLS],
        limits: [0; MAX_LEN + 1],
        bases: [0; MAX_LEN + 1],
    };

    /// Gives each meaning a code of its length, and fills the table for an index of `index_bits`.
    /// Returns the share of all bit strings that the codes cover, out of [`COMPLETE`].
    #[inline(always)]
    pub(super) fn build(&mut self, lengths: &[u8], meanings: &[Entry], index_bits: usize) -> u32 {
        // Neighbours tend to have one length. Counting two halves apart halves the wait for that.
        let half = lengths.len() / 2;
        let (low, high) = lengths.split_at(half);
        let mut counts = [[0u32; MAX_LEN + 1]; 2];
        for (at, &len) in high.iter().enumerate() {
            if let Some(&len) = low.get(at) {
                counts[0][usize::from(len % 16)] += 1;
            }
            counts[1][usize::from(len % 16)] += 1;
        }

        // The symbols without a code go last.
        let (mut starts, mut next) = ([0; MAX_LEN + 2], [[0; MAX_LEN + 1]; 2]);
        let mut code = 0u32;
        for len in 1..=MAX_LEN {
            let (start, count) = (starts[len] as u32, counts[0][len] + counts[1][len]);
            (next[0][len], next[1][len]) = (start, start + counts[0][len]);
            starts[len + 1] = (start + count) as usize;
            self.bases[len] = start.wrapping_sub(code);
            self.limits[len] = (code + count) << (MAX_LEN - len);
            code = 2 * (code + count);
        }
        let covered = self.limits[MAX_LEN];
        if covered > COMPLETE {
            return covered;
        }
        next[0][0] = starts[MAX_LEN + 1] as u32;
        next[1][0] = next[0][0] + counts[0][0];
        let mut place = |next: &mut [u32; MAX_LEN + 1], len: u8, meaning: Entry| {
            let next = &mut next[usize::from(len % 16)];
            self.symbols[*next as usize] = meaning;
            *next += 1;
        };
        for (at, (&len, &meaning)) in high.iter().zip(&meanings[half..]).enumerate() {
            if let Some(&len) = low.get(at) {
                place(&mut next[0], len, meanings[at]);
            }
            place(&mut next[1], len, meaning);
        }
        self.fill(&starts, index_bits);
        covered
    }

    /// The table for one more bit is two copies of the last, and what needs just that many bits.
    #[inline(always)]
    fn fill(&mut self, starts: &[usize; MAX_LEN + 2], index_bits: usize) {
        let (mut places, mut literal_ends) = ([0u16; MAX_SYMBOLS], [0; MAX_LEN + 1]);
        let mut shortest_literal = MAX_LEN;
        self.table[0] = Entry::LONG;
        for len in 1..=index_bits {
            let copied = 1 << (len - 1);
            self.table.copy_within(..copied, copied);
            let (start, mut end) = (starts[len], starts[len + 1]);
            let codes = (start as u32).wrapping_sub(self.bases[len])..;
            let symbols = self.symbols[start..end].iter().zip(&mut places[start..end]);
            for ((symbol, place), code) in symbols.zip(codes) {
                *place = reversed(code, len) as u16;
                self.table[usize::from(*place) % N] = symbol.with_code(len);
            }
            while end > start && !self.symbols[end - 1].is_literal() {
                end -= 1;
            }
            literal_ends[len] = end;
            if end > start {
                shortest_literal = shortest_literal.min(len);
            }
            for first_len in shortest_literal..(len + 1).saturating_sub(shortest_literal) {
                let literals = |len: usize| {
                    let range = starts[len]..literal_ends[len];
                    self.symbols[range.clone()].iter().zip(&places[range])
                };
                for (first, &low) in literals(first_len) {
                    let first = first.with_code(len);
                    for (&second, &high) in literals(len - first_len) {
                        self.table[usize::from(low | high << first_len) % N] = first.then(second);
                    }
                }
            }
        }
    }

    /// The symbol that `window` starts with, for when the table gave [`Entry::LONG`].
    #[inline(always)]
    pub(super) fn long_entry(&self, window: u64) -> Entry {
        let first = reversed(window as u32, 16) >> 1;
        let len = 1 + self.limits[1..].iter().filter(|&&limit| limit <= first).count();
        let Some(base) = self.bases.get(len) else { return Entry::INVALID };
        self.symbols[base.wrapping_add(first >> (MAX_LEN - len)) as usize].with_code(len)
    }
}

/// What [`Code::build`] returns if every string of bits starts with exactly one code.
pub(super) const COMPLETE: u32 = 1 << MAX_LEN;

/// The lowest `len` bits, up to 16, from the other end. Codes are stored highest bit first.
#[inline(always)]
fn reversed(code: u32, len: usize) -> u32 {
    const BYTES: [u8; 256] = {
        let (mut bytes, mut byte) = ([0; 256], 0);
        while byte < 256 {
            bytes[byte] = (byte as u8).reverse_bits();
            byte += 1;
        }
        bytes
    };
    let byte = |bits: u32| u32::from(BYTES[bits as usize % 256]);
    (byte(code) << 8 | byte(code >> 8)) >> (16 - len)
}
