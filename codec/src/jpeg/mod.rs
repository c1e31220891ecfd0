//! JPEG.
#![allow(dead_code)]

mod header;
mod markers;

use std::fmt::Display;

pub(crate) use header::Header;
use infeed_tensor::{DType, Pixels};
use zune_jpeg::zune_core::bytestream::ZCursor;
use zune_jpeg::zune_core::colorspace::ColorSpace;
use zune_jpeg::zune_core::options::DecoderOptions;

use crate::scratch::{SLACK, Scratch};
use crate::{Decoded, Error, Format, Request};

pub(crate) struct JpegDecoder {
    pixels: Scratch,
}

impl JpegDecoder {
    pub(crate) fn new(_vectors_allowed: bool) -> Self {
        Self { pixels: Scratch::default() }
    }

    pub(crate) fn held_bytes(&self) -> usize {
        self.pixels.held_bytes()
    }

    pub(crate) fn memory_needed(header: &Header, _request: &Request) -> usize {
        header.size.area() * 12 + (1 << 20)
    }

    pub(crate) fn decode(
        &mut self,
        header: &Header,
        request: &Request,
        _channels: usize,
    ) -> Result<Decoded<'_>, Error> {
        let options = DecoderOptions::default()
            .set_strict_mode(true)
            .set_max_width(usize::MAX)
            .set_max_height(usize::MAX)
            .jpeg_set_out_colorspace(ColorSpace::RGB);
        let len = header.size.area() * 3;
        let bytes = self.pixels.take(len + SLACK)?;
        zune_jpeg::JpegDecoder::new_with_options(ZCursor::new(header.file), options)
            .decode_into(&mut bytes[..len])
            .map_err(damaged)?;
        let pixels = Pixels::packed(bytes, DType::UInt8, header.size, 3).crop(request.region);
        Ok(Decoded { pixels, new_seek_points: None })
    }
}

fn damaged(cause: impl Display) -> Error {
    Error::damaged(Format::Jpeg, cause)
}

fn unsupported(kind: impl Display) -> Error {
    Error::unsupported(Format::Jpeg, kind)
}
