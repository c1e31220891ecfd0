//! A VP8 key frame to planes, as far down and to the right as a region needs.

use infeed_simd::Isa;
use infeed_tensor::{Rect, Size};

use super::bools::{NODES, Node};
use super::filter::{Strength, filter};
use super::header::Header;
use super::modes::{self, Luma, Macroblock};
use super::planes::Planes;
use super::predict::{Place, reconstruct};
use super::tokens::{self, Tokens};
use super::transform::{BLOCKS, residuals};
use super::truncated;
use crate::Error;
use crate::riff::Chunk;
use crate::scratch::Scratch;

/// How many pixels of a region the filter and the upsampling can change from beyond its end.
const REACH: usize = 8;

/// Rows and columns of macroblocks, from the frame's top left corner.
#[derive(Clone, Copy)]
pub(super) struct Extent {
    frame: Size,
    /// Those that the region's pixels depend on. None can be left out above it or to its left.
    filtered: Size,
}

impl Extent {
    pub(super) fn new(image: Size, region: Rect) -> Self {
        let covering = |height: usize, width: usize| {
            Size::new(height.min(image.height).div_ceil(16), width.min(image.width).div_ceil(16))
        };
        let filtered = covering(region.bottom() + REACH, region.right() + REACH);
        Self { frame: covering(image.height, image.width), filtered }
    }

    /// The columns that are predicted in a row. Each takes samples from above and to its right.
    fn predicted(self, row: usize) -> usize {
        let rows_below = self.filtered.height.checked_sub(row + 1);
        rows_below.map_or(0, |rows| self.frame.width.min(self.filtered.width + rows))
    }

    fn held(self) -> Size {
        Size::new(self.filtered.height, self.predicted(0))
    }
}

#[derive(Default)]
pub(super) struct FrameDecoder {
    graph: Scratch,
    modes_above: Scratch,
    tokens_above: Scratch,
    strengths: Scratch,
    samples: Scratch,
}

impl FrameDecoder {
    pub(super) fn held_bytes(&self) -> usize {
        let Self { graph, modes_above, tokens_above, strengths, samples } = self;
        [graph, modes_above, tokens_above, strengths, samples].map(Scratch::held_bytes).iter().sum()
    }

    pub(super) fn memory_needed(extent: Extent) -> usize {
        size_of::<[Node; NODES]>()
            + extent.frame.width * (size_of::<modes::Side>() + size_of::<tokens::Side>())
            + extent.filtered.area() * size_of::<Strength>()
            + Planes::len(extent.held())
    }

    /// Reads the codes to the frame's end unless it `is_checked`, so that damage is always found.
    pub(super) fn decode(
        &mut self,
        isa: Isa,
        frame: &Chunk,
        extent: Extent,
        is_checked: bool,
    ) -> Result<Planes<'_>, Error> {
        let mut header = Header::read(frame.data).ok_or_else(truncated)?;
        let tokens = Tokens::new(&header.token_probabilities, &mut self.graph.take(1)?[0]);
        let modes_above = self.modes_above.take::<modes::Side>(extent.frame.width)?;
        let tokens_above = self.tokens_above.take::<tokens::Side>(extent.frame.width)?;
        bytemuck::fill_zeroes(modes_above);
        bytemuck::fill_zeroes(tokens_above);
        let strengths = self.strengths.take::<Strength>(extent.filtered.area())?;
        let mut planes = Planes::new(extent.held(), self.samples.take(Planes::len(extent.held()))?);

        for row in 0..if is_checked { extent.filtered.height } else { extent.frame.height } {
            let (mut modes_left, mut tokens_left) = Default::default();
            let partition = row % header.partitions;
            for column in 0..extent.frame.width {
                // Each stage is compiled by itself, so that it has all the registers.
                let macroblock = isa.vectorize(
                    #[inline(always)]
                    || Macroblock::read(&mut header, &mut modes_above[column], &mut modes_left),
                );
                let has_means = matches!(macroblock.luma, Luma::Whole(_));
                let sides = [&mut tokens_left, &mut tokens_above[column]];
                let (mut coded, mut has_coefficients) = ([[0; BLOCKS]; 16], false);
                if macroblock.has_tokens {
                    has_coefficients = isa.vectorize(
                        #[inline(always)]
                        || tokens.read(&mut header.tokens[partition], has_means, sides, &mut coded),
                    );
                } else {
                    Tokens::skip(has_means, sides);
                }
                if column >= extent.predicted(row) {
                    continue;
                }
                let segment = &header.segments[macroblock.segment];
                let place = Place { row, column, ends_row: column + 1 == extent.frame.width };
                isa.vectorize(
                    #[inline(always)]
                    || {
                        let residuals = match has_coefficients {
                            true => &residuals(&coded, &segment.steps, has_means),
                            false => &[[0; 16]; BLOCKS],
                        };
                        reconstruct(isa, &mut planes, place, &macroblock, residuals);
                    },
                );
                if column < extent.filtered.width {
                    let strength = segment.strengths[usize::from(!has_means)];
                    strengths[row * extent.filtered.width + column] =
                        if has_means && !has_coefficients {
                            strength.only_outer()
                        } else {
                            strength
                        };
                }
            }
            if [header.modes, header.tokens[partition]]
                .iter()
                .any(|it| it.has_run_out(frame.is_cut))
            {
                return Err(truncated());
            }
        }
        isa.vectorize(
            #[inline(always)]
            || {
                for (row, strengths) in strengths.chunks_exact(extent.filtered.width).enumerate() {
                    for (column, &strength) in strengths.iter().enumerate() {
                        filter(&mut planes, row, column, strength);
                    }
                }
            },
        );
        Ok(planes)
    }
}
