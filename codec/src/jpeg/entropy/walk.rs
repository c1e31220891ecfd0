//! The first pass over a scan, which checks every symbol and notes where each MCU starts.

use super::huffman::Entry;
use super::seek_points::Point;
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
    tables: &Tables,
    mcu: McuShape,
    points: &mut [Point],
) -> Result<(), Error> {
    for (interval, points) in points.chunks_mut(stream.interval).enumerate() {
        let start = stream.start_of(interval);
        let start = start.ok_or_else(|| damaged("it is truncated or lacks a restart marker"))?;
        let end = stream.start_of(interval + 1).unwrap_or(stream.end());
        let mut at = Point::at(start);
        for point in points {
            *point = at;
            for block in 0..mcu.blocks() {
                let component = mcu.component_of(block);
                match skip_block(stream, tables, component, at.position as usize) {
                    Ok((position, difference)) => {
                        at.position = position as u64;
                        at.dc[component] = at.dc[component].wrapping_add(difference);
                    }
                    Err(position) if position + 16 > end => return Err(truncated()),
                    Err(_) => return Err(damaged("its data holds an unknown Huffman code")),
                }
            }
            if at.position > end as u64 {
                return Err(truncated());
            }
        }
    }
    Ok(())
}

/// The position after a block and its DC difference, or else the position of an unknown code.
#[inline(always)]
fn skip_block(
    stream: &Stream,
    tables: &Tables,
    component: usize,
    mut position: usize,
) -> Result<(usize, i16), usize> {
    let [dc, ac] = tables.assignment()[component];
    let quick = |table: Table, window: u64| &tables.entries()[table.index(window)];
    let window = stream.window(position);
    let mut entry = *quick(dc, window);
    if entry.bits == 0 {
        entry = tables.slow_entry(dc, window).ok_or(position)?;
    }
    let difference = entry.value(window);
    position += usize::from(entry.bits);
    let mut coefficient = 1;
    loop {
        let mut window = stream.window(position);
        for _ in 0..3 {
            let entry = quick(ac, window);
            window <<= entry.bits;
            position += usize::from(entry.bits);
            coefficient += usize::from(entry.run) + 1;
            if coefficient >= 64 {
                break;
            }
        }
        if coefficient > usize::from(Entry::WAIT) + 1 {
            let entry = tables.slow_entry(ac, stream.window(position)).ok_or(position)?;
            position += usize::from(entry.bits);
            coefficient = coefficient - usize::from(Entry::WAIT) + usize::from(entry.run);
        }
        if coefficient >= 64 {
            return Ok((position, difference));
        }
    }
}
