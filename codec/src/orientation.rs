//! EXIF orientation: how stored pixels are turned to stand upright.

use infeed_tensor::{Pixels, Rect, Size};

use crate::Error;
use crate::scratch::{SLACK, Scratch};

/// The stored image is mirrored along its own axes first, and then transposed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Orientation {
    mirror_rows: bool,
    mirror_columns: bool,
    transpose: bool,
}

impl Orientation {
    /// What a value of the EXIF tag stands for. One that has no meaning counts as upright.
    pub(crate) fn from_tag(tag: u64) -> Self {
        Self {
            mirror_rows: matches!(tag, 3 | 4 | 6 | 7),
            mirror_columns: matches!(tag, 2 | 3 | 7 | 8),
            transpose: matches!(tag, 5..=8),
        }
    }

    /// Whether the pixels are stored as they are shown.
    pub fn is_upright(self) -> bool {
        self == Self::default()
    }

    /// Where a point of the stored image is shown, both as `[x, y]` in fractions of the image.
    pub fn upright_position(self, [x, y]: [f64; 2]) -> [f64; 2] {
        let x = if self.mirror_columns { 1.0 - x } else { x };
        let y = if self.mirror_rows { 1.0 - y } else { y };
        if self.transpose { [y, x] } else { [x, y] }
    }

    pub(crate) fn upright_size(self, stored: Size) -> Size {
        if self.transpose { Size::new(stored.width, stored.height) } else { stored }
    }

    /// The largest power of two up to `most` that divides every mirrored side. Any larger would put
    /// a partial pixel first, and so shift the picture.
    pub(crate) fn max_reduction(self, stored: Size, most: usize) -> usize {
        let rows = if self.mirror_rows { stored.height } else { 0 };
        let columns = if self.mirror_columns { stored.width } else { 0 };
        1 << (rows | columns | most).trailing_zeros()
    }

    /// Where a region of the upright image lies in the stored one.
    pub(crate) fn stored_region(self, upright: Rect, stored: Size) -> Rect {
        let Rect { top, left, height, width } = upright;
        let mut region = upright;
        if self.transpose {
            region = Rect { top: left, left: top, height: width, width: height };
        }
        if self.mirror_rows {
            region.top = stored.height - region.bottom();
        }
        if self.mirror_columns {
            region.left = stored.width - region.right();
        }
        region
    }

    /// Turns stored pixels upright, copying them only if they are not.
    pub(crate) fn apply<'a>(
        self,
        stored: Pixels<'a>,
        scratch: &'a mut Scratch,
    ) -> Result<Pixels<'a>, Error> {
        if self.is_upright() {
            return Ok(stored);
        }
        let size = self.upright_size(stored.size());
        let len = stored.pixel_len();
        let upright = scratch.take(size.area() * len + SLACK)?;
        match len {
            1 => self.copy(stored, upright, 1),
            3 => self.copy(stored, upright, 3),
            _ => self.copy(stored, upright, len),
        }
        Ok(Pixels::packed(upright, stored.dtype(), size, stored.channels()))
    }

    /// Inlined so that the common pixel lengths are constants.
    #[inline(always)]
    fn copy(self, stored: Pixels, upright: &mut [u8], len: usize) {
        let Size { height, width } = stored.size();
        let (row_step, column_step) = if self.transpose { (1, height) } else { (width, 1) };
        for (y, row) in stored.rows().enumerate() {
            let y = if self.mirror_rows { height - 1 - y } else { y };
            for (x, pixel) in row.chunks_exact(len).enumerate() {
                let x = if self.mirror_columns { width - 1 - x } else { x };
                upright[(y * row_step + x * column_step) * len..][..len].copy_from_slice(pixel);
            }
        }
    }
}
