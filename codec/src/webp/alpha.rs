//! The alpha of a lossy WebP: differences from a prediction, stored as they are or as the green of
//! a lossless image.

use infeed_tensor::{Rect, Size};

use super::{predict, truncated};
use crate::library::{self, LibraryImage};
use crate::scratch::{SLACK, Scratch};
use crate::{Error, Format};

#[derive(Default)]
pub(super) struct AlphaDecoder {
    lossless: Scratch,
    rows: Scratch,
}

impl AlphaDecoder {
    pub(super) fn held_bytes(&self) -> usize {
        self.lossless.held_bytes() + self.rows.held_bytes()
    }

    pub(super) fn memory_needed(chunk: &[u8], size: Size) -> usize {
        let (file, rows) = (chunk.len(), 2 * size.width);
        file + library::memory_needed(Format::WebP, size, file, 4 * size.area()) + SLACK + rows
    }

    /// Fills in the fourth channel of a region's pixels.
    pub(super) fn decode(
        &mut self,
        chunk: &[u8],
        (size, region): (Size, Rect),
        rgba: &mut [u8],
    ) -> Result<(), Error> {
        let (&methods, data) = chunk.split_first().ok_or_else(truncated)?;
        let (differences, spacing) = match methods % 4 {
            0 => (data.get(..size.area()).ok_or_else(truncated)?, 1),
            1 => {
                let file = lossless_file(data, size);
                let image = LibraryImage::open(&file, Format::WebP, false)?;
                (&image.decode(&mut self.lossless)?.bytes()[1..], 4)
            }
            _ => return Err(Error::damaged(Format::WebP, "its alpha has an unknown compression")),
        };
        let (mut above, mut row) = self.rows.take::<u8>(2 * size.width)?.split_at_mut(size.width);
        for y in 0..region.bottom() {
            let differences = differences[y * size.width * spacing..].iter().step_by(spacing);
            for (x, &difference) in differences.take(region.right()).enumerate() {
                row[x] = difference.wrapping_add(match (methods / 4 % 4, y, x) {
                    (0, ..) | (_, 0, 0) => 0,
                    (_, _, 0) | (2, 1.., _) => above[x],
                    (_, 0, _) | (1, ..) => row[x - 1],
                    _ => predict::level(
                        i16::from(row[x - 1]) + i16::from(above[x]) - i16::from(above[x - 1]),
                    ),
                });
            }
            if let Some(y) = y.checked_sub(region.top) {
                let pixels = &mut rgba.as_chunks_mut::<4>().0[y * region.width..][..region.width];
                pixels.iter_mut().zip(&row[region.left..]).for_each(|(out, &alpha)| out[3] = alpha);
            }
            (above, row) = (row, above);
        }
        Ok(())
    }
}

/// The chunk leaves out the headers of its lossless image, which here says that it has alpha.
fn lossless_file(data: &[u8], size: Size) -> Vec<u8> {
    let sides = (size.width - 1) | (size.height - 1) << 14 | 1 << 28;
    let [riff_len, len, sides] =
        [data.len() + 17, data.len() + 5, sides].map(|number| (number as u32).to_le_bytes());
    [b"RIFF", &riff_len[..], b"WEBPVP8L", &len, b"\x2F", &sides, data].concat()
}
