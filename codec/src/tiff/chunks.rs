//! Decompresses a TIFF's strips or tiles with the library, and puts their numbers in place.
//!
//! The library refuses or mishandles many kinds of colour, and misplaces planar tiles. So it is told
//! that every file is grey bands, which it leaves as they are, and is asked for one chunk at a time.

use std::io::{self, Cursor, Read, Seek, SeekFrom};

use infeed_tensor::Rect;
use tiff::decoder::{Decoder, DecodingResult, Limits};
use tiff::tags::Tag;
use tiff::{TiffError, TiffFormatError};

use super::directory::{Directory, Values};
use super::layout::Layout;
use super::{damaged, truncated, unsupported};
use crate::error::contain;
use crate::jpeg::Header;
use crate::{Error, Format};

pub(super) const JPEG: u64 = 7;
const LZW: u64 = 5;
const GDAL_NO_DATA: Tag = Tag::Unknown(42_113);
/// The longest side that the library's JPEG decoder takes.
const MAX_JPEG_SIDE: usize = 1 << 14;
/// Some writers fill a strip's JPEG up to whole blocks.
const JPEG_SPARE_ROWS: usize = 16;

pub(super) struct Chunks<'a> {
    pub(super) file: &'a [u8],
    pub(super) tags: Directory<'a>,
    pub(super) layout: Layout<'a>,
}

impl Chunks<'_> {
    fn compression(&self) -> u64 {
        self.tags.number(Tag::Compression).unwrap_or(1)
    }

    fn row_len(&self) -> usize {
        (self.layout.chunk.width * self.layout.chunk_bands * self.layout.bits).div_ceil(8)
    }

    pub(super) fn buffer_len(&self) -> usize {
        Layout::bytes_of(self.layout.chunk, self.layout.chunk_bands, self.layout.dtype)
    }

    /// What the library allocates: its lists of chunks, a tile at the edge, and a decompressor.
    pub(super) fn temporary_memory(&self) -> usize {
        let Layout { size, chunk, bands, offsets, lens, .. } = self.layout;
        let lists = 64 * (offsets.len() + lens.len() + bands);
        let edges = usize::from(!size.width.is_multiple_of(chunk.width));
        let (copies, working) = match self.compression() {
            JPEG => (edges + 4, 256 * self.row_len() + 4 * self.file.len()),
            _ => (edges, 2 * self.row_len()),
        };
        self.buffer_len().saturating_mul(copies).saturating_add(lists + working + (1 << 20))
    }

    /// Fills `image` with all the bands, interleaved and in this machine's byte order.
    pub(super) fn read(&self, buffer: &mut [u8], image: &mut [u8]) -> Result<(), Error> {
        check_compression(self.compression())?;
        if !self.layout.lists_every_chunk() {
            return Err(damaged("it lists too few or too many strips or tiles for its size"));
        }
        let Layout { offsets, lens, .. } = self.layout;
        let colours = self.tags.find(Tag::PhotometricInterpretation);
        let reader = AsGreyBands { file: Cursor::new(self.file), colours, reverses_bits: false };
        let mut decoder = call(|| Decoder::new(reader))?.with_limits(Limits::unlimited());
        decoder.inner().reverses_bits =
            self.tags.number(Tag::FillOrder) == Some(2) && self.compression() != JPEG;
        for (index, (offset, len)) in offsets.iter().zip(lens.iter()).enumerate() {
            let (band, area) = self.layout.place(index);
            if (offset, len) == (0, 0) {
                self.check_gaps_are_zero()?;
                buffer.fill(0);
                self.put(buffer, band, area, image);
                continue;
            }
            self.check_chunk(offset, len)?;
            if area.width == self.layout.chunk.width {
                call(|| decoder.read_chunk_bytes(index as u32, buffer))?;
                self.put(buffer, band, area, image);
            } else {
                // To drop a tile's margin the library reads row by row, and then takes sound LZW
                // data for truncated. So the margin is read too.
                let mut tile = DecodingResult::U8(Vec::new());
                call(|| decoder.read_chunk_to_buffer(&mut tile, index as u32, self.row_len()))?;
                self.put(tile.as_buffer(0).as_bytes(), band, area, image);
            }
        }
        Ok(())
    }

    /// GDAL may leave out chunks that hold nothing but its value for "no data".
    fn check_gaps_are_zero(&self) -> Result<(), Error> {
        match self.tags.find(GDAL_NO_DATA).map(|text| text.bytes) {
            None | Some(b"0\0") => Ok(()),
            _ => Err(unsupported("tiles left out that stand for a value other than 0")),
        }
    }

    /// Finds what the library would decode to wrong pixels, or blame on the file.
    fn check_chunk(&self, offset: u64, len: u64) -> Result<(), Error> {
        let rest = self.file.get(offset as usize..).ok_or_else(truncated)?;
        match (self.compression(), rest) {
            (LZW, [0, 1, ..]) => Err(unsupported("LZW compression of the old style")),
            (JPEG, _) => self.check_jpeg(rest.get(..len as usize).ok_or_else(truncated)?),
            _ => Ok(()),
        }
    }

    /// The library trusts that a JPEG has its chunk's shape, and allocates whatever it claims.
    fn check_jpeg(&self, data: &[u8]) -> Result<(), Error> {
        let Layout { chunk, chunk_bands, .. } = self.layout;
        if chunk.height.max(chunk.width) > MAX_JPEG_SIDE {
            return Err(unsupported(format_args!("JPEG strips or tiles of {chunk}")));
        }
        // Shared tables are a JPEG of their own, which takes the place of the start marker.
        let (start, rest) = data.split_at_checked(2).ok_or_else(truncated)?;
        let tables =
            self.tags.find(Tag::JPEGTables).and_then(|it| it.bytes.split_last_chunk::<2>());
        let joined = [tables.map_or(start, |(tables, _)| tables), rest].concat();
        if Format::of(&joined) != Some(Format::Jpeg) {
            return Err(damaged("a strip or tile is not the JPEG that it should be"));
        }
        let header = Header::read(&joined)?;
        let fits = (header.size.width, header.components().len()) == (chunk.width, chunk_bands)
            && header.size.height <= chunk.height + JPEG_SPARE_ROWS;
        if fits { Ok(()) } else { Err(unsupported("a JPEG of another shape than its tile")) }
    }

    fn put(&self, chunk: &[u8], band: usize, area: Rect, image: &mut [u8]) {
        let Layout { size, bands, bits, dtype, chunk_bands, .. } = self.layout;
        let Rect { top, left, height, width } = area;
        let (count, len) = (width * chunk_bands, dtype.size());
        let step = bands / chunk_bands * len;
        for (y, row) in (top..top + height).zip(chunk.chunks(self.row_len())) {
            let row = &row[..(count * bits).div_ceil(8)];
            let out = &mut image[((y * size.width + left) * bands + band) * len..];
            if bits < 8 {
                for (at, out) in out.iter_mut().step_by(step).take(count).enumerate() {
                    *out = packed_value(row, at * bits, bits);
                }
            } else if chunk_bands == bands {
                out[..row.len()].copy_from_slice(row);
            } else {
                for (out, value) in out.chunks_mut(step).zip(row.chunks_exact(len)) {
                    out[..len].copy_from_slice(value);
                }
            }
        }
    }
}

/// Fewer than 8 bits, which may lie in two bytes.
fn packed_value(row: &[u8], first_bit: usize, bits: usize) -> u8 {
    let pair = [row[first_bit / 8], row.get(first_bit / 8 + 1).copied().unwrap_or(0)];
    (u16::from_be_bytes(pair) << (first_bit % 8) >> (16 - bits)) as u8
}

fn check_compression(method: u64) -> Result<(), Error> {
    let name = match method {
        // None, CCITT Group 4, Deflate under its two numbers, and PackBits.
        1 | 4 | 8 | 32_946 | 32_773 | LZW | JPEG => return Ok(()),
        2 | 3 => "CCITT Group 3",
        6 => "old-style JPEG",
        33_003..=33_005 | 34_712 => "JPEG 2000",
        34_887 => "LERC",
        34_925 => "LZMA",
        50_000 => "Zstandard",
        50_001 => "WebP",
        50_002 | 52_546 => "JPEG XL",
        _ => &format!("method {method}"),
    };
    Err(unsupported(format_args!("compression with {name}")))
}

fn call<T>(library: impl FnOnce() -> Result<T, TiffError>) -> Result<T, Error> {
    let explain = |error| match error {
        TiffError::UnsupportedError(kind) => unsupported(kind),
        TiffError::FormatError(TiffFormatError::UnknownPredictor(number)) => {
            unsupported(format_args!("predictor {number}"))
        }
        TiffError::FormatError(cause) => damaged(cause),
        TiffError::IoError(error) if error.kind() == io::ErrorKind::UnexpectedEof => truncated(),
        TiffError::IoError(cause) => damaged(cause),
        other => Error::undecodable(Format::Tiff, other),
    };
    contain(Format::Tiff, || library().map_err(explain))
}

/// The file as the library sees it.
struct AsGreyBands<'a> {
    file: Cursor<&'a [u8]>,
    /// The tag that says what the bands mean. It reads as 1, "black is zero".
    colours: Option<Values<'a>>,
    /// Fax software stores the bits of each byte backwards, which the library does not know.
    reverses_bits: bool,
}

impl Read for AsGreyBands<'_> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let start = self.file.position() as usize;
        let len = self.file.read(out)?;
        if let Some(Values { at, bytes, is_big_endian, .. }) = self.colours {
            let lowest = if is_big_endian { at + bytes.len() - 1 } else { at };
            for at in at.max(start)..(at + bytes.len()).min(start + len) {
                out[at - start] = (at == lowest).into();
            }
        }
        if self.reverses_bits {
            out[..len].iter_mut().for_each(|byte| *byte = byte.reverse_bits());
        }
        Ok(len)
    }
}

impl Seek for AsGreyBands<'_> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        self.file.seek(to)
    }
}
