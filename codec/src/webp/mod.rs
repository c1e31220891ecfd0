//! Lossy WebP, which is one key frame of VP8 (RFC 6386). The pixels equal libwebp's.
//!
//! ```text
//! header -> modes  ------------> predict -> planes -> filter -> colour -> pixels
//!        -> tokens -> transform ->                              alpha  ->
//! ```

mod alpha;
mod bools;
mod colour;
mod filter;
mod frame;
mod header;
mod modes;
mod planes;
mod predict;
mod shuffle;
mod tables;
mod tokens;
mod transform;

use alpha::AlphaDecoder;
use frame::{Extent, FrameDecoder};
use infeed_simd::Isa;
use infeed_tensor::{DType, Pixels, Rect, Size};

use crate::checked::{Checked, checked};
use crate::riff::{self, Chunk, number};
use crate::scratch::{SLACK, Scratch};
use crate::{Decoded, Error, Format, Request};

/// In a smaller file, stopping early saves less than keeping seek points costs.
const SEEKABLE_FROM: usize = 4 << 10;
/// The flags of an extended file.
const HAS_ALPHA: u8 = 16;
const IS_ANIMATED: u8 = 2;
/// Those that promise a chunk.
const PROMISES: [(u8, &[u8; 4]); 4] =
    [(32, b"ICCP"), (HAS_ALPHA, b"ALPH"), (8, b"EXIF"), (4, b"XMP ")];

/// A lossy WebP that is no animation.
pub(crate) struct WebP<'a> {
    file: &'a [u8],
    frame: Chunk<'a>,
    alpha: Option<&'a [u8]>,
    pub(crate) size: Size,
    pub(crate) channels: usize,
}

impl<'a> WebP<'a> {
    /// `None` for the files that are left to the library, which also explains malformed headers.
    pub(crate) fn read(file: &'a [u8]) -> Option<Self> {
        let find = |kind: &[u8; 4]| riff::chunks(file).find(|chunk| chunk.kind == kind);
        let (first, frame) = (riff::chunks(file).next()?, find(b"VP8 ")?);
        let size = header::size_of_frame(frame.data)?;
        let flags = match first.kind {
            b"VP8 " => 0,
            b"VP8X" => {
                let (&flags, sides) = (first.data.first()?, first.data.get(4..10)?);
                let canvas = Size::new(number(&sides[3..]) + 1, number(&sides[..3]) + 1);
                (canvas == size && flags & IS_ANIMATED == 0).then_some(flags)?
            }
            _ => return None,
        };
        if PROMISES.iter().any(|&(flag, kind)| flags & flag != 0 && find(kind).is_none()) {
            return None;
        }
        let has_alpha = flags & HAS_ALPHA != 0;
        let alpha = find(b"ALPH").filter(|_| has_alpha).map(|chunk| chunk.data);
        Some(Self { file, frame, alpha, size, channels: 3 + usize::from(has_alpha) })
    }

    pub(crate) fn is_seekable(&self) -> bool {
        self.file.len() >= SEEKABLE_FROM
    }

    fn output_len(&self, region: Rect) -> usize {
        region.size().area() * self.channels + SLACK
    }
}

pub(crate) struct WebPDecoder {
    isa: Isa,
    frame: FrameDecoder,
    alpha: AlphaDecoder,
    lines: Scratch,
    pixels: Scratch,
    checked: Checked,
}

impl WebPDecoder {
    pub(crate) fn new(isa: Isa) -> Self {
        let (frame, alpha, lines, pixels, checked) = Default::default();
        Self { isa, frame, alpha, lines, pixels, checked }
    }

    pub(crate) fn held_bytes(&self) -> usize {
        self.frame.held_bytes()
            + self.alpha.held_bytes()
            + self.lines.held_bytes()
            + self.pixels.held_bytes()
    }

    pub(crate) fn memory_needed(image: &WebP, region: Rect) -> usize {
        FrameDecoder::memory_needed(Extent::new(image.size, region))
            + image.alpha.map_or(0, |chunk| AlphaDecoder::memory_needed(chunk, image.size))
            + colour::lines_len(region) * size_of::<u16>()
            + image.output_len(region)
    }

    /// The region, with the file's own channels.
    pub(crate) fn decode(&mut self, image: &WebP, request: &Request) -> Result<Decoded<'_>, Error> {
        let points = image.is_seekable().then(|| {
            self.checked = checked(crc32fast::hash(image.file));
            &self.checked[..]
        });
        let (is_checked, region) =
            (points.is_some() && request.seek_points == points, request.region);
        let extent = Extent::new(image.size, region);
        let planes = self.frame.decode(self.isa, &image.frame, extent, is_checked)?;
        let lines = self.lines.take(colour::lines_len(region))?;
        let out = self.pixels.take(image.output_len(region))?;
        self.isa.vectorize(
            #[inline(always)]
            || match image.channels {
                3 => colour::to_rgb::<3>(&planes, (image.size, region), lines, out),
                _ => colour::to_rgb::<4>(&planes, (image.size, region), lines, out),
            },
        );
        if let Some(chunk) = image.alpha {
            self.alpha.decode(chunk, (image.size, region), out)?;
        }
        Ok(Decoded {
            pixels: Pixels::packed(out, DType::UInt8, region.size(), image.channels),
            new_seek_points: points.filter(|_| !is_checked),
        })
    }
}

fn truncated() -> Error {
    Error::damaged(Format::WebP, "it is truncated")
}
