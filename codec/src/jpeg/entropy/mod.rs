//! Coded bits to quantised coefficients, for a window of MCUs.
//!
//! A window is decoded through seek points. Without them, a [`walk`] over the whole scan makes them
//! first, unless the window is so large that it pays to decode the scan [`outright`]. The walk is
//! the only place where a scan can turn out to be damaged, so the window and the cache have no say in
//! whether an image is an error. A [`progressive`] file has a decoder of its own, under the same rule.

mod huffman;
mod lanes;
mod lockstep;
mod outright;
mod progressive;
mod schedule;
mod seek_points;
mod stream;
mod tables;
mod walk;

use infeed_tensor::Rect;
use lanes::Lanes;
use lockstep::Workspace;
use outright::Outright;
use progressive::ProgressiveDecoder;
use seek_points::{Point, SeekPoints};
use stream::StreamScratch;
use walk::Note;

use super::block::BlockPair;
use super::grid::Grid;
use super::header::Header;
use super::kernels::Kernels;
use super::markers::truncated;
use crate::Error;
use crate::scratch::Scratch;

/// Neighbouring blocks of one component.
#[derive(Clone, Copy)]
pub(super) struct BlockRow<'a> {
    pub(super) component: usize,
    /// In blocks from the window's top.
    pub(super) row: usize,
    /// Of the first block, in blocks from the window's left edge.
    pub(super) column: usize,
    pub(super) pairs: &'a [BlockPair],
    /// Whether the first block is the right one of its pair.
    pub(super) skips_first: bool,
}

impl BlockRow<'_> {
    pub(super) fn len(self) -> usize {
        2 * self.pairs.len() - usize::from(self.skips_first)
    }

    /// One of the blocks, row-major.
    #[inline(always)]
    pub(super) fn block(self, index: usize) -> [i16; 64] {
        let index = index + usize::from(self.skips_first);
        self.pairs[index / 2].block(index % 2)
    }
}

/// Takes every block of a window. Chunks come in any order and possibly twice, when the last time
/// counts. The components of one chunk come together and in order.
pub(super) trait BlockSink {
    fn put(&mut self, blocks: BlockRow);
}

pub(super) struct EntropyDecoder {
    kernels: Kernels,
    workspace: Option<Box<Workspace>>,
    stream: StreamScratch,
    notes: Scratch,
    every_point: Scratch,
    packed_points: Scratch,
    outright: Outright,
    progressive: ProgressiveDecoder,
}

impl EntropyDecoder {
    pub(super) fn new(kernels: Kernels) -> Self {
        let (stream, notes, every_point, packed_points, outright, progressive) = Default::default();
        Self {
            kernels,
            workspace: None,
            stream,
            notes,
            every_point,
            packed_points,
            outright,
            progressive,
        }
    }

    pub(super) fn held_bytes(&self) -> usize {
        self.workspace.as_deref().map_or(0, size_of_val)
            + self.stream.held_bytes()
            + self.notes.held_bytes()
            + self.every_point.held_bytes()
            + self.packed_points.held_bytes()
            + self.outright.held_bytes()
            + self.progressive.held_bytes()
    }

    /// Counts the walk even when there are seek points, since they may turn out to be unusable.
    pub(super) fn memory_needed(header: &Header, grid: Grid, window: Rect) -> usize {
        if let Some(totals) = header.progression {
            return ProgressiveDecoder::memory_needed(header, totals, grid);
        }
        let mcus = grid.mcus.area();
        size_of::<Workspace>()
            + usize::from(Outright::suits(header, grid, window)) * Outright::memory_needed(grid)
            + StreamScratch::memory_needed(header, mcus)
            + Note::count(mcus, header.mcus_between_restarts(mcus)) * size_of::<Note>()
            + mcus * size_of::<Point>()
            + SeekPoints::memory_needed(header.file.len(), mcus)
    }

    /// Gives `sink` the blocks of a window of MCUs. Returns new seek points if it had to make them,
    /// unless the file is too small to afford any.
    pub(super) fn decode(
        &mut self,
        header: &Header,
        grid: Grid,
        window: Rect,
        seek_points: Option<&[u8]>,
        sink: &mut impl BlockSink,
    ) -> Result<Option<&[u8]>, Error> {
        let (kernels, file_len, mcus) = (self.kernels, header.file.len(), grid.mcus.area());
        if let Some(totals) = header.progression {
            return self.progressive.decode(
                kernels,
                (header, totals, grid),
                window,
                seek_points,
                sink,
            );
        }
        let workspace = self.workspace.get_or_insert_with(|| Box::new(Workspace::EMPTY));
        workspace.tables.prepare(header)?;
        if let Some(points) = seek_points.and_then(|bytes| SeekPoints::read(bytes, file_len, mcus))
        {
            let wanted = points.end_of((window.bottom() - 1) * grid.mcus.width + window.right());
            let stream = self.stream.read(header, mcus, wanted, kernels)?;
            if Lanes::new(workspace, &stream, points, grid, window).run(kernels, sink).is_some() {
                return Ok(None);
            }
        }
        let stream = self.stream.read(header, mcus, usize::MAX, kernels)?;
        let every_point = self.every_point.take(mcus)?;
        let is_decoded = Outright::suits(header, grid, window)
            && self.outright.decode(
                kernels,
                (workspace, &stream),
                (grid, window),
                every_point,
                sink,
            )?;
        if !is_decoded {
            let notes = self.notes.take(Note::count(mcus, stream.interval))?;
            let Workspace { tables, walk, .. } = &mut **workspace;
            walk::walk(kernels.0, (&stream, tables), grid.mcu, (walk, notes), every_point)?;
        }
        let points = SeekPoints::pack(every_point, file_len, &mut self.packed_points)?;
        if !is_decoded {
            let lanes = Lanes::new(workspace, &stream, points, grid, window);
            lanes.run(kernels, sink).ok_or_else(truncated)?;
        }
        Ok(Some(points.as_bytes()).filter(|bytes| bytes.len() <= seek_points::budget(file_len)))
    }
}
