//! From a record, or several, to one slot of a batch.

mod black_and_white;
mod boxes;
mod cached;
mod cast;
mod coefficients;
mod deferred_mixing;
mod geometry;
mod image;
mod keypoints;
mod mask;
mod measure;
mod mixing;
mod numbers;
mod packing;
mod patches;
mod pixels;
mod raw_image;
mod reader;
mod rows;
mod scratch_pool;
mod serialized;
mod shared;
mod source;
mod stack;
mod stored_pixels;
mod strings;
mod text;
mod trace;
mod validation;
mod views;
mod workspace;

use std::sync::Arc;

use infeed_augment::Key;

pub(crate) use cached::{CachedSample, DecodedImage, DecodedSample};
pub(crate) use measure::{ImageRatio, TokenCount};
pub(crate) use mixing::{Group, Mixing};
use packing::Packing;
use pixels::PixelField;
use reader::Reader;
pub(crate) use scratch_pool::ScratchPool;
use shared::Sharing;
use source::Decoding;
pub(crate) use strings::STRING_OVERHEAD;
pub use trace::{Parameter, SampleInfo};
use views::Turn;
use workspace::MadePoints;
pub(crate) use workspace::{Buffers, Workspace};

use crate::records::Features;
use crate::tokenizer::Encoder;
use crate::{Dataset, Error, FieldShape, Result, Text};

/// A spec's fields, validated, with the shapes that they will have.
#[derive(Default)]
pub(crate) struct Recipe {
    /// In the order of reading: a field's followers come straight after it.
    fields: Vec<FieldReader>,
    shapes: Vec<FieldShape>,
    /// The name of each field of strings, and how many it has in a slot.
    strings: Vec<(String, usize)>,
    mixing: Option<Mixing>,
    /// The images and masks that the sample cache keeps decoded, each once.
    cached_decodings: Vec<Arc<Decoding>>,
    sharings: Vec<Sharing>,
    most_records: usize,
    packing: Option<Packing>,
    /// Under aspect buckets, this is the recipe for the first, and these are for the others.
    later_buckets: Vec<Recipe>,
}

struct FieldReader {
    name: String,
    reader: Reader,
    /// Its place in `shapes` or in `strings`.
    output: usize,
    is_follower: bool,
    /// Those of the image that it is or follows.
    views: Option<usize>,
}

/// A record on its way into a slot.
pub(crate) struct Sample<'a> {
    /// Its position among the slot's records. The first is the slot's own, which all fields read.
    pub(crate) part: usize,
    pub(crate) features: Features<'a>,
    /// Those of its images that are decoded already.
    pub(crate) images: &'a [DecodedImage],
    /// Each with its feature's position in `seek_features`.
    pub(crate) seek_points: &'a [(usize, Vec<u8>)],
    /// The root of its random choices; each field derives its own key from its name.
    pub(crate) key: Key,
    /// The stored names of the features that the record may have brought seek points for.
    pub(crate) seek_features: &'a [String],
    /// One for each `Text` field.
    pub(crate) encoders: &'a [Encoder],
}

/// Where a sample's values go.
pub(crate) trait Output {
    /// The slot's bytes in the tensor with this index in [`Recipe::shapes`].
    fn tensor(&mut self, index: usize) -> &mut [u8];
    /// The list to append to for the field with this index in [`Recipe::string_fields`].
    fn strings(&mut self, index: usize) -> &mut Vec<Vec<u8>>;
    /// The list to append the drawn parameters to, if anyone wants them.
    fn parameters(&mut self) -> Option<&mut Vec<Parameter>>;
}

impl Recipe {
    fn pixel_fields(&self) -> impl Iterator<Item = &PixelField> {
        self.fields.iter().filter_map(|field| field.reader.pixels())
    }

    fn text_fields(&self) -> impl Iterator<Item = (&str, &Text)> {
        self.fields.iter().filter_map(|field| match &field.reader {
            Reader::Text(text) => Some((field.name.as_str(), &text.spec)),
            _ => None,
        })
    }

    /// Reads the tokenizer of each `Text` field.
    pub(crate) fn open_encoders(&self) -> Result<Vec<Encoder>> {
        let open = |(name, text)| Encoder::open(text).map_err(|error| in_field(name, error));
        self.text_fields().map(open).collect()
    }

    /// The recipe for each aspect bucket, or just this one.
    pub(crate) fn buckets(&self) -> impl Iterator<Item = &Self> {
        std::iter::once(self).chain(&self.later_buckets)
    }

    pub(crate) fn of_bucket(&self, bucket: usize) -> &Self {
        bucket.checked_sub(1).map_or(self, |later| &self.later_buckets[later])
    }

    /// The most records that go into one slot, unless they are packed.
    pub(crate) fn most_records(&self) -> usize {
        self.most_records
    }

    /// The records that go into the slot that has this key. Fields that join several share them.
    pub(crate) fn records(&self, key: impl FnOnce() -> Key) -> usize {
        if self.most_records == 1 {
            return 1;
        }
        let key = key();
        let images = self.fields.iter().filter_map(|field| Some((field, field.reader.pixels()?)));
        let counts =
            images.flat_map(|(field, it)| field.turns(key).map(|turn| it.chain.records(turn.key)));
        counts.fold(1, usize::max)
    }

    /// The tensors of the global batch.
    pub(crate) fn shapes(&self) -> &[FieldShape] {
        &self.shapes
    }

    /// The name of each field of strings, and how many it has in a slot.
    pub(crate) fn string_fields(&self) -> impl Iterator<Item = (&str, usize)> {
        self.strings.iter().map(|(name, count)| (name.as_str(), *count))
    }

    /// The most memory that one slot's strings take beyond the record's own bytes.
    pub(crate) fn string_overhead(&self) -> usize {
        let overhead = |field: &FieldReader| match &field.reader {
            Reader::Strings(strings) => strings.overhead().saturating_mul(field.views.unwrap_or(1)),
            _ => 0,
        };
        self.fields.iter().map(overhead).sum()
    }

    /// Each `RecordIndex` field's name, its place among the tensors, and the dataset that it names.
    pub(crate) fn index_fields(&self) -> impl Iterator<Item = (&str, usize, Option<&Dataset>)> {
        self.fields.iter().filter_map(|FieldReader { name, reader, output, .. }| match reader {
            Reader::RecordIndex(of) => Some((name.as_str(), *output, of.as_deref())),
            _ => None,
        })
    }

    /// Whether a record may fill a slot differently from one time to the next, before any mixing.
    pub(crate) fn is_random(&self) -> bool {
        self.pixel_fields().any(|it| it.chain.is_random())
            || self.text_fields().any(|(_, text)| text.random_choice)
    }

    pub(crate) fn mixing(&self) -> Option<&Mixing> {
        self.mixing.as_ref()
    }

    /// The number of neighbouring slots that one worker must fill together.
    pub(crate) fn group_size(&self) -> usize {
        self.mixing().map_or(1, Mixing::group_size)
    }

    /// The scratch memory that a sample of the stated size needs, or a usual photo if none is.
    pub(crate) fn least_scratch(&self) -> usize {
        let fields = self.buckets().flat_map(|recipe| &recipe.fields);
        let for_lists = self.packing.as_ref().map_or(0, |it| it.least_scratch(self.fields.len()));
        fields.map(|field| field.reader.least_scratch()).max().unwrap_or(0) + for_lists
    }

    /// The features whose JPEGs are decoded through seek points.
    pub(crate) fn seekable_features(&self) -> impl Iterator<Item = &str> {
        self.fields.iter().flat_map(|field| field.reader.seekable_features()).map(String::as_str)
    }

    /// Checks that a record has every feature, of the right kind, without decoding any.
    pub(crate) fn check_features(&self, features: &Features) -> Result<()> {
        self.fields.iter().try_for_each(|FieldReader { name, reader, .. }| {
            reader.check_features(features).map_err(|error| in_field(name, error))
        })
    }

    /// Fills one slot of every field, from as many samples as it has [`records`](Self::records).
    pub(crate) fn fill(
        &self,
        samples: &[Sample],
        workspace: &mut Workspace,
        out: &mut impl Output,
    ) -> Result<()> {
        let key = samples[0].key;
        self.decode_shared(&samples[0], workspace);
        // Followers use what their leader leaves in the workspace, so they take each view with it.
        for family in self.fields.chunk_by(|_, next| next.is_follower) {
            for view in 0..family[0].views.unwrap_or(1) {
                for field @ FieldReader { name, reader, output, .. } in family {
                    workspace.part = 0;
                    let read = reader.read(samples, field.turn(key, view), workspace, out, *output);
                    read.map_err(|error| in_field(name, error))?;
                    if let Some((parameters, image)) = out.parameters().zip(reader.pixels()) {
                        let plans = image.collage(&mut workspace.buffers.plans);
                        parameters.extend(Parameter::all_of(&field.name_of_view(view), plans));
                    }
                }
            }
        }
        Ok(())
    }
}

impl<'a> Sample<'a> {
    /// A record that brings nothing but its features.
    pub(crate) fn bare(features: Features<'a>) -> Self {
        let (images, seek_points, seek_features, encoders) = Default::default();
        Self { part: 0, features, images, seek_points, key: Key::new(0), seek_features, encoders }
    }

    /// A feature's position among the seekable ones.
    fn seekable_position(&self, feature: &str) -> Option<usize> {
        let stored = self.features.stored_name(feature);
        self.seek_features.iter().position(|name| name == stored)
    }

    /// The seek points that came with the record, for the feature at that position.
    fn seek_points_of(&self, position: Option<usize>) -> Option<&[u8]> {
        self.seek_points.iter().find(|it| Some(it.0) == position).map(|it| it.1.as_slice())
    }

    /// Points that a decoder has made, if the feature has a position among the seekable ones.
    fn made(&self, store: Option<usize>, points: Option<&[u8]>) -> Option<MadePoints> {
        Some(MadePoints { part: self.part, store: store?, points: points?.to_vec() })
    }

    /// A decoder's complaint, as a bad record.
    fn in_feature(&self, feature: &str, error: infeed_codec::Error) -> Error {
        Error::of_pixels(&error, error.is_out_of_memory())
            .at(format_args!("feature {:?}", self.features.stored_name(feature)))
    }
}

pub(crate) fn in_field(name: &str, error: Error) -> Error {
    error.at(format_args!("field {name:?}"))
}
