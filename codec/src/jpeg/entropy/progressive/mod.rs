//! The coefficients of a progressive JPEG, for a window of MCUs.
//!
//! The whole file is at hand, so the scans need not be decoded one after the other. They take turns
//! on one row of MCUs, which is then complete and goes to the sink. No more than that row is held.
//!
//! A first pass decodes every row, and is the only judge of damage. It notes each scan's state at a
//! few columns of each row, and a later pass starts each row of its window from those.

mod blocks;
mod points;
mod row;

use std::ops::Range;

use infeed_tensor::Rect;

use self::blocks::{Lookup, State};
use self::points::{PointReader, PointWriter, Trail};
use self::row::Row;
use super::stream::Stream;
use super::{BlockSink, seek_points};
use crate::Error;
use crate::jpeg::block::BlockPair;
use crate::jpeg::damaged;
use crate::jpeg::grid::Grid;
use crate::jpeg::header::Header;
use crate::jpeg::kernels::Kernels;
use crate::jpeg::markers::truncated;
use crate::jpeg::progression::{Progression, Scan};
use crate::scratch::Scratch;

/// Readable bytes after the last scan, for a load that starts within it.
const PADDING: usize = 64;

/// A scan that is being decoded.
struct Cursor {
    scan: Scan,
    /// For each component, the index of its table.
    tables: [usize; 3],
    /// Its bytes in the unstuffed copy of all scans, and its entries among their restarts.
    bytes: Range<usize>,
    starts: Range<usize>,
    state: State,
    trail: Trail,
}

#[derive(Default)]
pub(super) struct ProgressiveDecoder {
    cursors: Vec<Cursor>,
    tables: Vec<Lookup>,
    bytes: Scratch,
    starts: Scratch,
    pairs: Scratch,
    nonzero: Scratch,
    points: Scratch,
}

impl ProgressiveDecoder {
    pub(super) fn held_bytes(&self) -> usize {
        let buffers = [&self.bytes, &self.starts, &self.pairs, &self.nonzero, &self.points];
        self.cursors.capacity() * size_of::<Cursor>()
            + self.tables.capacity() * size_of::<Lookup>()
            + buffers.map(Scratch::held_bytes).iter().sum::<usize>()
    }

    pub(super) fn memory_needed(header: &Header, totals: Progression, grid: Grid) -> usize {
        totals.scans * size_of::<Cursor>()
            + totals.tables * size_of::<Lookup>()
            + (header.scan.len() + PADDING)
            + totals.intervals * size_of::<usize>()
            + Row::pairs(grid) * (size_of::<BlockPair>() + 2 * size_of::<u64>())
            + seek_points::budget(header.file.len())
    }

    /// As [`EntropyDecoder::decode`](super::EntropyDecoder::decode).
    pub(super) fn decode(
        &mut self,
        kernels: Kernels,
        (header, totals, grid): (&Header, Progression, Grid),
        window: Rect,
        seek_points: Option<&[u8]>,
        sink: &mut impl BlockSink,
    ) -> Result<Option<&[u8]>, Error> {
        let bytes = self.bytes.take(header.scan.len() + PADDING)?;
        let starts = self.starts.take(totals.intervals)?;
        let (cursors, tables) = (&mut self.cursors, &mut self.tables);
        make_room(cursors, totals.scans);
        make_room(tables, totals.tables);
        let (mut len, mut found) = (0, 0);
        Progression::read(header, grid, |scan, data| {
            let mut indices = [0; 3];
            for (index, definition) in indices.iter_mut().zip(data.tables) {
                if let Some(definition) = definition {
                    *index = tables.len();
                    tables.push(Lookup::new(&scan, definition).ok()?);
                }
            }
            let restarts = &mut starts[found..][..scan.intervals()];
            let (written, seen) =
                Stream::unstuff(data.bytes, &mut bytes[len..], restarts, usize::MAX, kernels);
            let (bytes, starts) = (len..len + written, found..found + seen);
            (len, found) = (bytes.end, starts.end);
            let (state, trail) = Default::default();
            cursors.push(Cursor { scan, tables: indices, bytes, starts, state, trail });
            Some(())
        })
        .ok_or_else(|| damaged("a Huffman table is malformed"))?;
        bytes[len..][..PADDING].fill(0);

        let (pairs, nonzero) =
            (self.pairs.take(Row::pairs(grid))?, self.nonzero.take(2 * Row::pairs(grid))?);
        let row = Row::new(grid, window, pairs, nonzero);
        let bytes = &bytes[..len + PADDING];
        let mut pass = Pass { kernels, grid, window, cursors, tables, bytes, starts, row };
        let file_len = header.file.len();
        if let Some(points) = seek_points.and_then(|bytes| PointReader::new(bytes, file_len, grid))
            && pass.later(points, sink).is_some()
        {
            return Ok(None);
        }
        pass.first(self.points.take(seek_points::budget(file_len))?, file_len, sink)
    }
}

/// Empties a list and gives it room for exactly `len`, unless it has more.
fn make_room<T>(list: &mut Vec<T>, len: usize) {
    list.clear();
    if list.capacity() < len {
        *list = Vec::new();
        list.reserve_exact(len);
    }
}

struct Pass<'a> {
    kernels: Kernels,
    grid: Grid,
    window: Rect,
    cursors: &'a mut [Cursor],
    tables: &'a [Lookup],
    bytes: &'a [u8],
    starts: &'a [usize],
    row: Row<'a>,
}

impl Pass<'_> {
    fn first<'p>(
        &mut self,
        points: &'p mut [u8],
        file_len: usize,
        sink: &mut impl BlockSink,
    ) -> Result<Option<&'p [u8]>, Error> {
        let scans = self.cursors.iter().map(|cursor| (&cursor.scan, cursor.bytes.len()));
        let mut points = PointWriter::new(points, file_len, self.grid, scans);
        self.rewind(points.stripes());
        for row in 0..self.grid.mcus.height {
            self.row.begin(row);
            for index in 0..self.cursors.len() {
                for line in 0..self.cursors[index].scan.sampling.height {
                    for columns in points.stripes().iter() {
                        let Cursor { scan, state, trail, .. } = &mut self.cursors[index];
                        points.write(scan, trail, *state, columns.len());
                        self.decode_line(index, row, line, columns)?;
                    }
                }
            }
            points.end_row();
            self.row.finish(sink);
        }
        Ok(points.finish())
    }

    /// `None` if the points turn out to be wrong.
    fn later(&mut self, mut points: PointReader, sink: &mut impl BlockSink) -> Option<()> {
        let (window, stripes) = (self.window, points.stripes());
        self.rewind(stripes);
        for row in 0..window.bottom() {
            // Rows that have no points go on from the whole row before them.
            let is_whole = row + 1 >= points.rows() && window.bottom() > points.rows();
            let (start, end) = match is_whole {
                true => (0, self.grid.mcus.width),
                false => (stripes.start_at_or_before(window.left), window.right()),
            };
            let is_decoded = is_whole || row >= window.top;
            if is_decoded {
                self.row.begin(row);
            }
            for index in 0..self.cursors.len() {
                for line in 0..self.cursors[index].scan.sampling.height {
                    let Cursor { scan, state, trail, .. } = &mut self.cursors[index];
                    if row < points.rows() {
                        *state = points.read_line(scan, trail, start)?;
                    }
                    if is_decoded {
                        self.decode_line(index, row, line, start..end).ok()?;
                    }
                }
            }
            if is_decoded {
                self.row.finish(sink);
            }
        }
        Some(())
    }

    fn rewind(&mut self, stripes: points::Stripes) {
        for Cursor { scan, bytes, state, trail, .. } in &mut *self.cursors {
            (*state, *trail) = (State::default(), Trail::new(scan, bytes.len(), stripes));
        }
    }

    /// Decodes what one of a scan's rows has of some of the frame's MCUs.
    fn decode_line(
        &mut self,
        index: usize,
        row: usize,
        line: usize,
        columns: Range<usize>,
    ) -> Result<(), Error> {
        let Cursor { scan, tables, bytes, starts, state, .. } = &mut self.cursors[index];
        let (stream, starts) = (&self.bytes[bytes.start..], &self.starts[starts.clone()]);
        let (row, wide) = (row * scan.sampling.height + line, scan.sampling.width);
        let (mut column, end) = (columns.start * wide, scan.mcus.width.min(columns.end * wide));
        while column < end && row < scan.mcus.height {
            let mcu = row * scan.mcus.width + column;
            let (interval, within) = (mcu / scan.interval, mcu % scan.interval);
            let start = starts.get(interval);
            let start =
                start.ok_or_else(|| damaged("it is truncated or lacks a restart marker"))?;
            let limit = 8 * starts.get(interval + 1).copied().unwrap_or(bytes.len());
            if within == 0 {
                *state = State { position: 8 * start, ..State::default() };
            }
            let columns = column..end.min(column + scan.interval - within);
            column = columns.end;
            let (tables, isa) = (tables.map(|index| &self.tables[index]), self.kernels.0);
            let outcome =
                blocks::decode(isa, scan, tables, stream, state, &mut self.row, (line, columns));
            match outcome {
                Some(()) if state.position <= limit => {}
                None if state.position + 16 <= limit => {
                    return Err(damaged("its data holds an unknown or misplaced Huffman code"));
                }
                _ => return Err(truncated()),
            }
        }
        Ok(())
    }
}
