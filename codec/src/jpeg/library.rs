//! The JPEGs that our decoder leaves to zune-jpeg: arithmetic, lossless, with several sequential
//! scans, in RGB or CMYK, or with unusual sampling or an unusual progression.
//!
//! The library only fills the planes. Upsampling and colour are ours, and so are libjpeg's.

use infeed_tensor::{Rect, Size};
use zune_jpeg::JpegDecoder;
use zune_jpeg::errors::DecodeErrors;
use zune_jpeg::zune_core::bytestream::ZCursor;
use zune_jpeg::zune_core::options::DecoderOptions;

use super::header::{Header, Process};
use super::markers::{MAX_SCANS, truncated};
use super::planes::Planes;
use super::tidy::{self, tidy};
use super::{damaged, unsupported};
use crate::error::contain;
use crate::{Error, Format};

/// Planes for the whole image, in whole MCUs.
pub(super) fn planes(header: &Header) -> Result<Planes, Error> {
    let most = header.most_sampling();
    if header.process == Process::Lossless
        && header.scan_components().len() < header.components().len()
    {
        return Err(unsupported("lossless with a scan for each component"));
    }
    let mut planes = Planes::default();
    for component in header.components() {
        let Size { height, width } = component.sampling;
        if !most.height.is_multiple_of(height) || !most.width.is_multiple_of(width) {
            return Err(unsupported("sampling factors that do not divide each other"));
        }
        if header.process == Process::Lossless && component.sampling != most {
            return Err(unsupported("lossless with subsampled components"));
        }
        let held = Size::new(
            header.size.height.div_ceil(8 * most.height) * 8 * height,
            header.size.width.div_ceil(8 * most.width) * 8 * width,
        );
        let factor = Size::new(most.height / height, most.width / width);
        planes.push(header.size, factor, Rect::whole(held), true);
    }
    Ok(planes)
}

/// What the library allocates: at most 16-bit coefficients for every sample, twice, and its tables.
pub(super) fn temporary_memory(header: &Header, planes: &Planes) -> usize {
    4 * planes.len + tidy::max_len(header) + 256 * header.size.width + (256 << 10)
}

pub(super) fn decode(header: &Header, planes: &Planes, buffer: &mut [u8]) -> Result<(), Error> {
    let copy = tidy(header)?;
    contain(Format::Jpeg, || decode_copy(&copy.file, header, planes, buffer))?;
    if let Some(file) = copy.second_reading() {
        let first = crc32fast::hash(buffer);
        contain(Format::Jpeg, || decode_copy(&file, header, planes, buffer))?;
        if crc32fast::hash(buffer) != first {
            return Err(truncated());
        }
    }
    Ok(())
}

fn decode_copy(
    file: &[u8],
    header: &Header,
    planes: &Planes,
    buffer: &mut [u8],
) -> Result<(), Error> {
    let options = DecoderOptions::default()
        .set_strict_mode(true)
        .set_max_width(usize::MAX)
        .set_max_height(usize::MAX)
        .jpeg_set_max_scans(MAX_SCANS);
    let mut decoder = JpegDecoder::new_with_options(ZCursor::new(file), options);
    decoder.decode_headers().map_err(explain)?;
    buffer.fill(0);
    let (mut outputs, mut rest, mut used) = (Vec::new(), buffer, 0);
    for plane in planes.as_slice() {
        let (output, after) = rest[plane.index(0, 0) - used..].split_at_mut(plane.len());
        outputs.push(output);
        (rest, used) = (after, plane.index(0, 0) + plane.len());
    }
    let strides: Vec<usize> = planes.as_slice().iter().map(|plane| plane.stride).collect();
    if header.process != Process::Lossless {
        let mut raw = decoder.raw_output();
        return raw.decode_into_planes_strided(&mut outputs, &strides).map_err(explain);
    }

    // The library has no planar output for lossless files.
    if let Some(stored) = decoder.input_colorspace() {
        decoder.set_options(options.jpeg_set_out_colorspace(stored));
    }
    let (samples, components) = (decoder.decode().map_err(explain)?, outputs.len());
    for (component, (output, stride)) in outputs.into_iter().zip(strides).enumerate() {
        for (out, row) in
            output.chunks_mut(stride).zip(samples.chunks(header.size.width * components))
        {
            let row = row.iter().skip(component).step_by(components);
            out.iter_mut().zip(row).for_each(|(out, &sample)| *out = sample);
        }
    }
    Ok(())
}

fn explain(error: DecodeErrors) -> Error {
    if error.is_recoverable_eof() {
        truncated()
    } else {
        damaged(format_args!("it is truncated or corrupt ({})", error.to_string().trim()))
    }
}
