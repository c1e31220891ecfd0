//! JPEG: our own decoder for the kinds that datasets are made of, and a library for the rest.
//!
//! ```text
//! header -> entropy (blocks) -> samples (IDCT) -> planes -> pixels
//!        -> library ---------------------------->
//! ```
//!
//! `docs/jpeg.md` explains seek points.

mod block;
mod entropy;
mod grid;
mod header;
mod kernels;
mod library;
mod markers;
mod planes;
mod samples;
mod standard_tables;
mod tidy;

use std::fmt::Display;

use entropy::EntropyDecoder;
use grid::Grid;
pub(crate) use header::Header;
use kernels::Kernels;
use planes::Interleaver;
use samples::{Plan, SampleSink};

use crate::scratch::Scratch;
use crate::{Decoded, Error, Format, Request};

pub(crate) struct JpegDecoder {
    kernels: Kernels,
    entropy: EntropyDecoder,
    planes: Scratch,
    interleaver: Interleaver,
}

impl JpegDecoder {
    pub(crate) fn new(vectors_allowed: bool) -> Self {
        let kernels = if vectors_allowed { Kernels::detect() } else { Kernels::Portable };
        let (entropy, interleaver) = (EntropyDecoder::new(kernels), Interleaver::new(kernels));
        Self { kernels, entropy, planes: Scratch::default(), interleaver }
    }

    pub(crate) fn held_bytes(&self) -> usize {
        self.entropy.held_bytes() + self.planes.held_bytes() + self.interleaver.held_bytes()
    }

    pub(crate) fn memory_needed(header: &Header, request: &Request) -> usize {
        let decoding = match Grid::of(header) {
            Some(grid) => {
                let plan = Plan::new(header.size, grid, request.region, request.reduction);
                plan.planes.len + EntropyDecoder::memory_needed(header, grid)
            }
            None => library::planes(header)
                .map_or(0, |planes| planes.len + library::temporary_memory(header, &planes)),
        };
        decoding + Interleaver::memory_needed(request.region)
    }

    /// RGB pixels, or grey ones if the image is grey and `channels` asks for no colour.
    pub(crate) fn decode(
        &mut self,
        header: &Header,
        request: &Request,
        channels: usize,
    ) -> Result<Decoded<'_>, Error> {
        let Request { region, reduction, seek_points } = *request;
        let (planes, buffer, new_seek_points) = match Grid::of(header) {
            Some(grid) => {
                let plan = Plan::new(header.size, grid, region, reduction);
                let buffer = self.planes.take(plan.planes.len)?;
                let mut sink = SampleSink::new(header, &plan, buffer, self.kernels)?;
                let points =
                    self.entropy.decode(header, grid, plan.window, seek_points, &mut sink)?;
                (plan.planes, buffer, points)
            }
            None => {
                let planes = library::planes(header)?;
                let buffer = self.planes.take(planes.len)?;
                library::decode(header, &planes, buffer)?;
                (planes, buffer, None)
            }
        };
        let pixels = self.interleaver.run(&planes, buffer, header.colours(), region, channels)?;
        Ok(Decoded { pixels, new_seek_points })
    }
}

fn damaged(cause: impl Display) -> Error {
    Error::damaged(Format::Jpeg, cause)
}

fn unsupported(kind: impl Display) -> Error {
    Error::unsupported(Format::Jpeg, kind)
}
