//! Tables that pass over several AC symbols in one look-up, for when their values do not matter.

use super::huffman::Code;

/// How many of the stream's next bits index a table.
const INDEX_BITS: usize = 12;

/// The bits that some symbols take (low 6 bits), and the coefficients that they cover (the rest).
/// Adding two skips joins them.
#[derive(Clone, Copy)]
pub(super) struct Skip(u16);

impl Skip {
    /// What an end of block adds to the coefficients. No symbols in one look-up cover as many.
    pub(super) const END_OF_BLOCK: usize = 256;
    /// The first code is longer than the index.
    const UNKNOWN: Self = Self::new(0, 2 * Self::END_OF_BLOCK);

    const fn new(bits: usize, coefficients: usize) -> Self {
        Self((coefficients << 6 | bits) as u16)
    }

    #[inline(always)]
    pub(super) fn bits(self) -> u32 {
        u32::from(self.0) % 64
    }

    #[inline(always)]
    pub(super) fn coefficients(self) -> usize {
        usize::from(self.0) >> 6
    }
}

/// The table for an index of `n` bits starts at entry `1 << n`. The narrow ones only serve to
/// build the widest.
pub(super) struct Skips([Skip; 2 << INDEX_BITS]);

impl Skips {
    pub(super) const EMPTY: Self = Self([Skip(0); 2 << INDEX_BITS]);

    /// Each entry is a first symbol, joined with a narrower table's entry for the bits after it.
    pub(super) fn fill(&mut self, code: &Code) {
        for width in 1..=INDEX_BITS {
            let (narrower, rest) = self.0.split_at_mut(1 << width);
            let mut unfilled = &mut rest[..1 << width];
            for (len, symbol) in code.symbols().take_while(|&(len, _)| len <= width) {
                let (entries, after) = unfilled.split_at_mut(1 << (width - len));
                unfilled = after;
                let (run, size) = (usize::from(symbol >> 4), usize::from(symbol & 15));
                if size == 0 && run < 15 {
                    entries.fill(Skip::new(len, Skip::END_OF_BLOCK));
                    continue;
                }
                let first = Skip::new(len + size, run + 1);
                let following = 1 << width.saturating_sub(len + size);
                for entries in entries.chunks_exact_mut(following) {
                    for (entry, second) in entries.iter_mut().zip(&narrower[following..]) {
                        *entry = Skip(first.0 + second.0);
                    }
                }
            }
            unfilled.fill(if width == INDEX_BITS { Skip::UNKNOWN } else { Skip(0) });
        }
    }

    /// Every symbol whose code lies within the first bits of `window`, up to an end of block.
    #[inline(always)]
    pub(super) fn get(&self, window: u64) -> Skip {
        self.0[(1 << INDEX_BITS) + (window >> (64 - INDEX_BITS)) as usize]
    }
}
