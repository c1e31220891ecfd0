//! `Text` fields.

use infeed_augment::Key;
use infeed_formats::FeatureKind;
use infeed_tensor::Size;

use super::workspace::Unfinished;
use super::{Sample, Workspace};
use crate::records::Features;
use crate::stats::Stage;
use crate::tokenizer::Encoder;
use crate::{Error, Result, Text};

/// The memory that tokenising takes for each byte of text, at most: copies, words and ids.
const SCRATCH_PER_BYTE: usize = 32;
/// That for a long web page.
pub(super) const LEAST_SCRATCH: usize = 1 << 20;

pub(super) struct TextReader {
    pub(super) spec: Text,
    /// Its place among the `Text` fields.
    pub(super) number: usize,
}

impl TextReader {
    /// The record's text. The key chooses one of several.
    pub(super) fn bytes<'a>(&self, features: &Features<'a>, key: Key) -> Result<&'a [u8]> {
        let name = &self.spec.feature;
        let texts = features.get_of_kind(name, &[FeatureKind::Bytes])?.filter(|it| it.len() > 1);
        match texts {
            None => features.only_bytes(name),
            Some(texts) if self.spec.random_choice => {
                Ok(texts.bytes().nth(key.rng().below(texts.len() as u64) as usize).unwrap_or(&[]))
            }
            Some(texts) => Err(Error::data(format!(
                "feature {:?} holds {} texts; set random_choice=true, or pick one as \"{name}[0]\"",
                features.stored_name(name),
                texts.len(),
            ))),
        }
    }

    /// Replaces `ids` with all those of a text.
    pub(super) fn encode(&self, bytes: &[u8], encoder: &Encoder, ids: &mut Vec<u32>) -> Result<()> {
        let bad = |cause| Error::data(format!("feature {:?} {cause}", self.spec.feature));
        let text = str::from_utf8(bytes).map_err(|error| {
            bad(format!("is not UTF-8 text, from byte {} on; store it so", error.valid_up_to()))
        })?;
        encoder.encode(text, ids).map_err(|cause| bad(format!("cannot be tokenised: {cause}")))
    }

    /// Leaves all of a sample's ids in the workspace.
    pub(super) fn tokenise(
        &self,
        sample: &Sample,
        key: Key,
        workspace: &mut Workspace,
    ) -> Result<()> {
        let (bytes, encoder) = (self.bytes(&sample.features, key)?, &sample.encoders[self.number]);
        workspace.stopwatch.lap(Stage::Parse);
        workspace.with_room(|workspace| -> Result<(), Unfinished> {
            let (held, needed) = (workspace.held_bytes(), bytes.len() * SCRATCH_PER_BYTE);
            workspace.reservation.cover(held, needed, || needed)?;
            Ok(self.encode(bytes, encoder, &mut workspace.buffers.token_ids)?)
        })?;
        workspace.stopwatch.lap(Stage::Op("Text"));
        Ok(())
    }

    pub(super) fn read(
        &self,
        sample: &Sample,
        key: Key,
        workspace: &mut Workspace,
        out: &mut [u8],
    ) -> Result<()> {
        self.tokenise(sample, key, workspace)?;
        let (ids, Text { feature, length, .. }) = (&mut workspace.buffers.token_ids, &self.spec);
        if self.spec.truncate {
            ids.drain(sample.encoders[self.number].excess(ids.len(), *length));
        }
        if ids.len() > *length {
            return Err(Error::data(format!(
                "feature {feature:?} has {} tokens, more than length={length}; raise that, or set \
                 truncate=true",
                ids.len()
            )));
        }
        let (tokens, padding) = out.split_at_mut(size_of_val(&ids[..]));
        tokens.copy_from_slice(bytemuck::cast_slice(ids));
        padding.as_chunks_mut().0.fill(sample.encoders[self.number].pad.to_ne_bytes());
        workspace.buffers.token_grid = Size::new(1, ids.len());
        Ok(())
    }
}

/// Fills a `TokenMask`, given the tokens that its leader left.
pub(super) fn write_mask(tokens: Size, out: &mut [u8]) {
    let (real, padding) = out.split_at_mut(tokens.area());
    real.fill(1);
    padding.fill(0);
}
