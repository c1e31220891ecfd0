//! A contact sheet of a batch: each sample as the model will get it, with its targets drawn on.

mod canvas;
mod caption;
mod tile;
mod values;

use infeed_engine::{Batch, Error, ErrorKind, Names, Pipeline, Result, Role};
use infeed_tensor::Array;

use canvas::{Canvas, GLYPH, LINE};
use tile::Picture;

const GAP: usize = 8;
const SHEET_WIDTH: usize = 1400;
const PAPER: [u8; 3] = [28, 28, 32];
const INK: [u8; 3] = [225, 225, 225];

/// Draws the first `samples` valid samples of one of the pipeline's batches, as a PNG file.
///
/// Masks are tinted, boxes outlined and labelled, keypoints dotted, and other fields written
/// underneath. Classes and tokens are shown by name.
pub fn preview(pipeline: &Pipeline, batch: &Batch, samples: usize) -> Result<Vec<u8>> {
    let fields = Shown::all_of(pipeline, |name| {
        batch.array(name).map(Values::Array).or(batch.bytes(name).map(Values::Strings))
    });
    Sheet { fields, valid: batch.valid(), ids: batch.ids() }.to_png(samples)
}

/// A batch's contents, wherever they are held.
pub struct Sheet<'a> {
    /// In the pipeline's order.
    pub fields: Vec<Shown<'a>>,
    /// For each slot, whether it holds a sample.
    pub valid: &'a [bool],
    /// For each slot, its record.
    pub ids: &'a [i64],
}

/// One field of a [`Sheet`].
pub struct Shown<'a> {
    name: &'a str,
    role: Role<'a>,
    values: Values<'a>,
    names: Names,
}

impl<'a> Shown<'a> {
    /// Those of a pipeline's fields that have values.
    pub fn all_of(
        pipeline: &'a Pipeline,
        values_of: impl Fn(&str) -> Option<Values<'a>>,
    ) -> Vec<Self> {
        let shown =
            |((name, role), names)| Some(Self { name, role, values: values_of(name)?, names });
        pipeline.roles().zip(pipeline.names()).filter_map(shown).collect()
    }
}

/// A field's values for all slots.
#[derive(Clone, Copy)]
pub enum Values<'a> {
    /// Numbers, with a row for each slot.
    Array(&'a Array),
    /// An equal number of strings for each slot.
    Strings(&'a [Vec<u8>]),
}

impl Sheet<'_> {
    /// Draws the first `samples` valid samples.
    pub fn to_png(&self, samples: usize) -> Result<Vec<u8>> {
        let slots: Vec<_> =
            (0..self.valid.len()).filter(|&slot| self.valid[slot]).take(samples).collect();
        let pictures: Vec<_> =
            self.fields.iter().flat_map(|field| Picture::all_of(field, &slots)).collect();
        if pictures.is_empty() || slots.is_empty() {
            let cause = if slots.is_empty() {
                "no valid sample"
            } else {
                "no Image or RawImage field, or only patches"
            };
            return Err(Error::new(
                ErrorKind::Spec,
                format!("there is nothing to preview: the batch has {cause}"),
            ));
        }
        let captions: Vec<_> = slots.iter().map(|&slot| caption::lines(self, slot)).collect();
        let width = pictures
            .iter()
            .map(|picture| picture.size().width + GAP)
            .sum::<usize>()
            .max(24 * GLYPH);
        let pictures_height =
            pictures.iter().map(|picture| picture.size().height).max().unwrap_or(0);
        let height = pictures_height + captions[0].len() * LINE + 2 * GAP;
        let columns = (SHEET_WIDTH / width).clamp(1, slots.len());
        let rows = slots.len().div_ceil(columns);
        let columns = slots.len().div_ceil(rows);

        let mut canvas = Canvas::new(GAP + rows * height, GAP + columns * width, PAPER);
        for (cell, (&slot, caption)) in slots.iter().zip(&captions).enumerate() {
            let (top, left) = (GAP + cell / columns * height, GAP + cell % columns * width);
            pictures.iter().fold(left, |left, picture| {
                canvas.paste(&picture.tile(self, slot), top, left);
                left + picture.size().width + GAP
            });
            for (number, line) in caption.iter().enumerate() {
                let line = caption::shortened(line, (width - GAP) / GLYPH);
                canvas.write(&line, top + pictures_height + GAP / 2 + number * LINE, left, INK);
            }
        }
        infeed_codec::encode_png(canvas.pixels())
            .map_err(|error| Error::new(ErrorKind::Spec, error))
    }
}
