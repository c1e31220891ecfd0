//! Shares a window of MCUs out to the lanes, and hands on the blocks that they decode.

use std::ops::Range;

use infeed_tensor::Rect;

use super::BlockSink;
use super::lockstep::{LANES, Lockstep, Workspace};
use super::schedule::{CHUNK_BLOCKS, ChunkShape};
use super::seek_points::{Point, SeekPoints};
use super::stream::Stream;
use crate::jpeg::block::BlockPair;
use crate::jpeg::grid::Grid;
use crate::jpeg::kernels::Kernels;

/// A stretch of the scan that one lane works through. MCUs are counted in the order of coding.
#[derive(Clone, Default)]
struct Job {
    /// The MCUs in the chunk that is being decoded.
    chunk: Range<usize>,
    end: usize,
    /// The first MCU after the chunk's start that opens a restart interval.
    restart: usize,
    /// Where the chunk starts in the grid.
    row: usize,
    column: usize,
    /// The state at the chunk's start.
    point: Point,
}

pub(super) struct Lanes<'a> {
    lockstep: Lockstep<'a>,
    stream: &'a Stream<'a>,
    points: SeekPoints<'a>,
    shape: ChunkShape,
    columns: usize,
    window: Rect,
    /// The window's rows that no lane has taken yet.
    rows: Range<usize>,
    jobs: [Job; LANES],
}

impl<'a> Lanes<'a> {
    pub(super) fn new(
        workspace: &'a mut Workspace,
        stream: &'a Stream,
        points: SeekPoints<'a>,
        grid: Grid,
        window: Rect,
    ) -> Self {
        let shape = ChunkShape::new(grid.mcu);
        workspace.schedule.prepare(shape, workspace.tables.assignment());
        Self {
            lockstep: Lockstep::new(workspace, stream),
            stream,
            points,
            shape,
            columns: grid.mcus.width,
            window,
            rows: window.top..window.bottom(),
            jobs: Default::default(),
        }
    }

    /// Decodes the window. `None` if the seek points lead out of the stream or to an unknown code.
    pub(super) fn run(mut self, kernels: Kernels, sink: &mut impl BlockSink) -> Option<()> {
        kernels.0.vectorize(
            #[inline(always)]
            || {
                let mut working = LANES;
                while working > 0 {
                    // Lanes begin at the end of an empty job.
                    let lane = self.lockstep.run();
                    self.finish_chunk(lane, sink)?;
                    if self.jobs[lane].chunk.end == self.jobs[lane].end {
                        let Some(job) = self.next_job() else {
                            self.lockstep.rest(lane);
                            working -= 1;
                            continue;
                        };
                        self.jobs[lane] = job;
                    }
                    self.start_chunk(lane)?;
                }
                Some(())
            },
        )
    }

    #[inline(always)]
    fn start_chunk(&mut self, lane: usize) -> Option<()> {
        let job = &mut self.jobs[lane];
        let start = job.chunk.end;

        if start == job.restart {
            job.point = Point::at(self.stream.start_of(start / self.stream.interval)?);
            job.restart += self.stream.interval;
        }
        job.column += job.chunk.len();
        if job.column == self.columns {
            (job.row, job.column) = (job.row + 1, 0);
        }
        // A chunk stops at a restart, and at the right edge of the window and of the image.
        let right = self.window.right();
        let edge = if job.column < right { right } else { self.columns };
        let len = (edge - job.column).min(job.restart.min(job.end) - start).min(self.shape.mcus);
        job.chunk = start..start + len;
        // The schedule has one end, so a short chunk leaves out its first blocks.
        let first_block = (self.shape.mcus - len) * self.shape.mcu.blocks();
        self.lockstep.chunk(lane).0[..CHUNK_BLOCKS / 2].fill(BlockPair::ZERO);
        self.lockstep.start(lane, job.point.position.try_into().ok()?, first_block)
    }

    #[inline(never)]
    fn next_job(&mut self) -> Option<Job> {
        let Range { start, end } = self.next_row().or_else(|| self.split_longest_job())?;
        Some(Job {
            chunk: start..start,
            end,
            restart: start.next_multiple_of(self.stream.interval),
            row: start / self.columns,
            column: start % self.columns,
            point: self.points.get(start),
        })
    }

    /// From the seek point before a row of the window to that row's end. If the next row's point
    /// comes sooner than that, the next job does the rest.
    fn next_row(&mut self) -> Option<Range<usize>> {
        let start_of = |row: usize| self.points.at_or_before(row * self.columns + self.window.left);
        self.rows.find_map(|row| {
            let is_last = row + 1 == self.window.bottom();
            let (start, end) = (start_of(row), row * self.columns + self.window.right());
            let end = if is_last { end } else { end.min(start_of(row + 1)) };
            (start < end).then_some(start..end)
        })
    }

    /// Takes half of another lane's remaining work, so that all finish together.
    fn split_longest_job(&mut self) -> Option<Range<usize>> {
        let job = self.jobs.iter_mut().max_by_key(|job| job.end - job.chunk.end)?;
        let middle = self.points.at_or_before(job.chunk.end.midpoint(job.end));
        (job.chunk.end..job.end)
            .contains(&middle)
            .then(|| middle..std::mem::replace(&mut job.end, middle))
    }

    #[inline(always)]
    fn finish_chunk(&mut self, lane: usize, sink: &mut impl BlockSink) -> Option<()> {
        let job = &mut self.jobs[lane];
        if job.chunk.is_empty() {
            return Some(());
        }
        let (shape, window, position) = (self.shape, self.window, self.lockstep.position(lane));
        if position > self.stream.end() || self.lockstep.is_lost(lane) {
            return None;
        }
        job.point.position = position as u64;
        let (pairs, schedule) = self.lockstep.chunk(lane);
        schedule.predict(shape, job.chunk.len(), pairs, &mut job.point.dc);

        let (mcu_row, start) = (job.row, job.column);
        let wanted = start.max(window.left)..start + job.chunk.len();
        if mcu_row < window.top || wanted.is_empty() || wanted.end > window.right() {
            return Some(());
        }
        let columns = wanted.start - window.left..wanted.end - window.left;
        shape.put(pairs, mcu_row - window.top, columns, sink);
        Some(())
    }
}
