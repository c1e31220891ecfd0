//! A first pass for a window that is most of a small image, which decodes each symbol only once.
//!
//! As in the [`walk`](super::walk), lanes start at guessed places and soon fall into step with the
//! true chain of MCUs. Here they keep the blocks too, until the chain is whole and says where each
//! belongs. A scan in which anything is amiss is left to the walk, which alone judges damage.

use std::cmp::Ordering;

use bytemuck::{Pod, Zeroable, cast_slice_mut};
use infeed_tensor::{Rect, Size};

use super::BlockSink;
use super::lockstep::{LANES, Lockstep, Workspace};
use super::schedule::{CHUNK_BLOCKS, CHUNK_PAIRS, ChunkShape};
use super::seek_points::{Point, Predictors};
use super::stream::Stream;
use super::walk::{MIN_STRETCH, Note};
use crate::Error;
use crate::jpeg::block::BlockPair;
use crate::jpeg::grid::Grid;
use crate::jpeg::header::Header;
use crate::jpeg::kernels::Kernels;
use crate::scratch::Scratch;

/// More would fall out of the CPU's cache before they are transformed.
const MAX_KEPT_BYTES: usize = 3 << 19;
const NONE: u32 = u32::MAX;

/// A block as it lies in one side of a [`BlockPair`].
type Block = [Part; 8];
type Part = [i16; 8];

/// What may be an MCU.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Guess {
    position: u32,
    /// The index of the next one in the stream.
    next: u32,
    /// 1 once its blocks are kept. The next one then starts where it ends.
    is_decoded: u32,
}

/// What one lane is decoding.
#[derive(Clone, Copy)]
struct Stretch {
    guess: usize,
    /// Where the next stretch starts, and its first guess that this lane has not passed.
    end: usize,
    ahead: u32,
}

#[derive(Default)]
pub(super) struct Outright {
    guesses: Scratch,
    blocks: Scratch,
}

impl Outright {
    /// Whether this is quicker than a walk and then a decode of the window. Lanes stop after each
    /// MCU, which only those of 4:2:0 are long enough to repay.
    pub(super) fn suits(header: &Header, grid: Grid, window: Rect) -> bool {
        let mcus = grid.mcus.area();
        grid.mcu.luma == Size::new(2, 2)
            && header.mcus_between_restarts(mcus) >= mcus
            && (LANES * MIN_STRETCH / 8..MAX_KEPT_BYTES).contains(&header.scan.len())
            && Self::memory_needed(grid) <= MAX_KEPT_BYTES
            && 3 * window.size().area() >= 2 * mcus
    }

    pub(super) fn memory_needed(grid: Grid) -> usize {
        capacity(grid) * (size_of::<Guess>() + grid.mcu.blocks() * size_of::<Block>())
    }

    pub(super) fn held_bytes(&self) -> usize {
        self.guesses.held_bytes() + self.blocks.held_bytes()
    }

    /// Gives `sink` the blocks of a window, and fills in one point for each MCU. Returns `false` if
    /// it could not make the chain whole.
    pub(super) fn decode(
        &mut self,
        kernels: Kernels,
        (workspace, stream): (&mut Workspace, &Stream),
        (grid, window): (Grid, Rect),
        points: &mut [Point],
        sink: &mut impl BlockSink,
    ) -> Result<bool, Error> {
        let shape = ChunkShape::new(grid.mcu);
        workspace.schedule.prepare(shape, workspace.tables.assignment());
        let mut chain = Chain {
            shape,
            places: std::array::from_fn(|block| match block < shape.blocks() {
                true => workspace.schedule.place(block),
                false => (0, 0),
            }),
            guesses: self.guesses.take(capacity(grid))?,
            blocks: self.blocks.take(capacity(grid) * grid.mcu.blocks())?,
            len: 0,
        };
        chain.find(kernels, Lockstep::new(workspace, stream), stream.end());
        let followed = kernels.0.vectorize(
            #[inline(always)]
            || chain.follow(grid.mcus.width, window, points, sink),
        );
        Ok(followed.is_some())
    }
}

fn capacity(grid: Grid) -> usize {
    Note::count(grid.mcus.area(), usize::MAX)
}

struct Chain<'a> {
    shape: ChunkShape,
    /// The component of each of a chunk's blocks, and the index of its first value.
    places: [(usize, usize); CHUNK_BLOCKS],
    guesses: &'a mut [Guess],
    /// One MCU's for each guess, with DC differences.
    blocks: &'a mut [Block],
    len: usize,
}

impl Chain<'_> {
    /// Decodes until every lane has met the one ahead or the stream's end, or the room runs out.
    fn find(&mut self, kernels: Kernels, mut lockstep: Lockstep, len: usize) {
        // Every lane decodes one MCU at a time, as the last of its chunk.
        let first_block = self.shape.blocks() - self.shape.mcu.blocks();
        kernels.0.vectorize(
            #[inline(always)]
            || -> Option<()> {
                (0..LANES).for_each(|lane| lockstep.chunk(lane).0.fill(BlockPair::ZERO));
                let (mut stretches, mut later) = ([None; LANES], (len, NONE));
                for lane in (0..LANES).rev() {
                    let start = len * lane / LANES;
                    let guess = self.guess(start)?;
                    stretches[lane] = Some(Stretch { guess, end: later.0, ahead: later.1 });
                    later = (start, guess as u32);
                    lockstep.start(lane, start, first_block)?;
                }
                while stretches.iter().any(Option::is_some) {
                    let lane = lockstep.run();
                    let (mut stretch, position) =
                        (stretches[lane].take()?, lockstep.position(lane));
                    self.keep(lockstep.chunk(lane).0, stretch.guess);
                    if position <= len {
                        let is_decoded = !lockstep.is_lost(lane);
                        self.guesses[stretch.guess].is_decoded = is_decoded.into();
                        // After an unknown code, the guess was wrong or the file is damaged.
                        let next = if is_decoded { position } else { position + 1 };
                        if next < len && !self.joins(&mut stretch, next) {
                            let guess = self.guess(next)?;
                            self.guesses[stretch.guess].next = guess as u32;
                            stretches[lane] = Some(Stretch { guess, ..stretch });
                        }
                    }
                    if stretches[lane].is_none() {
                        stretches[lane] = self.split_longest(&mut stretches);
                    }
                    match stretches[lane] {
                        Some(Stretch { guess, .. }) => {
                            let position = self.guesses[guess].position as usize;
                            lockstep.start(lane, position, first_block)?;
                        }
                        None => lockstep.rest(lane),
                    }
                }
                Some(())
            },
        );
    }

    /// The index of a new guess, if there is room.
    #[inline(always)]
    fn guess(&mut self, position: usize) -> Option<usize> {
        *self.guesses.get_mut(self.len)? =
            Guess { position: position as u32, next: NONE, is_decoded: 0 };
        self.len += 1;
        Some(self.len - 1)
    }

    /// Moves the last MCU out of a chunk, and leaves zeros.
    #[inline(always)]
    fn keep(&mut self, chunk: &mut [BlockPair], guess: usize) {
        let (count, values) = (self.shape.mcu.blocks(), cast_slice_mut(chunk));
        let places = &self.places[self.shape.blocks() - count..];
        for (block, &(_, place)) in self.blocks[guess * count..][..count].iter_mut().zip(places) {
            let parts = parts_at(values, place);
            for (index, kept) in block.iter_mut().enumerate() {
                *kept = std::mem::take(&mut parts[2 * index]);
            }
        }
    }

    /// Links a stretch's guess to one that a lane ahead has made at `position`, if there is one.
    #[inline(always)]
    fn joins(&mut self, stretch: &mut Stretch, position: usize) -> bool {
        while position >= stretch.end
            && let Some(&ahead) = self.guesses.get(stretch.ahead as usize)
        {
            match (ahead.position as usize).cmp(&position) {
                Ordering::Less if ahead.next != NONE => stretch.ahead = ahead.next,
                Ordering::Equal => {
                    self.guesses[stretch.guess].next = stretch.ahead;
                    return true;
                }
                _ => break,
            }
        }
        false
    }

    /// Takes half of another lane's remaining work, so that all finish together.
    #[inline(never)]
    fn split_longest(&mut self, stretches: &mut [Option<Stretch>]) -> Option<Stretch> {
        let left = |it: &Stretch| it.end.saturating_sub(self.guesses[it.guess].position as usize);
        let longest = stretches.iter_mut().flatten().max_by_key(|it| left(it))?;
        let middle = longest.end - Some(left(longest) / 2).filter(|&half| half >= MIN_STRETCH)?;
        let half = Stretch { guess: self.guess(middle)?, ..*longest };
        (longest.end, longest.ahead) = (middle, half.guess as u32);
        Some(half)
    }

    /// Goes along the true chain. `None` if it breaks off.
    #[inline(always)]
    fn follow(
        &self,
        columns: usize,
        window: Rect,
        points: &mut [Point],
        sink: &mut impl BlockSink,
    ) -> Option<()> {
        let (shape, count) = (self.shape, self.shape.mcu.blocks());
        let mut chunk = [BlockPair::ZERO; CHUNK_PAIRS];
        // The stream's start was the last of the first guesses.
        let (mut index, mut dc) = (LANES - 1, Predictors::default());
        for (row, points) in points.chunks_exact_mut(columns).enumerate() {
            let is_wanted = (window.top..window.bottom()).contains(&row);
            let mut wanted = window.left..window.right().min(window.left + shape.mcus);
            for (column, point) in points.iter_mut().enumerate() {
                let guess = self.guesses.get(index).filter(|it| it.is_decoded == 1)?;
                *point = Point { position: guess.position.into(), dc: dc.get() };
                let blocks = &self.blocks[index * count..][..count];
                index = guess.next as usize;
                if !is_wanted || !wanted.contains(&column) {
                    for (block, &(component, _)) in blocks.iter().zip(&self.places) {
                        dc.add(component, block[0][0]);
                    }
                    continue;
                }
                let places = &self.places[(shape.mcus - (wanted.end - column)) * count..];
                for (block, &(component, place)) in blocks.iter().zip(places) {
                    let parts = parts_at(cast_slice_mut(&mut chunk), place);
                    (0..8).for_each(|index| parts[2 * index] = block[index]);
                    parts[0][0] = dc.add(component, block[0][0]);
                }
                if column + 1 == wanted.end {
                    let left = wanted.start - window.left;
                    shape.put(&chunk, row - window.top, left..left + wanted.len(), sink);
                    wanted = wanted.end..window.right().min(wanted.end + shape.mcus);
                }
            }
        }
        Some(())
    }
}

/// The parts of the block whose first value is at `place`, with its neighbour's between them.
#[inline(always)]
fn parts_at(chunk: &mut [Part], place: usize) -> &mut [Part; 15] {
    chunk[place / 8..].first_chunk_mut().expect("a block lies within its chunk")
}
