//! From one record to one slot of a batch.

mod boxes;
mod cached;
mod cast;
mod coefficients;
mod deferred_mixing;
mod image;
mod mask;
mod mixing;
mod numbers;
mod pixels;
mod raw_image;
mod reader;
mod rows;
mod scratch_pool;
mod serialized;
mod source;
mod stack;
mod strings;
mod trace;
mod workspace;

use std::sync::Arc;

use infeed_augment::Key;

pub(crate) use cached::{CachedSample, DecodedImage, DecodedSample};
pub(crate) use mixing::{Group, Mixing};
use reader::{PARTNER_NEEDS_NUMBERS, Reader};
pub(crate) use scratch_pool::ScratchPool;
use source::Decoding;
pub(crate) use strings::STRING_OVERHEAD;
pub use trace::{Parameter, SampleInfo};
pub(crate) use workspace::{Buffers, Workspace};

use crate::records::Features;
use crate::spec::{FieldKind, Spec, ensure};
use crate::{Dataset, Error, FieldShape, Result};

/// No host has the memory for more values, and sizes below this cannot overflow.
const MAX_BATCH_VALUES: usize = 1 << 46;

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
}

struct FieldReader {
    name: String,
    reader: Reader,
    /// Its place in `shapes` or in `strings`.
    output: usize,
}

/// A record on its way into a slot.
pub(crate) struct Sample<'a> {
    pub(crate) features: Features<'a>,
    /// Those of its images that are decoded already.
    pub(crate) images: &'a [DecodedImage],
    /// Each with its feature's position in `seek_features`.
    pub(crate) seek_points: &'a [(usize, Vec<u8>)],
    /// The root of its random choices; each field derives its own key from its name.
    pub(crate) key: Key,
    /// The stored names of the features that the record may have brought seek points for.
    pub(crate) seek_features: &'a [String],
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
    /// Validates the spec and infers the batch's shapes, without touching any data.
    pub(crate) fn new(spec: &Spec) -> Result<Self> {
        spec.check()?;
        let mut recipe = Self::default();
        recipe.add_followers(spec, None)?;
        if let Some((name, field)) =
            spec.fields.iter().find(|(name, _)| recipe.fields.iter().all(|f| f.name != **name))
        {
            let leader = field.0.follows().unwrap_or_default();
            let cause = match field.0 {
                FieldKind::MixPartner(_) => PARTNER_NEEDS_NUMBERS.into(),
                _ => format!(
                    "it follows {leader:?}, which is not the name of an image or of boxes on one"
                ),
            };
            return Err(in_field(name, Error::spec(cause)));
        }
        // Outputs keep the spec's order, whatever the order of reading.
        recipe.shapes.sort_by_key(|shape| spec.fields.get_index_of(shape.name()));
        for field in &mut recipe.fields {
            let tensor = recipe.shapes.iter().position(|shape| shape.name() == field.name);
            field.output = tensor.unwrap_or(field.output);
        }
        let needs_mix =
            |it: &&FieldReader| matches!(it.reader, Reader::MixPartner { .. } | Reader::MixWeight);
        if let (None, Some(field)) = (spec.mix, recipe.fields.iter().find(needs_mix)) {
            let cause = "the pipeline has no mix; set one, or remove the field";
            return Err(in_field(&field.name, Error::spec(cause)));
        }
        let mixing = spec.mix.map(|mix| Mixing::new(mix, &recipe.fields, &recipe.shapes));
        recipe.mixing = mixing.transpose().map_err(|error| error.at("mix"))?;
        ensure(
            spec.batch_size.is_multiple_of(recipe.group_size()),
            format_args!(
                "batch_size must be a multiple of the mix's group_size, {}",
                recipe.group_size()
            ),
        )?;
        Ok(recipe)
    }

    /// Adds the fields that follow the one at `leader`, or none, each with its own followers.
    fn add_followers(&mut self, spec: &Spec, leader: Option<usize>) -> Result<()> {
        for (name, field) in &spec.fields {
            if field.0.follows() != leader.map(|leader| self.fields[leader].name.as_str()) {
                continue;
            }
            let checked = ensure(
                name != "valid",
                "this name is taken by the flags that mark padding; choose another",
            )
            .and_then(|()| {
                Reader::new(
                    &field.0,
                    leader.map(|leader| &self.fields[leader].reader),
                    &spec.limits,
                )
            })
            .and_then(|made| {
                check_shape(&[&[spec.batch_size], &made.2[..]].concat()).and(Ok(made))
            });
            let (reader, dtype, shape) = checked.map_err(|error| in_field(name, error))?;
            for decoding in reader.decodings().iter().filter(|it| !it.may_reduce) {
                if self.cached_decodings.iter().all(|other| **other != *decoding) {
                    self.cached_decodings.push(Arc::new(decoding.clone()));
                }
            }
            self.fields.push(FieldReader {
                name: name.clone(),
                reader,
                output: self.strings.len(),
            });
            match dtype {
                Some(dtype) => self.shapes.push(FieldShape::new(
                    name,
                    dtype,
                    [vec![spec.batch_size], shape].concat(),
                )),
                None => self.strings.push((name.clone(), shape.iter().product())),
            }
            self.add_followers(spec, Some(self.fields.len() - 1))?;
        }
        Ok(())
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
            Reader::Strings(strings) => strings.overhead(),
            _ => 0,
        };
        self.fields.iter().map(overhead).sum()
    }

    /// Each `RecordIndex` field's name, its place among the tensors, and the dataset that it names.
    pub(crate) fn index_fields(&self) -> impl Iterator<Item = (&str, usize, Option<&Dataset>)> {
        self.fields.iter().filter_map(|FieldReader { name, reader, output }| match reader {
            Reader::RecordIndex(of) => Some((name.as_str(), *output, of.as_deref())),
            _ => None,
        })
    }

    /// Whether a record may fill a slot differently from one time to the next, before any mixing.
    pub(crate) fn is_random(&self) -> bool {
        self.fields.iter().filter_map(|it| it.reader.pixels()).any(|it| it.chain.is_random())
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
        self.fields.iter().map(|field| field.reader.least_scratch()).max().unwrap_or(0)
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

    /// Fills one slot of every field.
    pub(crate) fn fill(
        &self,
        sample: &Sample,
        workspace: &mut Workspace,
        out: &mut impl Output,
    ) -> Result<()> {
        for FieldReader { name, reader, output } in &self.fields {
            let read = reader.read(sample, sample.key.named(name), workspace, out, *output);
            read.map_err(|error| in_field(name, error))?;
            if let Some(parameters) = out.parameters().filter(|_| reader.pixels().is_some()) {
                parameters.extend(Parameter::all_of(name, &workspace.buffers.plan));
            }
        }
        Ok(())
    }
}

impl Sample<'_> {
    /// A feature's position among the seekable ones.
    fn seekable_position(&self, feature: &str) -> Option<usize> {
        let stored = self.features.stored_name(feature);
        self.seek_features.iter().position(|name| name == stored)
    }

    /// The seek points that came with the record, for the feature at that position.
    fn seek_points_of(&self, position: Option<usize>) -> Option<&[u8]> {
        self.seek_points.iter().find(|it| Some(it.0) == position).map(|it| it.1.as_slice())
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

fn check_shape(shape: &[usize]) -> Result<()> {
    ensure(!shape.contains(&0), "every axis of a shape must be at least 1")?;
    let values = shape.iter().try_fold(1usize, |values, &axis| values.checked_mul(axis));
    ensure(
        values.is_some_and(|values| values <= MAX_BATCH_VALUES),
        format_args!("the shape {shape:?} fits in no memory; lower batch_size or the shape"),
    )
}
