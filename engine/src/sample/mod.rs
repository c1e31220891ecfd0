//! From one record to one slot of a batch.

mod cast;
mod numbers;
mod pixels;
mod stack;
mod strings;
mod tools;
mod trace;

use std::collections::BTreeMap;

use infeed_augment::Key;
use infeed_formats::SeekStore;

use numbers::NumberReader;
use pixels::PixelReader;
use strings::StringReader;
pub(crate) use tools::{Tools, Toolshed};
pub use trace::{Parameter, SampleInfo};

use crate::records::{Features, Records};
use crate::spec::{FieldKind, Spec, ensure};
use crate::{Error, FieldShape, Result};

/// No host has the memory for a larger batch, and sizes below this cannot overflow.
const MAX_BATCH_BYTES: usize = 1 << 46;

/// A spec's fields, validated, with the shapes that they will have.
pub(crate) struct Recipe {
    tensors: Vec<TensorField>,
    strings: Vec<StringReader>,
    shapes: Vec<FieldShape>,
}

struct TensorField {
    name: String,
    reader: Reader,
}

enum Reader {
    Pixels(Box<PixelReader>),
    Numbers(NumberReader),
}

/// A record on its way into a slot.
pub(crate) struct Sample<'a> {
    pub(crate) features: Features<'a>,
    pub(crate) id: u64,
    pub(crate) checksum: u32,
    /// The root of its random choices; each field derives its own key from its name.
    pub(crate) key: Key,
    pub(crate) seek_stores: &'a SeekStores,
}

/// The seek points of each feature that holds encoded images, by its stored name.
pub(crate) type SeekStores = BTreeMap<String, SeekStore>;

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
        let mut recipe = Self { tensors: Vec::new(), strings: Vec::new(), shapes: Vec::new() };
        for (name, field) in &spec.fields {
            recipe.add(spec, name, &field.0).map_err(|error| in_field(name, error))?;
        }
        Ok(recipe)
    }

    fn add(&mut self, spec: &Spec, name: &str, field: &FieldKind) -> Result<()> {
        ensure(
            name != "valid",
            "this name is taken by the flags that mark padding; choose another",
        )?;
        let max_pixels = spec.limits.max_image_pixels;
        let reader = match field {
            FieldKind::Image(image) => {
                Reader::Pixels(PixelReader::encoded(image, max_pixels)?.into())
            }
            FieldKind::RawImage(image) => Reader::Pixels(PixelReader::raw(image)?.into()),
            FieldKind::Int(int) => Reader::Numbers(NumberReader::ints(&int.0)?),
            FieldKind::Float(float) => Reader::Numbers(NumberReader::floats(&float.0)?),
            FieldKind::Bytes(bytes) => {
                check_shape(&[&[spec.batch_size], &bytes.shape[..]].concat())?;
                self.strings.push(StringReader::new(name, bytes));
                return Ok(());
            }
        };
        let (dtype, sample_shape) = match &reader {
            Reader::Pixels(pixels) => (pixels.chain.dtype(), pixels.chain.shape().to_vec()),
            Reader::Numbers(numbers) => (numbers.dtype(), numbers.shape()),
        };
        let shape = [&[spec.batch_size], &sample_shape[..]].concat();
        check_shape(&shape)?;
        self.shapes.push(FieldShape::new(name, dtype, shape));
        self.tensors.push(TensorField { name: name.into(), reader });
        Ok(())
    }

    /// The tensors of the global batch.
    pub(crate) fn shapes(&self) -> &[FieldShape] {
        &self.shapes
    }

    /// The bytes of one slot in each tensor.
    pub(crate) fn slot_lens(&self) -> Vec<usize> {
        let len = |field: &FieldShape| {
            field.shape()[1..].iter().product::<usize>() * field.dtype().size()
        };
        self.shapes.iter().map(len).collect()
    }

    /// The name of each field of strings, and how many it has in a slot.
    pub(crate) fn string_fields(&self) -> impl Iterator<Item = (&str, usize)> {
        self.strings.iter().map(|reader| (reader.name.as_str(), reader.count))
    }

    /// The scratch memory that a sample of the stated size needs, or a usual photo if none is.
    pub(crate) fn least_scratch(&self) -> usize {
        self.pixel_readers().map(PixelReader::least_scratch).sum()
    }

    pub(crate) fn open_seek_stores(&self, records: &Records) -> SeekStores {
        let features = self.pixel_readers().flat_map(PixelReader::encoded_features);
        let names = features.flat_map(|name| records.sources().iter().map(|s| s.stored_name(name)));
        names
            .map(|name| (name.into(), SeekStore::open(records.shards(), records.cache(), name)))
            .collect()
    }

    fn pixel_readers(&self) -> impl Iterator<Item = &PixelReader> {
        self.tensors.iter().filter_map(|field| match &field.reader {
            Reader::Pixels(reader) => Some(&**reader),
            _ => None,
        })
    }

    /// Checks that a record has every feature, of the right kind, without decoding any.
    pub(crate) fn check_features(&self, features: &Features) -> Result<()> {
        for TensorField { name, reader } in &self.tensors {
            let checked = match reader {
                Reader::Pixels(pixels) => pixels.check_features(features),
                Reader::Numbers(numbers) => numbers.feature(features).map(drop),
            };
            checked.map_err(|error| in_field(name, error))?;
        }
        self.strings.iter().try_for_each(|reader| {
            reader.feature(features).map(drop).map_err(|error| in_field(&reader.name, error))
        })
    }

    /// Fills one slot of every field.
    pub(crate) fn fill(
        &self,
        sample: &Sample,
        tools: &mut Tools,
        out: &mut impl Output,
    ) -> Result<()> {
        for (index, TensorField { name, reader }) in self.tensors.iter().enumerate() {
            let filled = match reader {
                Reader::Numbers(numbers) => numbers.read(&sample.features, out.tensor(index)),
                Reader::Pixels(pixels) => pixels
                    .read(sample, sample.key.named(name), tools, out.tensor(index))
                    .map(|()| {
                        if let Some(parameters) = out.parameters() {
                            parameters.extend(Parameter::all_of(name, &tools.plan));
                        }
                    }),
            };
            filled.map_err(|error| in_field(name, error))?;
        }
        for (index, reader) in self.strings.iter().enumerate() {
            let filled = reader.read(&sample.features, out.strings(index));
            filled.map_err(|error| in_field(&reader.name, error))?;
        }
        Ok(())
    }
}

fn in_field(name: &str, error: Error) -> Error {
    error.at(format_args!("field {name:?}"))
}

fn check_shape(shape: &[usize]) -> Result<()> {
    ensure(!shape.contains(&0), "every axis of a shape must be at least 1")?;
    let values = shape.iter().try_fold(1usize, |values, &axis| values.checked_mul(axis));
    ensure(
        values.is_some_and(|values| values <= MAX_BATCH_BYTES),
        format_args!("a batch of shape {shape:?} fits in no memory; lower batch_size or the shape"),
    )
}

/// How many of a list's `len` values go into `shape`, whose first axis may be padded or cut.
fn values_kept(feature: &str, len: usize, shape: &[usize], truncate: bool) -> Result<usize> {
    let capacity: usize = shape.iter().product();
    let row: usize = shape.iter().skip(1).product();
    let cause = if len > capacity && !truncate {
        match shape {
            [] => format!("not one; give shape={len} or more"),
            _ => format!("more than shape {shape:?} takes; enlarge it, or set truncate=true"),
        }
    } else if !len.is_multiple_of(row) {
        format!("which are not whole rows of shape {shape:?}; check the shape")
    } else {
        return Ok(len.min(capacity));
    };
    Err(Error::data(format!("feature {feature:?} holds {len} values, {cause}")))
}
