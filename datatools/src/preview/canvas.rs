//! An RGB picture to draw on. Whatever falls outside it is clipped.

use font8x8::legacy::BASIC_LEGACY;
use infeed_tensor::{DType, Pixels, Rect, Size};

/// The side of a character, and the distance between lines.
pub(super) const GLYPH: usize = 8;
pub(super) const LINE: usize = 11;

pub(super) type Colour = [u8; 3];

pub(super) struct Canvas {
    size: Size,
    pixels: Vec<Colour>,
}

impl Canvas {
    pub(super) fn new(height: usize, width: usize, colour: Colour) -> Self {
        Self { size: Size::new(height, width), pixels: vec![colour; height * width] }
    }

    pub(super) fn pixels(&self) -> Pixels<'_> {
        Pixels::packed(self.pixels.as_flattened(), DType::UInt8, self.size, 3)
    }

    pub(super) fn set(&mut self, y: usize, x: usize, colour: Colour) {
        if y < self.size.height && x < self.size.width {
            self.pixels[y * self.size.width + x] = colour;
        }
    }

    pub(super) fn fill(&mut self, rect: Rect, colour: Colour) {
        for y in rect.top..rect.bottom().min(self.size.height) {
            (rect.left..rect.right().min(self.size.width)).for_each(|x| self.set(y, x, colour));
        }
    }

    /// Draws the innermost two pixels of a rectangle's border.
    pub(super) fn outline(&mut self, rect: Rect, colour: Colour) {
        let (height, width) = (rect.height.min(2), rect.width.min(2));
        self.fill(Rect { height, ..rect }, colour);
        self.fill(Rect { width, ..rect }, colour);
        self.fill(Rect { top: rect.bottom() - height, height, ..rect }, colour);
        self.fill(Rect { left: rect.right() - width, width, ..rect }, colour);
    }

    pub(super) fn paste(&mut self, other: &Self, top: usize, left: usize) {
        for (y, row) in other.pixels.chunks(other.size.width).enumerate() {
            row.iter().enumerate().for_each(|(x, &colour)| self.set(top + y, left + x, colour));
        }
    }

    /// Writes a line of text. The font has ASCII only, and shows other characters as `?`.
    pub(super) fn write(&mut self, text: &str, top: usize, left: usize, colour: Colour) {
        for (column, character) in text.chars().enumerate() {
            let glyph =
                BASIC_LEGACY.get(character as usize).unwrap_or(&BASIC_LEGACY[usize::from(b'?')]);
            for (y, bits) in glyph.iter().enumerate() {
                for x in (0..GLYPH).filter(|x| bits >> x & 1 == 1) {
                    self.set(top + y, left + column * GLYPH + x, colour);
                }
            }
        }
    }
}
