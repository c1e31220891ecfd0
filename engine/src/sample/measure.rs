//! The sizes of a record by which batches are made.

use infeed_augment::Key;
use infeed_codec::Decoder;

use super::packing::Packing;
use super::reader::Reader;
use super::source::Decoding;
use super::{FieldReader, Recipe, Sample};
use crate::order::RowRule;
use crate::records::{Features, Measure, UNKNOWN_SIZE};
use crate::tokenizer::Encoder;
use crate::{Error, Result};

/// The tokens in the field that is packed, before any truncation.
pub(crate) struct TokenCount<'a> {
    packing: &'a Packing,
    field: &'a FieldReader,
    encoders: &'a [Encoder],
}

/// An image's width over its height, as the bits of an `f32`.
pub(crate) struct ImageRatio<'a>(&'a Decoding);

impl Recipe {
    pub(crate) fn token_count<'a>(&'a self, encoders: &'a [Encoder]) -> Option<TokenCount<'a>> {
        let packing = self.packing.as_ref()?;
        Some(TokenCount { packing, field: &self.fields[packing.leader], encoders })
    }

    pub(crate) fn image_ratio(&self, name: &str) -> Option<ImageRatio<'_>> {
        let field = self.fields.iter().find(|field| field.name == name)?;
        field.reader.decodings().first().map(ImageRatio)
    }
}

impl<'a> TokenCount<'a> {
    pub(crate) fn name(&self) -> &'a str {
        &self.field.name
    }

    pub(crate) fn rule(&self) -> RowRule {
        self.packing.rule
    }

    /// How many of a record's tokens are packed, unless it is too long.
    pub(crate) fn fit(&self, len: u32) -> Option<u32> {
        self.packing.fit(len)
    }

    /// The same, with the reason.
    pub(crate) fn packed_len(&self, len: u32) -> Result<u32> {
        self.packing.packed_len(len)
    }
}

impl Measure for TokenCount<'_> {
    type Scratch = Vec<u32>;

    fn feature(&self) -> &str {
        &self.field.reader.features_read_as_stored()[0]
    }

    fn key(&self) -> Key {
        match &self.field.reader {
            Reader::Text(text) => self.encoders[text.number].length_key().named("text"),
            Reader::Numbers(numbers) => numbers.length_key(),
            // The row's length limits what a tensor may expand to.
            _ => Key::new(self.packing.rule.row_len.into()).named("tensor"),
        }
    }

    fn size(&self, features: &Features, ids: &mut Vec<u32>) -> Result<u32> {
        let len = match &self.field.reader {
            Reader::Text(text) => {
                let stored = text.bytes(features, Key::new(0))?;
                text.encode(stored, &self.encoders[text.number], ids).map(|()| ids.len())?
            }
            Reader::Numbers(numbers) => numbers.list_len(features)?,
            Reader::Tensor(tensor) => tensor.parse(features)?.shape[0],
            _ => unreachable!("only lists are packed"),
        };
        u32::try_from(len).ok().filter(|&len| len != UNKNOWN_SIZE).ok_or_else(|| {
            Error::data(format!("it has {len} tokens, too many to count; split the record"))
        })
    }
}

impl Measure for ImageRatio<'_> {
    type Scratch = Decoder;

    fn feature(&self) -> &str {
        &self.0.feature
    }

    fn key(&self) -> Key {
        let options = self.0.options;
        let key =
            Key::new(options.max_pixels).named("ratio").with(options.apply_exif_orientation.into());
        // Any image opens with up to four channels, and only some with more.
        if options.channels > 4 { key.with(options.channels as u64) } else { key }
    }

    fn size(&self, features: &Features, decoder: &mut Decoder) -> Result<u32> {
        let size = self.0.open(&Sample::bare(*features), decoder)?.size();
        Ok(((size.width as f64 / size.height as f64) as f32).to_bits())
    }
}
