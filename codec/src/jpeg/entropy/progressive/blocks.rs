//! The four kinds of scan: the first bits and a further bit, of DC and of AC coefficients.

use std::ops::Range;

use infeed_simd::Isa;
use infeed_tensor::Size;

use super::row::{Block, Line, Row};
use crate::Error;
use crate::bits::Reader;
use crate::jpeg::entropy::huffman::{Class, Code, Entry};
use crate::jpeg::progression::Scan;

/// Every scan has its own table, and they share the cache.
const INDEX_BITS: u32 = 9;
/// The correction bits that fit one refill beside their symbol and the next look-up.
const QUICK_CORRECTIONS: u32 = 56 - 17 - INDEX_BITS;

/// All that is needed to go on decoding a scan.
#[derive(Clone, Copy, Default)]
pub(super) struct State {
    /// In bits of the unstuffed scan.
    pub(super) position: usize,
    /// The blocks still to come that have no new coefficient.
    pub(super) run: u16,
    /// Each component's last DC value.
    pub(super) dc: [i16; 3],
}

pub(super) struct Lookup {
    entries: [Entry; 1 << INDEX_BITS],
    code: Code,
}

impl Lookup {
    pub(super) fn new(scan: &Scan, definition: &[u8]) -> Result<Self, Error> {
        let class = match (scan.is_dc(), scan.refines) {
            (true, _) => Class::Dc,
            (false, false) => Class::Band,
            (false, true) => Class::Refinement,
        };
        let (code, mut entries) = (Code::new(class, definition)?, [Entry::SLOW; 1 << INDEX_BITS]);
        code.fill(&mut entries);
        Ok(Self { entries, code })
    }

    /// Takes one symbol and gives its run and value, or `None` for an unknown code.
    #[inline(always)]
    fn symbol(&self, reader: &mut Reader) -> Option<(u8, i16)> {
        let mut entry = &self.entries[(reader.window >> (64 - INDEX_BITS)) as usize];
        reader.refill();
        let slow;
        if entry.run == Entry::WAIT {
            slow = self.slow_entry(reader.window)?;
            entry = &slow;
        }
        let value = entry.value(reader.window);
        reader.consume(entry.bits.into());
        Some((entry.run, value))
    }

    #[cold]
    #[inline(never)]
    fn slow_entry(&self, window: u64) -> Option<Entry> {
        self.code.entry(window)
    }
}

/// Decodes some columns of a line of a scan's MCUs, within one restart interval. `None` at a code
/// that is unknown or leads out of the band.
pub(super) fn decode(
    isa: Isa,
    scan: &Scan,
    tables: [&Lookup; 3],
    stream: &[u8],
    state: &mut State,
    row: &mut Row,
    (line, columns): (usize, Range<usize>),
) -> Option<()> {
    // Each loop is a function of its own, so that it has all the registers.
    macro_rules! reading {
        (|$reader:ident, $state:ident| $body:expr) => {
            isa.vectorize(
                #[inline(always)]
                || {
                    let (mut reader, mut copy) = (Reader::new(stream, state.position), *state);
                    let ($reader, $state) = (&mut reader, &mut copy);
                    let outcome = $body;
                    *state = State { position: reader.position(), ..copy };
                    outcome
                },
            )
        };
    }
    if scan.is_dc() {
        return reading!(|reader, state| dc(
            scan,
            tables,
            reader,
            &mut state.dc,
            row,
            line,
            columns
        ));
    }
    let component = scan.components.iter().position(|&has| has)?;
    let (table, line) = (tables[component], row.line(component, line));
    match scan.refines {
        false => {
            reading!(|reader, state| begin_ac(scan, table, reader, &mut state.run, line, columns))
        }
        true => {
            reading!(|reader, state| refine_ac(scan, table, reader, &mut state.run, line, columns))
        }
    }
}

#[inline(always)]
fn dc(
    scan: &Scan,
    tables: [&Lookup; 3],
    reader: &mut Reader,
    last: &mut [i16; 3],
    row: &mut Row,
    line: usize,
    columns: Range<usize>,
) -> Option<()> {
    // The component of each block of an MCU, where it is in the first MCU, and the step to the next.
    let (mut blocks, mut count) = ([(0, 0, 0); 6], 0);
    let is_alone = scan.components.iter().filter(|&&has| has).count() == 1;
    for component in (0..3).filter(|&component| scan.components[component]) {
        let sampling = if is_alone { Size::new(1, 1) } else { row.grid.mcu.sampling(component) };
        for y in 0..sampling.height {
            for x in 0..sampling.width {
                blocks[count] = (component, row.index(component, line + y) + x, sampling.width);
                count += 1;
            }
        }
    }
    for column in columns {
        for &(component, first, step) in &blocks[..count] {
            let value = row.dc(first + column * step);
            if scan.refines {
                reader.refill();
                *value |= (reader.take(1) as i16) << scan.shift;
            } else {
                last[component] = last[component].wrapping_add(tables[component].symbol(reader)?.1);
                *value = last[component] << scan.shift;
            }
        }
    }
    Some(())
}

#[inline(always)]
fn begin_ac(
    scan: &Scan,
    table: &Lookup,
    reader: &mut Reader,
    run: &mut u16,
    mut line: Line,
    Range { start: mut column, end }: Range<usize>,
) -> Option<()> {
    let ([first, last], unit) = (scan.band.map(usize::from), 1 << scan.shift);
    column += usize::from(*run);
    while column < end {
        let (mut block, mut position, mut nonzero) = (line.block(column), first, 0);
        let blocks = loop {
            let (zeros, value) = table.symbol(reader)?;
            position += usize::from(zeros);
            if position > last {
                match zeros {
                    Entry::END_OF_BLOCK => break value as usize,
                    _ if value == 0 => break 1,
                    _ => return None,
                }
            }
            *block.at(position) = value.wrapping_mul(unit);
            nonzero |= u64::from(value != 0) << position;
            if position == last {
                break 1;
            }
            position += 1;
        };
        line.nonzero[column] |= nonzero;
        column += blocks;
    }
    *run = (column - end) as u16;
    Some(())
}

/// A symbol's run counts only coefficients that are still zero. It is followed by a correction bit
/// for each other coefficient that it passes. Those bits are gathered, and applied after the block.
#[inline(always)]
fn refine_ac(
    scan: &Scan,
    table: &Lookup,
    reader: &mut Reader,
    run: &mut u16,
    mut line: Line,
    columns: Range<usize>,
) -> Option<()> {
    let ([first, last], unit) = (scan.band.map(usize::from), 1 << scan.shift);
    let (band, mut places) = (scan.band_bits(), [0; 128]);
    for column in columns {
        let (old, mut new) = (line.nonzero[column] & band, 0);
        let is_wanted = line.wanted.contains(&column);
        let (mut block, mut corrections, mut passed) = (line.block(column), 0, 0);
        if *run == 0 {
            let count = list_bits(!old & band, &mut places);
            let mut index = 0;
            *run = loop {
                let (zeros, value) = table.symbol(reader)?;
                index += usize::from(zeros);
                if index >= count {
                    match zeros {
                        Entry::END_OF_BLOCK => break value as u16,
                        _ if value == 0 => break 1,
                        _ => return None,
                    }
                }
                let position = usize::from(places[index % 64]);
                let before = (position - (first + index)) as u32;
                gather(reader, before - passed, &mut corrections);
                passed = before;
                *block.at(position) = value.wrapping_mul(unit);
                new |= (value as u64 & 1) << position;
                if position == last {
                    break 1;
                }
                index += 1;
            };
        }
        *run -= 1;
        reader.refill();
        gather(reader, old.count_ones() - passed, &mut corrections);
        if is_wanted {
            correct(&mut block, old, corrections, unit);
        }
        line.nonzero[column] |= new;
    }
    Some(())
}

/// Appends up to 63 bits of the stream to a number.
#[inline(always)]
fn gather(reader: &mut Reader, mut count: u32, bits: &mut u64) {
    while count > QUICK_CORRECTIONS {
        *bits = *bits << QUICK_CORRECTIONS | reader.take(QUICK_CORRECTIONS);
        count -= QUICK_CORRECTIONS;
        reader.refill();
    }
    *bits = *bits << count | reader.take(count);
}

/// Moves the coefficients in `places` a unit away from zero where their bit is set. The last one
/// has the lowest bit.
#[inline(always)]
fn correct(block: &mut Block, mut places: u64, mut bits: u64, unit: i16) {
    while bits != 0 {
        let position = 63 - places.leading_zeros() as usize % 64;
        let value = block.at(position);
        *value = value.wrapping_add((*value >> 15 | 1) * unit * (bits & 1) as i16);
        (places, bits) = (places ^ 1 << position, bits >> 1);
    }
}

/// Writes the places of the set bits in order, and counts them. `pdep` could find each one
/// directly, but takes hundreds of cycles on CPUs before Zen 3.
#[inline(always)]
fn list_bits(bits: u64, places: &mut [u8; 128]) -> usize {
    const IN_BYTE: [u64; 256] = {
        let (mut lists, mut byte) = ([0; 256], 1);
        while byte < 256 {
            lists[byte] = lists[byte & (byte - 1)] << 8 | byte.trailing_zeros() as u64;
            byte += 1;
        }
        lists
    };
    let mut count = 0;
    for (index, byte) in (0..).zip(bits.to_le_bytes()) {
        let list = IN_BYTE[usize::from(byte)] + index * 0x0808_0808_0808_0808;
        places[count..count + 8].copy_from_slice(&list.to_le_bytes());
        count += byte.count_ones() as usize;
    }
    count
}
