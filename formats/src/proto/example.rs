//! Reading `tf.train.Example` in place.
//!
//! ```text
//! Example  { Features features = 1 }
//! Features { repeated Entry { string name = 1; Feature feature = 2 } = 1 }
//! Feature  { oneof { BytesList = 1; FloatList = 2; Int64List = 3 } }
//! *List    { repeated value = 1 }
//!
//! SequenceExample { Features context = 1; FeatureLists lists = 2 }
//! FeatureLists    { repeated Entry { string name = 1; Steps steps = 2 } = 1 }
//! Steps           { repeated Feature = 1 }
//! ```
//!
//! Protobuf lets a message come in several pieces, which merge: the last entry for a name wins,
//! lists of one kind join, and a list of another kind starts afresh.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::ControlFlow;

use super::builder::put_bytes;
use super::varints;
use super::wire::{self, Encoding, Fields, Malformed, Value};
use crate::Cell;

/// Why a payload is not a `tf.train.Example`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the record is not a tf.train.Example: {0}")]
pub struct ExampleError(Malformed);

/// Which list a feature holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum FeatureKind {
    /// Byte strings.
    Bytes = 1,
    /// 32-bit floats.
    Float = 2,
    /// 64-bit integers.
    Int = 3,
}

impl FeatureKind {
    /// As reports and manifests spell it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Bytes => "bytes",
            Self::Float => "float",
            Self::Int => "int",
        }
    }

    fn of_field(number: u32) -> Option<Self> {
        [Self::Bytes, Self::Float, Self::Int].into_iter().find(|&kind| kind as u32 == number)
    }
}

/// A well-formed `tf.train.Example`, borrowed from its record. Of a `SequenceExample`, this is
/// the context.
#[derive(Clone, Copy, Debug)]
pub struct Example<'a>(&'a [u8]);

impl<'a> Example<'a> {
    /// Checks the whole message, so that nothing can fail afterwards. Allocates nothing.
    pub fn parse(payload: &'a [u8]) -> Result<Self, ExampleError> {
        wire::for_each(payload, 1, |features| {
            wire::for_each(features.bytes()?, 1, |entry| check_entry(entry.bytes()?))
        })
        .map_err(ExampleError)?;
        Ok(Self(payload))
    }

    /// Like [`parse`](Self::parse), but not for other messages, which can parse as having no features.
    pub fn recognise(payload: &'a [u8]) -> Option<Self> {
        let example = Self::parse(payload).ok()?;
        (payload.len() <= 4 || example.iter().chain(example.sequences()).next().is_some())
            .then_some(example)
    }

    /// The feature with this name. Allocates nothing.
    pub fn get(&self, name: &str) -> Option<Feature<'a>> {
        self.entries().filter(|entry| name_of(entry) == name.as_bytes()).last().map(Feature::new)
    }

    /// Every feature once, sorted by name.
    pub fn iter(&self) -> impl Iterator<Item = (&'a str, Feature<'a>)> + use<'a> {
        let mut features = BTreeMap::new();
        for entry in self.entries() {
            features
                .insert(str::from_utf8(name_of(entry)).unwrap_or_default(), Feature::new(entry));
        }
        features.into_iter()
    }

    /// A `SequenceExample`'s list with this name, as one feature with its steps end to end. A list
    /// that is malformed, or whose steps differ in kind, counts as absent.
    pub fn sequence(&self, name: &str) -> Option<Feature<'a>> {
        let named = self.sequence_entries().filter(|entry| name_of(entry) == name.as_bytes());
        named.last().and_then(Feature::joined)
    }

    /// Every [`sequence`](Self::sequence) once, sorted by name.
    pub fn sequences(&self) -> impl Iterator<Item = (&'a str, Feature<'a>)> + use<'a> {
        let named = |entry| Some((str::from_utf8(name_of(entry)).ok()?, entry));
        let last: BTreeMap<_, _> = self.sequence_entries().filter_map(named).collect();
        last.into_iter().filter_map(|(name, entry)| Some((name, Feature::joined(entry)?)))
    }

    /// What to append to another serialised example to give it this one's sequences.
    pub fn encoded_sequences(&self) -> Vec<u8> {
        let mut out = Vec::new();
        wire::nested(self.0, 2).for_each(|lists| put_bytes(&mut out, 2, lists));
        out
    }

    /// A serialised example of only those features and sequences whose names are among these.
    pub fn subset(&self, names: &[&str]) -> Vec<u8> {
        let mut out = Vec::new();
        for number in [1, 2] {
            let mut kept = Vec::new();
            wire::nested(self.0, number.into())
                .flat_map(|entries| wire::nested(entries, 1))
                .filter(|entry| names.iter().any(|name| name.as_bytes() == name_of(entry)))
                .for_each(|entry| put_bytes(&mut kept, 1, entry));
            put_bytes(&mut out, number, &kept);
        }
        out.shrink_to_fit();
        out
    }

    fn sequence_entries(&self) -> impl Iterator<Item = &'a [u8]> + use<'a> {
        wire::nested(self.0, 2).flat_map(|lists| wire::nested(lists, 1))
    }

    fn entries(&self) -> impl Iterator<Item = &'a [u8]> + use<'a> {
        wire::nested(self.0, 1).flat_map(|features| wire::nested(features, 1))
    }
}

fn name_of(entry: &[u8]) -> &[u8] {
    wire::nested(entry, 1).last().unwrap_or_default()
}

fn check_entry(entry: &[u8]) -> Result<(), Malformed> {
    Fields(entry).try_for_each(|field| match field? {
        (1, name) => str::from_utf8(name.bytes()?).map(drop).or(Err("a name is not UTF-8")),
        (2, feature) => check_feature(feature.bytes()?),
        _ => Ok(()),
    })
}

fn check_feature(feature: &[u8]) -> Result<(), Malformed> {
    Fields(feature).try_for_each(|field| {
        let (number, list) = field?;
        let Some(kind) = FeatureKind::of_field(number) else { return Ok(()) };
        wire::for_each(list.bytes()?, 1, |value| check_values(kind, value))
    })
}

/// Checks one field of a list, which holds one value or many packed ones.
fn check_values(kind: FeatureKind, value: Value) -> Result<(), Malformed> {
    match (kind, value) {
        (FeatureKind::Bytes, Value::Bytes(_))
        | (FeatureKind::Float, Value::Number(Encoding::Fixed32, _))
        | (FeatureKind::Int, Value::Number(Encoding::Varint, _)) => Ok(()),
        (FeatureKind::Float, Value::Bytes(packed)) if packed.len().is_multiple_of(4) => Ok(()),
        (FeatureKind::Float, Value::Bytes(_)) => Err(wire::CUT_SHORT),
        (FeatureKind::Int, Value::Bytes(packed)) => varints::check(packed),
        _ => Err(wire::WRONG_TYPE),
    }
}

/// How many values a field holds that has passed [`check_values`].
fn count(kind: FeatureKind, value: Value) -> usize {
    match (kind, value) {
        (FeatureKind::Float, Value::Bytes(packed)) => packed.len() / 4,
        (FeatureKind::Int, Value::Bytes(packed)) => varints::count(packed),
        _ => 1,
    }
}

/// One feature's list of values. Asked for another kind than it has, it yields nothing.
#[derive(Clone, Copy)]
pub struct Feature<'a> {
    entry: &'a [u8],
    kind: Option<FeatureKind>,
    /// How many of the entry's lists a later one of another kind has overridden.
    overridden: usize,
    is_sequence: bool,
}

impl<'a> Feature<'a> {
    fn new(entry: &'a [u8]) -> Self {
        let mut feature = Self { entry, kind: None, overridden: 0, is_sequence: false };
        for (position, (kind, _)) in lists(entry, false).enumerate() {
            if feature.kind != Some(kind) {
                (feature.kind, feature.overridden) = (Some(kind), position);
            }
        }
        feature
    }

    fn joined(entry: &'a [u8]) -> Option<Self> {
        let check_steps = |steps| wire::for_each(steps, 1, |step| check_feature(step.bytes()?));
        wire::for_each(entry, 2, |steps| check_steps(steps.bytes()?)).ok()?;
        let mut kinds = lists(entry, true).map(|(kind, _)| kind);
        let kind = kinds.next();
        let feature = Self { entry, kind, overridden: 0, is_sequence: true };
        kinds.all(|next| Some(next) == kind).then_some(feature)
    }

    /// The number of steps, if this is a sequence.
    pub fn steps(&self) -> Option<usize> {
        let steps = wire::nested(self.entry, 2).flat_map(|steps| wire::nested(steps, 1));
        self.is_sequence.then(|| steps.count())
    }

    /// Which list it holds; `None` if it holds none.
    pub fn kind(&self) -> Option<FeatureKind> {
        self.kind
    }

    /// The number of values.
    pub fn len(&self) -> usize {
        let Some(kind) = self.kind else { return 0 };
        self.values(kind).map(|value| count(kind, value)).sum()
    }

    /// Whether there are no values.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The byte strings.
    pub fn bytes(&self) -> impl Iterator<Item = &'a [u8]> + Clone + use<'a> {
        self.values(FeatureKind::Bytes).filter_map(|value| value.bytes().ok())
    }

    /// The floats.
    pub fn floats(&self) -> impl Iterator<Item = f32> + Clone + use<'a> {
        self.values(FeatureKind::Float)
            .flat_map(|value| value.numbers(Encoding::Fixed32).map_while(Result::ok))
            .map(|bits| f32::from_bits(bits as u32))
    }

    /// The integers.
    pub fn ints(&self) -> impl Iterator<Item = i64> + Clone + use<'a> {
        self.values(FeatureKind::Int)
            .flat_map(|value| value.numbers(Encoding::Varint).map_while(Result::ok))
            .map(|bits| bits as i64)
    }

    /// The values, of whichever kind.
    pub fn cells(&self) -> impl Iterator<Item = Cell<'a>> + Clone + use<'a> {
        let floats = self.floats().map(|number| Cell::Float(number.into()));
        self.ints().map(Cell::Int).chain(floats).chain(self.bytes().map(Cell::Text))
    }

    /// Calls `visit` with the [`floats`](Self::floats), some at a time, which is faster.
    pub fn visit_floats<B>(
        &self,
        mut visit: impl FnMut(&[f32]) -> ControlFlow<B>,
    ) -> ControlFlow<B> {
        let mut floats = [0.0; 64];
        self.values(FeatureKind::Float).try_for_each(|value| match value {
            Value::Bytes(packed) => {
                packed.as_chunks().0.chunks(floats.len()).try_for_each(|some| {
                    floats
                        .iter_mut()
                        .zip(some)
                        .for_each(|(to, &from)| *to = f32::from_le_bytes(from));
                    visit(&floats[..some.len()])
                })
            }
            Value::Number(_, bits) => visit(&[f32::from_bits(bits as u32)]),
            Value::Group => ControlFlow::Continue(()),
        })
    }

    /// Calls `visit` with the [`ints`](Self::ints), some at a time, which is faster.
    pub fn visit_ints<B>(&self, mut visit: impl FnMut(&[i64]) -> ControlFlow<B>) -> ControlFlow<B> {
        self.values(FeatureKind::Int).try_for_each(|value| match value {
            Value::Bytes(&[byte]) => visit(&[byte.into()]),
            Value::Bytes(packed) => varints::decode(packed, &mut visit),
            Value::Number(_, bits) => visit(&[bits as i64]),
            Value::Group => ControlFlow::Continue(()),
        })
    }

    fn values(&self, kind: FeatureKind) -> impl Iterator<Item = Value<'a>> + Clone + use<'a> {
        let entry = if self.kind == Some(kind) { self.entry } else { &[] };
        lists(entry, self.is_sequence)
            .skip(self.overridden)
            .flat_map(|(_, list)| wire::values(list, 1))
    }
}

impl fmt::Debug for Feature<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Feature").field("kind", &self.kind).field("len", &self.len()).finish()
    }
}

fn lists(entry: &[u8], is_sequence: bool) -> impl Iterator<Item = (FeatureKind, &[u8])> + Clone {
    // A sequence has one more level, so its features are a field of what is otherwise the feature.
    let (plain, sequence) = if is_sequence { (&[][..], entry) } else { (entry, &[][..]) };
    wire::nested(plain, 2)
        .chain(wire::nested(sequence, 2).flat_map(|steps| wire::nested(steps, 1)))
        .flat_map(|feature| Fields(feature).map_while(Result::ok))
        .filter_map(|(number, list)| Some((FeatureKind::of_field(number)?, list.bytes().ok()?)))
}
