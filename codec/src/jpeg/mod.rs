//! JPEG: our own decoder for the kinds that datasets are made of, and a library for the rest.
//!
//! ```text
//! header -> entropy (blocks) -> samples (IDCT) -> planes -> pixels
//!                            -> direct (4:4:4) ---------->
//!        -> library ---------------------------->
//! ```
//!
//! `docs/jpeg.md` explains seek points.

mod block;
mod coefficients;
mod direct;
mod encoder;
mod entropy;
mod grid;
mod header;
mod kernels;
mod library;
mod markers;
mod planes;
mod progression;
mod samples;
mod standard_tables;
mod tidy;
mod unrounded;

use std::fmt::Display;

use block::BlockPair;
use coefficients::{BlockPlanes, CoefficientSink};
pub use coefficients::{Coefficients, ComponentCoefficients};
use direct::DirectSink;
pub(crate) use encoder::encode;
use entropy::EntropyDecoder;
use grid::Grid;
pub(crate) use header::Header;
use infeed_simd::Isa;
use infeed_tensor::{DType, Pixels, Rect};
use kernels::Kernels;
pub(crate) use markers::metadata_segments;
use planes::Interleaver;
use samples::{Plan, SampleSink};
use unrounded::FloatSink;

use crate::scratch::{SLACK, Scratch};
use crate::{Decoded, Error, Format, Request};

pub(crate) struct JpegDecoder {
    kernels: Kernels,
    entropy: EntropyDecoder,
    planes: Scratch,
    interleaver: Interleaver,
    unrounded: Scratch,
}

impl JpegDecoder {
    pub(crate) fn new(isa: Isa) -> Self {
        let kernels = Kernels(isa);
        let (entropy, interleaver) = (EntropyDecoder::new(kernels), Interleaver::new(kernels));
        Self {
            kernels,
            entropy,
            planes: Scratch::default(),
            interleaver,
            unrounded: Scratch::default(),
        }
    }

    pub(crate) fn held_bytes(&self) -> usize {
        self.entropy.held_bytes()
            + self.planes.held_bytes()
            + self.interleaver.held_bytes()
            + self.unrounded.held_bytes()
    }

    pub(crate) fn memory_needed(header: &Header, request: &Request) -> usize {
        let interleaving = Interleaver::memory_needed(request.region);
        let Some(grid) = Grid::of(header) else {
            let Ok(planes) = library::planes(header) else { return 0 };
            return planes.len + library::temporary_memory(header, &planes) + interleaving;
        };
        let plan = Plan::new(header.size, grid, request.region, request.reduction);
        EntropyDecoder::memory_needed(header, grid, plan.window)
            + match DirectSink::suits(grid, request.reduction) {
                true => DirectSink::buffer_len(plan.window),
                false => plan.planes.len + interleaving,
            }
    }

    /// RGB pixels, or grey ones if the image is grey and `channels` asks for no colour.
    pub(crate) fn decode(
        &mut self,
        header: &Header,
        request: &Request,
        channels: usize,
    ) -> Result<Decoded<'_>, Error> {
        let (Request { region, reduction, seek_points }, kernels) = (*request, self.kernels);
        let Some(grid) = Grid::of(header) else {
            let planes = library::planes(header)?;
            let buffer = self.planes.take(planes.len)?;
            library::decode(header, &planes, buffer)?;
            let pixels =
                self.interleaver.run(&planes, buffer, header.colours(), region, channels)?;
            return Ok(Decoded { pixels, new_seek_points: None });
        };
        let plan = Plan::new(header.size, grid, region, reduction);
        let steps = block::quantisation_tables(header)?.each_ref().map(BlockPair::splat);
        if DirectSink::suits(grid, reduction) {
            let buffer = self.planes.take(DirectSink::buffer_len(plan.window))?;
            let mut sink = DirectSink::new(steps, plan.window, buffer, kernels);
            let new_seek_points =
                self.entropy.decode(header, grid, plan.window, seek_points, &mut sink)?;
            return Ok(Decoded { pixels: sink.into_pixels(region), new_seek_points });
        }
        let buffer = self.planes.take(plan.planes.len)?;
        let mut sink = SampleSink { plan: &plan, buffer, steps, kernels };
        let new_seek_points =
            self.entropy.decode(header, grid, plan.window, seek_points, &mut sink)?;
        let pixels =
            self.interleaver.run(&plan.planes, buffer, header.colours(), region, channels)?;
        Ok(Decoded { pixels, new_seek_points })
    }

    /// The memory for decoding the blocks under a region to planes of `T`.
    pub(crate) fn memory_needed_for_blocks<T>(header: &Header, region: Rect) -> usize {
        block_planes(header, region).map_or(0, |planes| {
            (planes.len() + SLACK) * size_of::<T>()
                + EntropyDecoder::memory_needed(header, planes.grid, planes.window)
        })
    }

    pub(crate) fn decode_ycbcr(
        &mut self,
        header: &Header,
        request: &Request,
        channels: usize,
    ) -> Result<Decoded<'_>, Error> {
        let Request { region, reduction, seek_points } = *request;
        if reduction != 1 || !matches!(channels, 1 | 3) {
            return Err(Error::new("unrounded YCbCr has 1 or 3 channels and cannot be reduced"));
        }
        let planes = block_planes(header, region)?;
        let steps = block::quantisation_tables(header)?.map(|table| table.map(f32::from));
        let mut sink = FloatSink {
            planes,
            steps,
            kernels: self.kernels,
            buffer: self.planes.take(planes.len())?,
        };
        let new_seek_points =
            self.entropy.decode(header, planes.grid, planes.window, seek_points, &mut sink)?;
        let out =
            self.unrounded.take(region.size().area() * channels + SLACK / size_of::<f32>())?;
        unrounded::interleave(planes, sink.buffer, header.size, region, channels, out);
        let pixels =
            Pixels::packed(bytemuck::cast_slice(out), DType::Float32, region.size(), channels);
        Ok(Decoded { pixels, new_seek_points })
    }

    pub(crate) fn coefficients(
        &mut self,
        header: &Header,
        seek_points: Option<&[u8]>,
    ) -> Result<Coefficients<'_>, Error> {
        let planes = block_planes(header, Rect::whole(header.size))?;
        let mut sink = CoefficientSink { planes, buffer: self.planes.take(planes.len() + SLACK)? };
        let new_seek_points =
            self.entropy.decode(header, planes.grid, planes.window, seek_points, &mut sink)?;
        Ok(Coefficients { components: planes.components(header, sink.buffer)?, new_seek_points })
    }
}

fn block_planes(header: &Header, region: Rect) -> Result<BlockPlanes, Error> {
    let grid = Grid::of(header).filter(|_| header.is_sequential());
    let grid = grid.ok_or_else(|| Error::new("unrounded YCbCr and DCT coefficients need a grey or YCbCr JPEG with one sequential Huffman scan \
             and ordinary sampling; read this one as RGB, or make it sequential with jpegtran"))?;
    Ok(BlockPlanes { grid, window: Plan::new(header.size, grid, region, 1).window })
}

fn damaged(cause: impl Display) -> Error {
    Error::damaged(Format::Jpeg, cause)
}

fn unsupported(kind: impl Display) -> Error {
    Error::unsupported(Format::Jpeg, kind)
}
