//! How a TIFF stores its numbers: their type, and the strips or tiles that hold them.

use infeed_tensor::{DType, Rect, Size};
use tiff::tags::Tag;

use super::directory::{Directory, Values};
use super::{damaged, unsupported};
use crate::Error;

const IMAGE_DEPTH: Tag = Tag::Unknown(32_997);

pub(super) struct Layout<'a> {
    pub(super) size: Size,
    pub(super) bands: usize,
    pub(super) bits: usize,
    /// The type of a value, with fewer than 8 bits widened to a byte.
    pub(super) dtype: DType,
    /// The size of a strip or a tile. Both are called chunks.
    pub(super) chunk: Size,
    /// The bands in each chunk: all, or one if each has its own plane.
    pub(super) chunk_bands: usize,
    pub(super) offsets: Values<'a>,
    pub(super) lens: Values<'a>,
}

impl<'a> Layout<'a> {
    pub(super) fn read(tags: &Directory<'a>) -> Result<Self, Error> {
        let missing = |tag| damaged(format_args!("its tag {tag:?} is missing, cut off or wrong"));
        let positive = |tag, default: Option<u64>, most: u32| {
            let number = if tags.has(tag) { tags.number(tag) } else { default };
            let number = number.filter(|number| (1..=most.into()).contains(number));
            number.map(|number| number as usize).ok_or_else(|| missing(tag))
        };
        let side = |tag| positive(tag, None, u32::MAX);
        let size = Size::new(side(Tag::ImageLength)?, side(Tag::ImageWidth)?);
        let bands = positive(Tag::SamplesPerPixel, Some(1), u16::MAX.into())?;
        let bits = positive(Tag::BitsPerSample, Some(1), u16::MAX.into())?;
        if tags.number(IMAGE_DEPTH).is_some_and(|depth| depth > 1) {
            return Err(unsupported("a volume of several slices"));
        }

        let (chunk, [offsets, lens]) = if tags.has(Tag::TileOffsets) {
            let tile = Size::new(side(Tag::TileLength)?, side(Tag::TileWidth)?);
            (tile, [Tag::TileOffsets, Tag::TileByteCounts])
        } else {
            let rows = positive(Tag::RowsPerStrip, Some(u32::MAX.into()), u32::MAX)?;
            let strip = Size::new(rows.min(size.height), size.width);
            (strip, [Tag::StripOffsets, Tag::StripByteCounts])
        };
        Ok(Self {
            size,
            bands,
            bits,
            dtype: dtype(tags.number(Tag::SampleFormat).unwrap_or(1), bits)?,
            chunk,
            chunk_bands: if tags.number(Tag::PlanarConfiguration) == Some(2) { 1 } else { bands },
            offsets: tags.find(offsets).ok_or_else(|| missing(offsets))?,
            lens: tags.find(lens).ok_or_else(|| missing(lens))?,
        })
    }

    /// Bands and the margins of tiles cost as much to decode as pixels do, so they count too.
    pub(super) fn check_limit(&self, max_pixels: u64) -> Result<(), Error> {
        let Self { size, bands, chunk, .. } = *self;
        let cost = |height: usize, width: usize| {
            height as u128 * width as u128 * bands.div_ceil(4) as u128
        };
        let tiled = cost(
            size.height.next_multiple_of(chunk.height),
            size.width.next_multiple_of(chunk.width),
        );
        let what = if cost(size.height, size.width) > max_pixels.into() {
            match bands {
                ..=4 => size.to_string(),
                _ => format!("{size} with {bands} bands, and every 4 bands count as a pixel"),
            }
        } else if tiled > 4 * u128::from(max_pixels) + (1 << 24) {
            format!("stored in tiles of {chunk}")
        } else {
            return Ok(());
        };
        Err(Error::too_many_pixels(what, max_pixels))
    }

    /// The bytes that an area takes with this many values to a pixel.
    pub(super) fn bytes_of(size: Size, values: usize, dtype: DType) -> usize {
        size.height.saturating_mul(size.width).saturating_mul(values * dtype.size())
    }

    /// The chunks of one plane, down and across.
    fn grid(&self) -> (usize, usize) {
        (self.size.height.div_ceil(self.chunk.height), self.size.width.div_ceil(self.chunk.width))
    }

    /// Whether the lists of offsets and lengths have one entry for each chunk.
    pub(super) fn lists_every_chunk(&self) -> bool {
        let (down, across) = self.grid();
        let count = (down * across).saturating_mul(self.bands / self.chunk_bands);
        (self.offsets.len(), self.lens.len()) == (count, count)
    }

    /// The first band that a chunk holds, and the part of the image that it covers.
    pub(super) fn place(&self, index: usize) -> (usize, Rect) {
        let Self { size, chunk, .. } = *self;
        let (down, across) = self.grid();
        let (top, left) = (index / across % down * chunk.height, index % across * chunk.width);
        let (height, width) =
            (chunk.height.min(size.height - top), chunk.width.min(size.width - left));
        (index / across / down, Rect { top, left, height, width })
    }
}

fn dtype(sample_format: u64, bits: usize) -> Result<DType, Error> {
    // The fourth format is "undefined", which readers are to take as unsigned.
    Ok(match (sample_format, bits) {
        (1 | 4, 1..=8) => DType::UInt8,
        (1 | 4, 16) => DType::UInt16,
        (1 | 4, 32) => DType::UInt32,
        (1 | 4, 64) => DType::UInt64,
        (2, 8) => DType::Int8,
        (2, 16) => DType::Int16,
        (2, 32) => DType::Int32,
        (2, 64) => DType::Int64,
        (3, 16) => DType::Float16,
        (3, 32) => DType::Float32,
        (3, 64) => DType::Float64,
        (1..=4, _) => return Err(unsupported(format_args!("{bits}-bit samples"))),
        _ => return Err(unsupported("complex numbers")),
    })
}
