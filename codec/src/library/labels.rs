//! Label maps, whose stored numbers are classes rather than colours.
//!
//! The library always looks palettes up and stretches small ranges. So it is given a copy of the
//! file whose colours are the palette's indices, and the stretching is undone afterwards.

use std::borrow::Cow;
use std::io::Cursor;

use image::codecs::pnm::PnmDecoder;
use infeed_tensor::DType;

use crate::Format;

/// A file that decodes to its stored numbers, stretched.
pub(super) struct LabelFile<'a> {
    pub(super) file: Cow<'a, [u8]>,
    /// Whether it decodes to equal colour channels, of which one is enough.
    pub(super) is_indexed: bool,
    /// The stored number that decodes to white, if the format stretches.
    pub(super) white: Option<u32>,
}

impl<'a> LabelFile<'a> {
    pub(super) fn plain(file: Cow<'a, [u8]>) -> Self {
        Self { file, is_indexed: false, white: None }
    }

    /// A file that cannot be understood stays as it is, for the library to explain.
    pub(super) fn new(data: &'a [u8], format: Format) -> Self {
        let (copy, white) = match format {
            Format::Png => {
                png_as_grey(data).map_or((None, None), |(copy, white)| (Some(copy), Some(white)))
            }
            Format::Gif => (gif_with_indices(data), None),
            Format::Bmp => (bmp_with_indices(data), None),
            Format::Pnm => {
                let decoder = PnmDecoder::new(Cursor::new(data));
                (None, decoder.ok().map(|decoder| decoder.header().maximal_sample()))
            }
            _ => (None, None),
        };
        let is_indexed = copy.is_some();
        Self { file: copy.map_or(Cow::Borrowed(data), Cow::Owned), is_indexed, white }
    }
}

/// Scales values so that the largest possible becomes `white`.
pub(super) fn unstretch(values: &mut [u8], dtype: DType, white: u32) {
    let scaled = |value: u32, max: u32| (value * white + max / 2) / max;
    match dtype {
        DType::UInt8 if white < 255 => {
            values.iter_mut().for_each(|value| *value = scaled((*value).into(), 255) as u8);
        }
        DType::UInt16 if white < 65_535 => {
            let values: &mut [u16] = bytemuck::cast_slice_mut(values);
            values.iter_mut().for_each(|value| *value = scaled((*value).into(), 65_535) as u16);
        }
        _ => {}
    }
}

/// A grey or palette PNG as a grey one with only its pixels, and its largest value.
fn png_as_grey(data: &[u8]) -> Option<(Vec<u8>, u32)> {
    // The signature and the header chunk.
    let (start, mut rest) = data.split_first_chunk::<33>()?;
    let (depth, colour_type) = (start[24], start[25]);
    if !matches!(colour_type, 0 | 3)
        || depth > 16
        || start[29..] != crc32fast::hash(&start[12..29]).to_be_bytes()
    {
        return None;
    }
    let mut copy = Vec::with_capacity(data.len());
    copy.extend(&start[..29]);
    copy[25] = 0;
    copy.extend(crc32fast::hash(&copy[12..]).to_be_bytes());
    while let Some(&len) = rest.first_chunk() {
        let len = (u32::from_be_bytes(len) as usize).saturating_add(12);
        let (chunk, after) = rest.split_at(len.min(rest.len()));
        if matches!(chunk.get(4..8), Some(b"IDAT" | b"IEND")) {
            copy.extend(chunk);
        }
        rest = after;
    }
    Some((copy, (1 << depth) - 1))
}

fn gif_with_indices(data: &[u8]) -> Option<Vec<u8>> {
    let mut copy = data.to_vec();
    // A palette follows the screen's or the frame's descriptor if the flags there say so.
    let mut number = |flags: usize, start: usize| {
        let flags = *data.get(flags)?;
        let end = start + if flags & 0x80 == 0 { 0 } else { 6 << (flags & 7) };
        number_palette(copy.get_mut(start..end)?, 3);
        Some(end)
    };
    let mut at = number(10, 13)?;
    // Extensions are chains of blocks that each start with their length.
    while *data.get(at)? == b'!' {
        at += 2;
        while *data.get(at)? != 0 {
            at += 1 + usize::from(data[at]);
        }
        at += 1;
    }
    number(at + 9, at + 10)?;
    Some(copy)
}

fn bmp_with_indices(data: &[u8]) -> Option<Vec<u8>> {
    let word = |at: usize| Some(u32::from_le_bytes(*data.get(at..)?.first_chunk()?) as usize);
    let (pixels, header_len) = (word(10)?, word(14)?);
    let (depth, entry_len) =
        if header_len == 12 { (*data.get(24)?, 3) } else { (*data.get(28)?, 4) };
    let mut copy = (depth <= 8).then(|| data.to_vec())?;
    number_palette(copy.get_mut(header_len.checked_add(14)?..pixels)?, entry_len);
    Some(copy)
}

fn number_palette(palette: &mut [u8], entry_len: usize) {
    for (index, entry) in (0..=255).zip(palette.chunks_exact_mut(entry_len)) {
        entry[..3].fill(index);
    }
}
