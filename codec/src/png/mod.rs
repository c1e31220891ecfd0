//! Our own decoder for the PNGs that datasets are made of: 8-bit grey or RGB, with or without
//! alpha, and not interlaced. The library takes the rest.
//!
//! Every decode checks every chunk's CRC. A stream can be broken under a right CRC, though, so only
//! a file that has been [`checked`] before is not inflated to its end.

mod code;
mod inflate;
mod unfilter;

use infeed_simd::Isa;
use infeed_tensor::{DType, Pixels, Rect, Size};

use self::inflate::Tables;
use self::unfilter::Layout;
use crate::checked::{Checked, checked};
use crate::scratch::Scratch;
use crate::{Decoded, Error, Format, Request};

/// In a smaller file, stopping early saves less than keeping seek points costs.
const SEEKABLE_FROM: usize = 32 << 10;

/// A PNG of our kind, read up to its first data chunk.
pub(crate) struct Png<'a> {
    pub(crate) size: Size,
    pub(crate) channels: usize,
    /// The file from that chunk on.
    rest: &'a [u8],
}

struct Chunk<'a> {
    /// The type and the data, which the CRC covers.
    covered: &'a [u8],
    crc: [u8; 4],
}

impl<'a> Chunk<'a> {
    /// `None` if the chunk is not whole.
    fn take(rest: &mut &'a [u8]) -> Option<Self> {
        let (&len, after) = rest.split_first_chunk()?;
        let (covered, after) =
            after.split_at_checked((u32::from_be_bytes(len) as usize).checked_add(4)?)?;
        let (&crc, after) = after.split_first_chunk()?;
        *rest = after;
        Some(Self { covered, crc })
    }

    fn is_intact(&self) -> bool {
        crc32fast::hash(self.covered).to_be_bytes() == self.crc
    }
}

/// The type and the data of each whole chunk, up to the end marker.
pub(crate) fn chunks(file: &[u8]) -> impl Iterator<Item = (&[u8; 4], &[u8])> {
    let mut rest = file.get(8..).unwrap_or_default();
    std::iter::from_fn(move || Chunk::take(&mut rest)?.covered.split_first_chunk())
        .take_while(|(kind, _)| *kind != b"IEND")
}

impl<'a> Png<'a> {
    /// `None` for another kind, and for headers whose flaw the library will explain.
    pub(crate) fn read(file: &'a [u8]) -> Option<Self> {
        let mut rest = file.strip_prefix(b"\x89PNG\r\n\x1A\n")?;
        let header = Chunk::take(&mut rest).filter(Chunk::is_intact)?;
        let (&sides, &[8, colour_type, 0, 0, 0]) =
            header.covered.strip_prefix(b"IHDR")?.split_first_chunk::<8>()?
        else {
            return None;
        };
        let channels = match colour_type {
            0 => 1,
            4 => 2,
            2 => 3,
            6 => 4,
            _ => return None,
        };
        let [width, height] = bytemuck::cast::<_, [[u8; 4]; 2]>(sides).map(u32::from_be_bytes);
        // The limit keeps the sizes of buffers far from overflowing.
        if ![width, height].iter().all(|side| (1..1 << 24).contains(side)) {
            return None;
        }
        loop {
            match rest.get(4..8)? {
                b"IDAT" => break,
                b"tRNS" | b"eXIf" | b"acTL" | b"fcTL" | b"fdAT" => return None,
                // The others that start with a small letter say nothing about the pixels.
                [first, ..] if first & 0x20 != 0 => Chunk::take(&mut rest)?,
                _ => return None,
            };
        }
        Some(Self { size: Size::new(height as usize, width as usize), channels, rest })
    }

    pub(crate) fn is_seekable(&self) -> bool {
        self.rest.len() >= SEEKABLE_FROM
    }

    /// A filter type and the row's bytes.
    fn line_len(&self) -> usize {
        1 + self.size.width * self.channels
    }

    fn stream_len(&self) -> usize {
        self.rest.len() + inflate::INPUT_PADDING
    }

    fn lines_len(&self) -> usize {
        unfilter::input_len(self.size.height, self.line_len()) + inflate::OUTPUT_PADDING
    }

    /// Filters look up and to the left, so a region needs all that lies that way.
    fn layout(&self, region: Rect) -> Layout {
        let size = Size::new(region.bottom(), region.right());
        Layout { size, channels: self.channels, line_len: self.line_len() }
    }

    /// Joins the data chunks and pads them. Returns their length and a checksum of their CRCs.
    fn join_chunks(&self, stream: &mut [u8]) -> Result<(usize, u32), Error> {
        let (mut rest, mut len, mut checksum) = (self.rest, 0, 0u32);
        while rest.get(4..8).ok_or_else(truncated)? == b"IDAT" {
            let chunk = Chunk::take(&mut rest).ok_or_else(truncated)?;
            if !chunk.is_intact() {
                return Err(damaged("a chunk of its data fails its CRC"));
            }
            let data = &chunk.covered[4..];
            stream[len..][..data.len()].copy_from_slice(data);
            len += data.len();
            checksum = checksum.rotate_left(1).wrapping_add(u32::from_be_bytes(chunk.crc));
        }
        stream[len..][..inflate::INPUT_PADDING].fill(0);
        Ok((len, checksum))
    }
}

pub(crate) struct PngDecoder {
    isa: Isa,
    tables: Option<Box<Tables>>,
    stream: Scratch,
    lines: Scratch,
    pixels: Scratch,
    seek_points: Checked,
}

impl PngDecoder {
    pub(crate) fn new(isa: Isa) -> Self {
        let (tables, stream, lines, pixels, seek_points) = Default::default();
        Self { isa, tables, stream, lines, pixels, seek_points }
    }

    pub(crate) fn held_bytes(&self) -> usize {
        let buffers = [&self.stream, &self.lines, &self.pixels].map(Scratch::held_bytes);
        self.tables.as_deref().map_or(0, size_of_val) + buffers.iter().sum::<usize>()
    }

    pub(crate) fn memory_needed(png: &Png, region: Rect) -> usize {
        size_of::<Tables>() + png.stream_len() + png.lines_len() + png.layout(region).output_len()
    }

    /// The region, with the file's own channels.
    pub(crate) fn decode(&mut self, png: &Png, request: &Request) -> Result<Decoded<'_>, Error> {
        let stream = self.stream.take(png.stream_len())?;
        let (len, checksum) = png.join_chunks(stream)?;
        self.seek_points = checked(checksum);
        let is_checked = request.seek_points == Some(&self.seek_points);

        let layout = png.layout(request.region);
        let wanted = png.line_len() * if is_checked { layout.size.height } else { png.size.height };
        let tables = self.tables.get_or_insert_with(|| Box::new(Tables::EMPTY));
        let lines = self.lines.take(png.lines_len())?;
        let stream = &stream[..len + inflate::INPUT_PADDING];
        inflate::inflate(self.isa, stream, tables, lines, wanted)?;
        if lines[..wanted].iter().step_by(png.line_len()).any(|&filter| filter > unfilter::PAETH) {
            return Err(damaged("a row has an unknown filter"));
        }

        let pixels = self.pixels.take(layout.output_len())?;
        let rows = unfilter::unfilter(self.isa, layout, lines, pixels);
        let pixels =
            Pixels::strided(rows, DType::UInt8, layout.size, png.channels, layout.stride());
        Ok(Decoded {
            pixels: pixels.crop(request.region),
            new_seek_points: (png.is_seekable() && !is_checked).then_some(&self.seek_points),
        })
    }
}

fn damaged(cause: &str) -> Error {
    Error::damaged(Format::Png, cause)
}

fn truncated() -> Error {
    damaged("it is truncated")
}
