//! Writing `tf.train.Example`.

use std::collections::BTreeMap;

use super::FeatureKind;
use crate::Cell;

/// Builds a `tf.train.Example`.
///
/// Features are written sorted by name, so equal examples have equal bytes. Setting a name again
/// replaces its values.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct ExampleBuilder {
    /// Each feature's field in its message, which is its kind's number, and its encoded list.
    features: BTreeMap<String, (u8, Vec<u8>)>,
}

impl ExampleBuilder {
    /// An example with no features.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets a list of byte strings, such as `[jpeg]` or `["cat", "dog"]`.
    pub fn bytes(
        mut self,
        name: impl Into<String>,
        values: impl IntoIterator<Item = impl AsRef<[u8]>>,
    ) -> Self {
        let mut list = Vec::new();
        for value in values {
            put_bytes(&mut list, 1, value.as_ref());
        }
        self.features.insert(name.into(), (FeatureKind::Bytes as u8, list));
        self
    }

    /// Sets a list of integers.
    pub fn ints(self, name: impl Into<String>, values: impl IntoIterator<Item = i64>) -> Self {
        let mut packed = Vec::new();
        for value in values {
            put_varint(&mut packed, value as u64);
        }
        self.numbers(name.into(), FeatureKind::Int, &packed)
    }

    /// Sets a list of floats.
    pub fn floats(self, name: impl Into<String>, values: impl IntoIterator<Item = f32>) -> Self {
        let packed: Vec<u8> = values.into_iter().flat_map(f32::to_le_bytes).collect();
        self.numbers(name.into(), FeatureKind::Float, &packed)
    }

    /// Sets a list of the widest type among the values. With none, it reads as empty of any type.
    #[doc(hidden)]
    pub fn cells<'a>(
        mut self,
        name: String,
        cells: impl Iterator<Item = Cell<'a>> + Clone,
    ) -> Self {
        // Readers skip a field that they do not know, which leaves a feature of no kind.
        const NO_KIND: u8 = 15;
        let ints = cells.clone().map(|cell| if let Cell::Int(it) = cell { Some(it) } else { None });
        let floats = cells.clone().map(|cell| match cell {
            Cell::Int(number) => Some(number as f32),
            Cell::Float(number) => Some(number as f32),
            Cell::Text(_) => None,
        });
        if cells.clone().next().is_none() {
            self.features.insert(name, (NO_KIND, Vec::new()));
            self
        } else if ints.clone().all(|it| it.is_some()) {
            self.ints(name, ints.flatten())
        } else if floats.clone().all(|it| it.is_some()) {
            self.floats(name, floats.flatten())
        } else {
            self.bytes(name, cells.map(Cell::bytes))
        }
    }

    fn numbers(mut self, name: String, kind: FeatureKind, packed: &[u8]) -> Self {
        let mut list = Vec::new();
        if !packed.is_empty() {
            put_bytes(&mut list, 1, packed);
        }
        self.features.insert(name, (kind as u8, list));
        self
    }

    #[doc(hidden)]
    pub fn is_empty(&self) -> bool {
        self.features.is_empty()
    }

    /// The serialised example: a record's payload.
    pub fn encode(&self) -> Vec<u8> {
        // Lengths are worked out first, so that an image is not copied once per level.
        let entry_len =
            |name: &str, list: &[u8]| field_len(name.len()) + field_len(field_len(list.len()));
        let entries = self.features.iter();
        let len = entries.map(|(name, (_, list))| field_len(entry_len(name, list))).sum();
        let mut out = Vec::with_capacity(field_len(len));
        put_prefix(&mut out, 1, len);
        for (name, (kind, list)) in &self.features {
            put_prefix(&mut out, 1, entry_len(name, list));
            put_bytes(&mut out, 1, name.as_bytes());
            put_prefix(&mut out, 2, field_len(list.len()));
            put_bytes(&mut out, *kind, list);
        }
        out
    }
}

/// All but the value of an example that has one feature, of one value of this length.
pub(crate) fn bytes_feature_prefix(name: &str, len: usize) -> Vec<u8> {
    let (list, mut out) = (field_len(len), Vec::new());
    let entry = field_len(name.len()) + field_len(field_len(list));
    put_prefix(&mut out, 1, field_len(entry));
    put_prefix(&mut out, 1, entry);
    put_bytes(&mut out, 1, name.as_bytes());
    put_prefix(&mut out, 2, field_len(list));
    put_prefix(&mut out, FeatureKind::Bytes as u8, list);
    put_prefix(&mut out, 1, len);
    out
}

/// The size of a field that holds `len` bytes, with its tag and length.
fn field_len(len: usize) -> usize {
    1 + (len | 1).ilog2() as usize / 7 + 1 + len
}

pub(crate) fn put_number(out: &mut Vec<u8>, field: u8, number: u64) {
    out.push(field << 3);
    put_varint(out, number);
}

pub(crate) fn put_bytes(out: &mut Vec<u8>, number: u8, bytes: &[u8]) {
    put_prefix(out, number, bytes.len());
    out.extend_from_slice(bytes);
}

fn put_prefix(out: &mut Vec<u8>, number: u8, len: usize) {
    out.push(number << 3 | 2);
    put_varint(out, len as u64);
}

pub(crate) fn put_varint(out: &mut Vec<u8>, mut number: u64) {
    while number >= 0x80 {
        out.push(number as u8 | 0x80);
        number >>= 7;
    }
    out.push(number as u8);
}
