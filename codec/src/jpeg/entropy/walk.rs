//! The first pass over a scan, which checks every symbol and notes where each MCU starts.

use super::huffman::Entry;
use super::seek_points::Point;
use super::skips::{Skip, Skips};
use super::stream::Stream;
use super::tables::{Table, Tables};
use crate::Error;
use crate::jpeg::damaged;
use crate::jpeg::grid::McuShape;
use crate::jpeg::markers::truncated;

/// Fills in one point for each MCU.
#[inline(always)]
pub(super) fn walk(
    stream: &Stream,
    tables: &mut Tables,
    mcu: McuShape,
    points: &mut [Point],
) -> Result<(), Error> {
    tables.prepare_skips(mcu.components);
    let tables = &*tables;
    let mut blocks = [(0, Table::WAITING, Table::WAITING, tables.skips(0)); 6];
    for (block, plan) in blocks.iter_mut().enumerate().take(mcu.blocks()) {
        let component = mcu.component_of(block);
        let [dc, ac] = tables.assignment()[component];
        *plan = (component, dc, ac, tables.skips(component));
    }
    for (interval, points) in points.chunks_mut(stream.interval).enumerate() {
        let start = stream.start_of(interval);
        let start = start.ok_or_else(|| damaged("it is truncated or lacks a restart marker"))?;
        let end = stream.start_of(interval + 1).unwrap_or(stream.end());
        let (mut reader, mut predictors) = (Reader::new(stream.padded(), start / 8), [0; 4]);
        for point in points {
            *point = Point { position: reader.position() as u64, dc: predictors };
            for &(component, dc, ac, skips) in &blocks[..mcu.blocks()] {
                match reader.skip_block(tables, [dc, ac], skips) {
                    Some(difference) => {
                        predictors[component % 4] =
                            predictors[component % 4].wrapping_add(difference);
                    }
                    None if reader.position() + 16 > end => return Err(truncated()),
                    None => return Err(damaged("its data holds an unknown Huffman code")),
                }
            }
            if reader.position() > end {
                return Err(truncated());
            }
        }
    }
    Ok(())
}

/// Reads one stream, with as little as possible between one look-up and the next.
struct Reader<'a> {
    stream: &'a [u8],
    /// The first byte that is not yet counted as loaded.
    byte: usize,
    /// The next bits, highest first. At least 25 are loaded, which is enough for a look-up, so a
    /// refill can run while that look-up does.
    window: u64,
    loaded: u32,
}

impl<'a> Reader<'a> {
    #[inline(always)]
    fn new(stream: &'a [u8], byte: usize) -> Self {
        let mut reader = Self { stream, byte, window: 0, loaded: 0 };
        reader.refill();
        reader
    }

    #[inline(always)]
    fn position(&self) -> usize {
        self.byte * 8 - self.loaded as usize
    }

    /// Brings the loaded bits to at least 56.
    #[inline(always)]
    fn refill(&mut self) {
        let bytes = self.stream[self.byte..self.byte + 8].try_into().unwrap_or_default();
        self.window |= u64::from_be_bytes(bytes).wrapping_shr(self.loaded);
        self.byte += (63 - self.loaded as usize) / 8;
        self.loaded |= 56;
    }

    #[inline(always)]
    fn consume(&mut self, bits: u32) {
        (self.window, self.loaded) = (self.window.wrapping_shl(bits), self.loaded - bits);
    }

    /// One symbol's run and value, or `None` for an unknown code.
    #[inline(always)]
    fn symbol(&mut self, tables: &Tables, table: Table) -> Option<(u8, i16)> {
        let mut entry = &tables.entries()[table.index(self.window)];
        self.refill();
        let slow;
        if entry.run == Entry::WAIT {
            slow = tables.slow_entry(table, self.window)?;
            entry = &slow;
        }
        let value = entry.value(self.window);
        self.consume(entry.bits.into());
        Some((entry.run, value))
    }

    /// Passes over a block and returns its DC difference, or `None` at an unknown code.
    #[inline(always)]
    fn skip_block(&mut self, tables: &Tables, [dc, ac]: [Table; 2], skips: &Skips) -> Option<i16> {
        let (_, difference) = self.symbol(tables, dc)?;
        let mut covered = 1;
        loop {
            let skip = skips.get(self.window);
            self.refill();
            let after = covered + skip.coefficients();
            if after < 64 {
                self.consume(skip.bits());
                covered = after;
            } else if after.wrapping_sub(Skip::END_OF_BLOCK) < 64 || after == 64 {
                self.consume(skip.bits());
                return Some(difference);
            } else {
                // The code is long, or the skip would run on into the next block.
                covered += usize::from(self.symbol(tables, ac)?.0) + 1;
                if covered >= 64 {
                    return Some(difference);
                }
            }
        }
    }
}
