//! One feature's value in one record, as selections see it.

use std::cmp::Ordering;

use infeed_augment::Key;
use infeed_formats::{Feature, FeatureKind};

use crate::Value;

/// The length of an encoded cell. Cached columns hold these, so a change needs a new cache folder.
pub(super) const CELL_BYTES: usize = 9;

/// As much of a feature as selections need.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Cell {
    /// An integer, or a float that equals one: sources differ in which they store.
    Int(i64),
    /// The bits of any other float.
    Float(u32),
    /// A hash of the bytes.
    Text(u64),
    Missing,
    Several,
    /// A bad record, which keeps its place so that the loader can report it.
    Unreadable,
}

impl Cell {
    pub(super) fn of(feature: Option<Feature>) -> Self {
        let Some(feature) = feature else { return Self::Missing };
        let only = match feature.kind() {
            _ if feature.len() > 1 => Some(Self::Several),
            Some(FeatureKind::Int) => feature.ints().next().map(Self::Int),
            Some(FeatureKind::Float) => feature.floats().next().map(Self::float),
            Some(FeatureKind::Bytes) => feature.bytes().next().map(Self::text),
            None => None,
        };
        only.unwrap_or(Self::Missing)
    }

    fn float(value: f32) -> Self {
        let is_integer = value.fract() == 0.0 && value.abs() < i64::MAX as f32;
        if is_integer { Self::Int(value as i64) } else { Self::Float(value.to_bits()) }
    }

    fn text(bytes: &[u8]) -> Self {
        Self::Text(Key::new(0).named(bytes).bits())
    }

    /// The cell of a feature that equals `value`.
    pub(super) fn equal_to(value: &Value) -> Self {
        match value {
            Value::Int(int) => Self::Int(*int),
            Value::Float(float) if float.fract() == 0.0 && float.abs() < i64::MAX as f64 => {
                Self::Int(*float as i64)
            }
            Value::Float(float) => Self::float(*float as f32),
            Value::Text(text) => Self::text(text.as_bytes()),
        }
    }

    pub(super) fn number(self) -> Option<f64> {
        match self {
            Self::Int(int) => Some(int as f64),
            Self::Float(bits) => Some(f64::from(f32::from_bits(bits))),
            _ => None,
        }
    }

    /// Orders two numbers; NaN and text have no order.
    pub(super) fn compare(self, other: Self) -> Option<Ordering> {
        match (self, other) {
            (Self::Int(a), Self::Int(b)) => Some(a.cmp(&b)),
            _ => self.number()?.partial_cmp(&other.number()?),
        }
    }

    pub(super) fn encode(self) -> [u8; CELL_BYTES] {
        let (tag, bits) = match self {
            Self::Int(int) => (0, int as u64),
            Self::Float(bits) => (1, bits.into()),
            Self::Text(hash) => (2, hash),
            Self::Missing => (3, 0),
            Self::Several => (4, 0),
            Self::Unreadable => (5, 0),
        };
        let mut bytes = [tag; CELL_BYTES];
        bytes[1..].copy_from_slice(&bits.to_le_bytes());
        bytes
    }

    pub(super) fn decode([tag, bits @ ..]: [u8; CELL_BYTES]) -> Self {
        let bits = u64::from_le_bytes(bits);
        match tag {
            0 => Self::Int(bits as i64),
            1 => Self::Float(bits as u32),
            2 => Self::Text(bits),
            3 => Self::Missing,
            4 => Self::Several,
            _ => Self::Unreadable,
        }
    }
}
