//! Inflates a zlib stream (RFC 1950 and 1951) as far as it is needed.
//!
//! A library's streaming decoder spends as long on setting up as on a small image's data. This one
//! has all of its input and output at hand, both padded, and keeps its tables' memory. Like the
//! library that reads other PNGs, it leaves the Adler-32 sum alone, since chunks have CRCs.

use infeed_simd::Isa;

use super::code::{COMPLETE, Code, Entry};
use super::{damaged, truncated};
use crate::Error;

/// Zeros after the stream, so that its last bits load like any others.
pub(super) const INPUT_PADDING: usize = 32;
/// Room after the bytes wanted, for a round of literals and the longest match, copied in steps.
pub(super) const OUTPUT_PADDING: usize = 6 + 258 + COPY_STEP;

const COPY_STEP: usize = 16;
const SYMBOL_INDEX_BITS: usize = 12;
const DISTANCE_INDEX_BITS: usize = 9;
const LENGTH_INDEX_BITS: usize = 7;

pub(super) struct Tables {
    /// Literals, lengths of matches, and the end of a block.
    symbols: Code<{ 1 << SYMBOL_INDEX_BITS }>,
    distances: Code<{ 1 << DISTANCE_INDEX_BITS }>,
    /// The code in which the other two codes' lengths are written.
    lengths: Code<{ 1 << LENGTH_INDEX_BITS }>,
    /// Whether the first two are the standard's fixed codes, at this width of the index.
    fixed: Option<usize>,
}

impl Tables {
    pub(super) const EMPTY: Self =
        Self { symbols: Code::EMPTY, distances: Code::EMPTY, lengths: Code::EMPTY, fixed: None };
}

/// Fills at least the first `wanted` bytes of `out`. What follows them in the stream is not read.
pub(super) fn inflate(
    isa: Isa,
    padded: &[u8],
    tables: &mut Tables,
    out: &mut [u8],
    wanted: usize,
) -> Result<(), Error> {
    // A short stream would not repay the widest table.
    let index_bits = (padded.len().ilog2() as usize).clamp(9, SYMBOL_INDEX_BITS);
    let reader = Reader { padded, byte: 2, window: 0, loaded: 0 };
    let out = &mut out[..wanted + OUTPUT_PADDING];
    let mut inflater = Inflater { reader, tables, index_bits, out, len: 0, isa };
    let outcome = inflater.run();
    if inflater.reader.position() > (padded.len() - INPUT_PADDING) * 8 {
        return Err(truncated());
    }
    match outcome {
        _ if inflater.len >= wanted => Ok(()),
        Some(()) => Err(damaged("its data ends before its last row")),
        None => Err(damaged("its compressed data is corrupt")),
    }
}

#[derive(Clone, Copy)]
struct Reader<'a> {
    padded: &'a [u8],
    /// The first byte that is not yet counted as loaded.
    byte: usize,
    /// The next bits, lowest first.
    window: u64,
    /// How many of them are loaded, in the lowest six bits.
    loaded: u32,
}

impl Reader<'_> {
    fn position(&self) -> usize {
        self.byte * 8 - self.loaded as usize % 64
    }

    /// Brings the loaded bits to at least 56. `None` well past the stream's end.
    #[inline(always)]
    fn refill(&mut self) -> Option<()> {
        let bytes = self.padded.get(self.byte..self.byte.wrapping_add(8))?.try_into().ok()?;
        self.window |= u64::from_le_bytes(bytes).wrapping_shl(self.loaded);
        self.byte += (!self.loaded as usize % 64) / 8;
        self.loaded |= 56;
        Some(())
    }

    #[inline(always)]
    fn consume(&mut self, bits: u32) {
        self.window = self.window.wrapping_shr(bits);
        self.loaded = self.loaded.wrapping_sub(bits);
    }

    #[inline(always)]
    fn number(&mut self, entry: Entry) -> usize {
        let value = entry.value(self.window);
        self.consume(entry.bits());
        value
    }

    #[inline(always)]
    fn take(&mut self, bits: usize) -> usize {
        self.number(Entry::number(0, bits))
    }
}

/// Its methods give `None` for a corrupt stream.
struct Inflater<'a> {
    reader: Reader<'a>,
    tables: &'a mut Tables,
    index_bits: usize,
    out: &'a mut [u8],
    len: usize,
    isa: Isa,
}

impl Inflater<'_> {
    fn run(&mut self) -> Option<()> {
        let header = u16::from_be_bytes(*self.reader.padded.first_chunk()?);
        // Deflate with a window of at most 32 KiB and no dictionary.
        (header & 0x8F20 == 0x0800 && header.is_multiple_of(31)).then_some(())?;
        let mut is_last = false;
        while !is_last && self.len + OUTPUT_PADDING < self.out.len() {
            self.reader.refill()?;
            is_last = self.reader.take(1) == 1;
            match self.reader.take(2) {
                0 => {
                    self.copy_stored()?;
                    continue;
                }
                1 => self.use_fixed_codes()?,
                2 => self.isa.vectorize(
                    #[inline(always)]
                    || self.read_codes(),
                )?,
                _ => return None,
            }
            self.isa.vectorize(
                #[inline(always)]
                || {
                    // Copies, which can stay in registers.
                    let (mut reader, mut len) = (self.reader, self.len);
                    let outcome =
                        decode_block(&mut reader, self.tables, self.index_bits, self.out, &mut len);
                    (self.reader, self.len) = (reader, len);
                    outcome
                },
            )?;
        }
        Some(())
    }

    fn copy_stored(&mut self) -> Option<()> {
        let (padded, start) = (self.reader.padded, self.reader.position().div_ceil(8) + 4);
        let &[low, high, not_low, not_high] = padded.get(start - 4..)?.first_chunk()?;
        let len = usize::from(u16::from_le_bytes([low, high]));
        let len = len.min(self.out.len() - OUTPUT_PADDING - self.len);
        self.reader = Reader { padded, byte: start + len, window: 0, loaded: 0 };
        ([low, high] == [!not_low, !not_high]).then_some(())?;
        self.out[self.len..][..len].copy_from_slice(padded.get(start..start + len)?);
        self.len += len;
        Some(())
    }

    fn use_fixed_codes(&mut self) -> Option<()> {
        if self.tables.fixed != Some(self.index_bits) {
            let mut lengths = [8; 288];
            lengths[144..256].fill(9);
            lengths[256..280].fill(7);
            self.isa.vectorize(
                #[inline(always)]
                || self.build_codes(&lengths, &[5; 32]),
            )?;
            self.tables.fixed = Some(self.index_bits);
        }
        Some(())
    }

    #[inline(always)]
    fn read_codes(&mut self) -> Option<()> {
        const ORDER: [usize; 19] =
            [16, 17, 18, 0, 8, 7, 9, 6, 10, 5, 11, 4, 12, 3, 13, 2, 14, 1, 15];
        let (symbols, distances) = (257 + self.reader.take(5), 1 + self.reader.take(5));
        let mut lengths = [0; 19];
        for &symbol in &ORDER[..4 + self.reader.take(4)] {
            self.reader.refill()?;
            lengths[symbol] = self.reader.take(3) as u8;
        }
        let code = &mut self.tables.lengths;
        let covered = code.build(&lengths, &LENGTHS, LENGTH_INDEX_BITS);
        (covered == COMPLETE && symbols <= 286 && distances <= 30).then_some(())?;

        let (mut lengths, mut len) = ([0; 286 + 30 + 138], 0);
        while len < symbols + distances {
            self.reader.refill()?;
            let entry = code.table[self.reader.window as usize % code.table.len()];
            match self.reader.number(entry) {
                length @ ..REPEAT => (lengths[len], len) = (length as u8, len + 1),
                repeat @ ..ZEROS => {
                    let last = lengths[len.checked_sub(1)?];
                    lengths[len..][..6].fill(last);
                    len += repeat - REPEAT;
                    lengths[len..][..6].fill(0);
                }
                zeros => len += zeros - ZEROS,
            }
        }
        (len == symbols + distances && lengths[256] > 0).then_some(())?;
        self.build_codes(&lengths[..symbols], &lengths[symbols..len])
    }

    #[inline(always)]
    fn build_codes(&mut self, symbols: &[u8], distances: &[u8]) -> Option<()> {
        self.tables.fixed = None;
        (self.tables.symbols.build(symbols, &SYMBOLS, self.index_bits) == COMPLETE).then_some(())?;
        let covered = self.tables.distances.build(distances, &DISTANCES, DISTANCE_INDEX_BITS);
        // A block may have no distance, or a single one with a code of one bit.
        (covered == COMPLETE || covered < COMPLETE && distances.iter().all(|&len| len <= 1))
            .then_some(())
    }
}

/// Decodes up to the block's end, or into the padding of `out`.
#[inline(always)]
fn decode_block(
    reader: &mut Reader,
    Tables { symbols, distances, .. }: &Tables,
    index_bits: usize,
    out: &mut [u8],
    len: &mut usize,
) -> Option<()> {
    let mask = ((1 << index_bits) - 1) % symbols.table.len();
    let look_up = |reader: &Reader| symbols.table[reader.window as usize & mask];
    reader.refill()?;
    let mut entry = look_up(reader);
    // Each round starts with its first entry at hand, so the refill does not hold that up.
    'rounds: while *len + OUTPUT_PADDING < out.len() {
        reader.refill()?;
        if entry.is_literal() {
            let (start, room) = (*len, out.get_mut(*len..)?.first_chunk_mut::<64>()?);
            let mut written = 0;
            // Three entries and the look-up after them fit the loaded bits.
            for round in 1..=3 {
                let (bytes, count) = entry.literals();
                room[written..written + 2].copy_from_slice(&bytes);
                written += count;
                *len = start + written;
                reader.consume(entry.bits());
                entry = look_up(reader);
                if round == 3 {
                    continue 'rounds;
                }
                if !entry.is_literal() {
                    break;
                }
            }
            reader.refill()?;
        }
        if entry.is_special() {
            if entry == Entry::LONG {
                entry = symbols.long_entry(reader.window);
                continue;
            }
            reader.consume(entry.bits());
            return entry.ends_block().then_some(());
        }
        let length = reader.number(entry);
        entry = distances.table[reader.window as usize % distances.table.len()];
        if entry.is_special() {
            entry = Some(distances.long_entry(reader.window)).filter(|long| !long.is_special())?;
        }
        let distance = reader.number(entry);
        // A refill leaves all 64 bits of the window right, and a match takes at most 48.
        entry = look_up(reader);
        copy_match(out, *len, distance, length)?;
        *len += length;
    }
    Some(())
}

#[inline(always)]
fn copy_match(out: &mut [u8], to: usize, distance: usize, length: usize) -> Option<()> {
    let from = to.checked_sub(distance)?;
    let mut copy = |from: usize, to: usize| {
        let bytes: [u8; COPY_STEP] = out.get(from..from + COPY_STEP)?.try_into().ok()?;
        out.get_mut(to..to + COPY_STEP)?.copy_from_slice(&bytes);
        Some(())
    };
    copy(from, to)?;
    // Each copy is right as far as it does not overlap itself. The pattern doubles until then.
    let (mut done, mut period) = (distance.min(COPY_STEP), distance);
    while done < length {
        period *= if period < COPY_STEP { 2 } else { 1 };
        copy(to + done - period, to + done)?;
        done += period.min(COPY_STEP);
    }
    Some(())
}

/// In [`LENGTHS`], what is added to a count of repetitions of the last length, and of zeros.
const REPEAT: usize = 16;
const ZEROS: usize = 32;

const LENGTHS: [Entry; 19] = {
    let (mut meanings, mut symbol) = ([Entry::INVALID; 19], 0);
    while symbol < 16 {
        meanings[symbol] = Entry::number(symbol, 0);
        symbol += 1;
    }
    meanings[16] = Entry::number(REPEAT + 3, 2);
    meanings[17] = Entry::number(ZEROS + 3, 3);
    meanings[18] = Entry::number(ZEROS + 11, 7);
    meanings
};

const SYMBOLS: [Entry; 288] = {
    let (mut meanings, mut symbol, mut length) = ([Entry::INVALID; 288], 0, 3);
    while symbol < 256 {
        meanings[symbol] = Entry::literal(symbol);
        symbol += 1;
    }
    meanings[256] = Entry::END_OF_BLOCK;
    while symbol < 284 {
        let extra_bits = ((symbol - 256) / 4).saturating_sub(1);
        symbol += 1;
        meanings[symbol] = Entry::number(length, extra_bits);
        length += 1 << extra_bits;
    }
    meanings[285] = Entry::number(258, 0);
    meanings
};

const DISTANCES: [Entry; 32] = {
    let (mut meanings, mut symbol, mut distance) = ([Entry::INVALID; 32], 0usize, 1);
    while symbol < 30 {
        let extra_bits = (symbol / 2).saturating_sub(1);
        meanings[symbol] = Entry::number(distance, extra_bits);
        (symbol, distance) = (symbol + 1, distance + (1 << extra_bits));
    }
    meanings
};
