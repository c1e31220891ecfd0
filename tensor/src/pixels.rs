//! Borrowed images: what decoders produce and augmentations read.

use std::fmt;

use crate::DType;

/// An image's extent in pixels.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Size {
    /// Rows.
    pub height: usize,
    /// Columns.
    pub width: usize,
}

impl Size {
    /// A size, height first as in array shapes.
    pub const fn new(height: usize, width: usize) -> Self {
        Self { height, width }
    }

    /// The number of pixels.
    pub const fn area(self) -> usize {
        self.height.saturating_mul(self.width)
    }
}

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}x{}", self.height, self.width)
    }
}

/// A rectangle of whole pixels.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Rect {
    /// The first row.
    pub top: usize,
    /// The first column.
    pub left: usize,
    /// Rows.
    pub height: usize,
    /// Columns.
    pub width: usize,
}

impl Rect {
    /// All of an image.
    pub const fn whole(size: Size) -> Self {
        Self { top: 0, left: 0, height: size.height, width: size.width }
    }

    /// The extent.
    pub const fn size(self) -> Size {
        Size::new(self.height, self.width)
    }

    /// The row after the last.
    pub const fn bottom(self) -> usize {
        self.top.saturating_add(self.height)
    }

    /// The column after the last.
    pub const fn right(self) -> usize {
        self.left.saturating_add(self.width)
    }

    /// Whether the rectangle lies within an image of `size`.
    pub const fn fits(self, size: Size) -> bool {
        self.bottom() <= size.height && self.right() <= size.width
    }
}

/// Rows of interleaved channels, which may have gaps between them.
///
/// The bytes need not be aligned for their type: raw pixels are read in place from a record.
#[derive(Clone, Copy)]
pub struct Pixels<'a> {
    bytes: &'a [u8],
    dtype: DType,
    size: Size,
    channels: usize,
    stride: usize,
}

impl<'a> Pixels<'a> {
    /// Rows that follow each other with no gap. Panics if `bytes` is too short.
    pub fn packed(bytes: &'a [u8], dtype: DType, size: Size, channels: usize) -> Self {
        Self::strided(bytes, dtype, size, channels, size.width * channels * dtype.size())
    }

    /// Rows that start `stride` bytes apart. Panics if `bytes` is too short.
    pub fn strided(
        bytes: &'a [u8],
        dtype: DType,
        size: Size,
        channels: usize,
        stride: usize,
    ) -> Self {
        let pixels = Self { bytes, dtype, size, channels, stride };
        assert!(pixels.row_len() <= stride, "rows must not overlap");
        assert!(
            size.height == 0 || (size.height - 1) * stride + pixels.row_len() <= bytes.len(),
            "the bytes must hold every row"
        );
        pixels
    }

    /// The part inside `rect`, without a copy. Panics if it does not fit.
    pub fn crop(self, rect: Rect) -> Self {
        assert!(rect.fits(self.size), "the crop must lie inside the image");
        let start = rect.top * self.stride + rect.left * self.pixel_len();
        Self { bytes: &self.bytes[start.min(self.bytes.len())..], size: rect.size(), ..self }
    }

    /// The type of each value.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// The extent.
    pub fn size(&self) -> Size {
        self.size
    }

    /// Values per pixel.
    pub fn channels(&self) -> usize {
        self.channels
    }

    /// Bytes per pixel.
    pub fn pixel_len(&self) -> usize {
        self.channels * self.dtype.size()
    }

    /// Bytes per row, without the gap.
    pub fn row_len(&self) -> usize {
        self.size.width * self.pixel_len()
    }

    /// Bytes from the start of one row to the start of the next.
    pub fn stride(&self) -> usize {
        self.stride
    }

    /// Everything from the first pixel on, gaps and any slack after the last row included.
    pub fn bytes(&self) -> &'a [u8] {
        self.bytes
    }

    /// Row `y`.
    #[inline]
    pub fn row(&self, y: usize) -> &'a [u8] {
        &self.bytes[y * self.stride..][..self.row_len()]
    }

    /// The rows from top to bottom.
    pub fn rows(self) -> impl DoubleEndedIterator<Item = &'a [u8]> + ExactSizeIterator {
        (0..self.size.height).map(move |y| self.row(y))
    }

    /// A packed copy.
    pub fn to_vec(self) -> Vec<u8> {
        self.rows().collect::<Vec<_>>().concat()
    }
}
