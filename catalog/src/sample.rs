//! One sample with its features in memory.

use std::borrow::Cow;
use std::collections::BTreeMap;

use infeed_formats::manifest::ListedFeature;
use infeed_formats::{Example, ExampleBuilder, Feature, FeatureKind};
use serde_json::Value;

/// A feature's values.
#[derive(Clone, Debug, PartialEq)]
pub enum Values {
    Bytes(Vec<Vec<u8>>),
    Floats(Vec<f32>),
    Ints(Vec<i64>),
}

impl Values {
    fn of(feature: Feature) -> Option<Self> {
        Some(match feature.kind()? {
            FeatureKind::Bytes => Self::Bytes(feature.bytes().map(<[u8]>::to_vec).collect()),
            FeatureKind::Float => Self::Floats(feature.floats().collect()),
            FeatureKind::Int => Self::Ints(feature.ints().collect()),
        })
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn len(&self) -> usize {
        match self {
            Self::Bytes(values) => values.len(),
            Self::Floats(values) => values.len(),
            Self::Ints(values) => values.len(),
        }
    }

    pub fn numbers(&self) -> Option<Vec<f64>> {
        match self {
            Self::Bytes(_) => None,
            Self::Floats(values) => Some(values.iter().map(|&value| value.into()).collect()),
            Self::Ints(values) => Some(values.iter().map(|&value| value as f64).collect()),
        }
    }

    /// Keeps the values at the positions for which `keep` holds.
    pub fn retain(&mut self, keep: impl Fn(usize) -> bool) {
        let mut positions = (0..).map(keep);
        let mut next = || positions.next() == Some(true);
        match self {
            Self::Bytes(values) => values.retain(|_| next()),
            Self::Floats(values) => values.retain(|_| next()),
            Self::Ints(values) => values.retain(|_| next()),
        }
    }

    pub fn listing(&self) -> ListedFeature {
        let kind = match self {
            Self::Bytes(_) => FeatureKind::Bytes,
            Self::Floats(_) => FeatureKind::Float,
            Self::Ints(_) => FeatureKind::Int,
        };
        ListedFeature::of(kind, self.len())
    }

    /// One value, or else a list. `None` for bytes that are not text.
    pub fn to_json(&self) -> Option<Value> {
        // Going through text gives the shortest decimal of the 32-bit value.
        let float = |value: &f32| value.to_string().parse::<f64>().ok().into();
        let text = |value: &Vec<u8>| str::from_utf8(value).ok().map(Value::from);
        let mut list: Vec<Value> = match self {
            Self::Bytes(values) => values.iter().map(text).collect::<Option<_>>()?,
            Self::Floats(values) => values.iter().map(float).collect(),
            Self::Ints(values) => values.iter().map(|&value| value.into()).collect(),
        };
        if list.len() == 1 { list.pop() } else { Some(list.into()) }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Sample {
    pub features: BTreeMap<String, Values>,
    /// A `SequenceExample`'s lists, which pass through as they are.
    pub sequences: Vec<u8>,
    /// The record that this came from, if nothing about it is to change.
    pub verbatim: Option<Vec<u8>>,
}

impl Sample {
    pub fn of(example: &Example) -> Self {
        let owned = |(name, feature): (&str, _)| Some((name.to_owned(), Values::of(feature)?));
        let features = example.iter().filter_map(owned).collect();
        Self { features, sequences: example.encoded_sequences(), verbatim: None }
    }

    /// The bytes of its values, roughly.
    pub fn size(&self) -> usize {
        let size = |(name, values): (&String, &Values)| match values {
            Values::Bytes(values) => name.len() + 12 + values.iter().map(Vec::len).sum::<usize>(),
            Values::Floats(values) => name.len() + 12 + values.len() * 4,
            Values::Ints(values) => name.len() + 12 + values.len() * 2,
        };
        let parts = || self.features.iter().map(size).sum::<usize>() + self.sequences.len();
        self.verbatim.as_ref().map_or_else(parts, Vec::len) + 16
    }

    pub fn into_payload(self) -> Vec<u8> {
        self.verbatim.unwrap_or_else(|| {
            let add = |example: ExampleBuilder, (name, values)| match values {
                Values::Bytes(values) => example.bytes(name, values),
                Values::Floats(values) => example.floats(name, values),
                Values::Ints(values) => example.ints(name, values),
            };
            let mut payload = self.features.into_iter().fold(ExampleBuilder::new(), add).encode();
            payload.extend(self.sequences);
            payload
        })
    }

    /// A feature's only value, if that is text.
    pub fn text(&self, name: &str) -> Option<Cow<'_, str>> {
        match self.features.get(name)? {
            Values::Bytes(values) if values.len() == 1 => Some(String::from_utf8_lossy(&values[0])),
            _ => None,
        }
    }
}
