//! The first pass over a scan, which checks every symbol and notes where each MCU starts.
//!
//! One plain walk is the judge of all damage. It jumps over the stretches that [`shortcuts`] has
//! walked for it in lockstep, which are usually nearly all of the scan.

mod lockstep;
mod shortcuts;
mod skips;

use std::array::from_fn;

use infeed_simd::Isa;

pub(super) use self::lockstep::Lockstep;
use self::shortcuts::Shortcuts;
pub(super) use self::shortcuts::{MIN_STRETCH, Note};
pub(super) use self::skips::Skips;
use self::skips::{Several, Skip};
use super::huffman::Entry;
use super::seek_points::{Point, Predictors};
use super::stream::Stream;
use super::tables::{Table, Tables};
use crate::Error;
use crate::bits::Reader;
use crate::jpeg::damaged;
use crate::jpeg::grid::McuShape;
use crate::jpeg::markers::truncated;

/// Fills in one point for each MCU.
pub(super) fn walk(
    isa: Isa,
    (stream, tables): (&Stream, &mut Tables),
    mcu: McuShape,
    (lockstep, notes): (&mut Lockstep, &mut [Note]),
    points: &mut [Point],
) -> Result<(), Error> {
    isa.vectorize(
        #[inline(always)]
        || tables.prepare_skips(mcu.components, &mut lockstep.skips),
    );
    let shortcuts = Shortcuts::new(isa, (stream, tables), mcu, lockstep, notes);
    isa.vectorize(
        #[inline(always)]
        || walk_plainly(stream, tables, &lockstep.skips, mcu, shortcuts, points),
    )
}

#[inline(always)]
fn walk_plainly(
    stream: &Stream,
    tables: &Tables,
    skips: &Skips,
    mcu: McuShape,
    mut shortcuts: Shortcuts,
    points: &mut [Point],
) -> Result<(), Error> {
    let mut blocks = [(0, Table::WAITING, Table::WAITING, skips.several(0)); 6];
    for (block, plan) in blocks.iter_mut().enumerate().take(mcu.blocks()) {
        let component = mcu.component_of(block);
        let [dc, ac] = tables.assignment()[component];
        *plan = (component, dc, ac, skips.several(ac.code()));
    }
    for (interval, points) in points.chunks_mut(stream.interval).enumerate() {
        let start = stream.start_of(interval);
        let start = start.ok_or_else(|| damaged("it is truncated or lacks a restart marker"))?;
        let end = stream.start_of(interval + 1).unwrap_or(stream.end());
        let (mut reader, mut predictors) =
            (Reader::new(stream.padded(), start), Predictors::default());
        let mut points = points.iter_mut();
        while let Some(mut point) = points.next() {
            *point = Point { position: reader.position() as u64, dc: predictors.get() };
            if let Some(mut note) = shortcuts.at(reader.position()) {
                let base: [i16; 4] = from_fn(|at| point.dc[at].wrapping_sub(note.dc[at]));
                while let Some(next) = shortcuts.after(note) {
                    let Some(next_point) = points.next() else { return Ok(()) };
                    (note, point) = (next, next_point);
                    let dc = from_fn(|at| base[at].wrapping_add(note.dc[at]));
                    *point = Point { position: note.position.into(), dc };
                }
                reader = Reader::new(stream.padded(), note.position as usize);
                predictors = Predictors::at(point);
            }
            for &(component, dc, ac, skips) in &blocks[..mcu.blocks()] {
                match reader.skip_block(tables, [dc, ac], skips) {
                    Some(difference) => _ = predictors.add(component, difference),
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

impl Reader<'_> {
    /// One symbol's run and value, or `None` for an unknown code.
    #[inline(always)]
    fn symbol(&mut self, tables: &Tables, table: Table) -> Option<(u8, i16)> {
        let mut entry = &tables.entries()[table.index(self.window)];
        self.refill();
        let slow;
        if entry.run >= Entry::WAIT {
            slow = tables.slow_entry(table, self.window)?;
            entry = &slow;
        }
        let value = entry.value(self.window);
        self.consume(entry.bits.into());
        Some((entry.run, value))
    }

    /// Passes over a block and returns its DC difference, or `None` at an unknown code.
    #[inline(always)]
    fn skip_block(&mut self, tables: &Tables, [dc, ac]: [Table; 2], skips: Several) -> Option<i16> {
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
