//! The decoder alone.

use std::cell::Cell;

use infeed::internal::codec::{Decoder, Options, Request};
use infeed::internal::tensor::{Buffer, Rect};
use infeed::{Array, DType};
use pyo3::prelude::*;

use crate::errors::{DataError, SpecError};
use crate::memory::Memory;

/// A decoder whose working memory has grown beyond this is not kept for the next call.
const MOST_KEPT_BYTES: usize = 32 << 20;

thread_local! {
    static DECODER: Cell<Option<Box<Decoder>>> = const { Cell::new(None) };
}

#[pyfunction]
pub fn decode_image(
    py: Python<'_>,
    data: &[u8],
    crop: Option<[usize; 4]>,
    channels: usize,
    exif_orientation: bool,
    max_pixels: Option<u64>,
) -> PyResult<Memory> {
    if !(1..=4).contains(&channels) {
        return Err(SpecError::new_err(format!("channels must be from 1 to 4, not {channels}")));
    }
    let mut options = Options { channels, ..Options::default() };
    options.apply_exif_orientation = exif_orientation;
    options.max_pixels = max_pixels.unwrap_or(options.max_pixels);
    let crop = crop.map(|[top, left, height, width]| Rect { top, left, height, width });
    py.detach(|| {
        let mut decoder = DECODER.take().unwrap_or_default();
        let image = decode(&mut decoder, data, crop, options);
        DECODER.set((decoder.held_bytes() <= MOST_KEPT_BYTES).then_some(decoder));
        image
    })
}

fn decode(
    decoder: &mut Decoder,
    data: &[u8],
    crop: Option<Rect>,
    options: Options,
) -> PyResult<Memory> {
    let image =
        decoder.open(data, options).map_err(|error| DataError::new_err(error.to_string()))?;
    let region = crop.unwrap_or(Rect::whole(image.size()));
    let is_inside = region.fits(image.size()) && region.size().area() > 0;
    let decoded = image.decode(&Request::new(region)).map_err(|error| match is_inside {
        true => DataError::new_err(error.to_string()),
        false => SpecError::new_err(error.to_string()),
    })?;
    let pixels = decoded.pixels;
    Memory::allocated(Buffer::zeroed(region.height * pixels.row_len()).map(|mut buffer| {
        for (packed, row) in buffer.chunks_exact_mut(pixels.row_len()).zip(pixels.rows()) {
            packed.copy_from_slice(row);
        }
        let shape = vec![region.height, region.width, options.channels];
        Array::from_buffer(DType::UInt8, shape, buffer)
    }))
}
