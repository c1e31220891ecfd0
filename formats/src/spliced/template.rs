//! One record with holes in it.
//!
//! With no holes, its stored form is the record itself. Otherwise it is the bytes before a hole, the
//! hole's length, its address, and so on, up to the bytes after the last. Bytes and addresses each
//! start with their length, and all lengths are little-endian `u64`.

use std::iter;

use crate::proto::builder::bytes_feature_prefix;

/// A record that is being described, from its front to its back.
#[derive(Default)]
pub struct Template {
    /// Up to the last hole.
    stored: Vec<u8>,
    tail: Vec<u8>,
    len: u64,
}

/// Some bytes of a record that lie elsewhere.
#[derive(Clone, Copy)]
pub struct Hole<'a> {
    /// How many they are.
    pub len: u64,
    /// Where they are, in terms that only the template's maker knows.
    pub address: &'a [u8],
}

impl Template {
    /// Adds bytes that the template itself keeps.
    pub fn push(&mut self, bytes: &[u8]) {
        self.tail.extend_from_slice(bytes);
        self.len += bytes.len() as u64;
    }

    /// Adds bytes that lie elsewhere.
    pub fn push_hole(&mut self, hole: Hole) {
        put(&mut self.stored, &std::mem::take(&mut self.tail));
        self.stored.extend(hole.len.to_le_bytes());
        put(&mut self.stored, hole.address);
        self.len += hole.len;
    }

    /// Adds a feature whose one value lies elsewhere. Examples that follow each other merge.
    pub fn push_feature(&mut self, name: &str, value: Hole) {
        self.push(&bytes_feature_prefix(name, value.len as usize));
        self.push_hole(value);
    }

    /// The record's length, its stored form, and whether that has holes.
    pub(super) fn finish(mut self) -> (u64, Vec<u8>, bool) {
        if self.stored.is_empty() {
            return (self.len, self.tail, false);
        }
        put(&mut self.stored, &self.tail);
        (self.len, self.stored, true)
    }
}

fn put(out: &mut Vec<u8>, bytes: &[u8]) {
    out.extend((bytes.len() as u64).to_le_bytes());
    out.extend_from_slice(bytes);
}

/// A stored form as stretches of bytes, each with the hole after it. A malformed one ends early.
pub(super) fn parts(
    mut stored: &[u8],
    has_holes: bool,
) -> impl Iterator<Item = (&[u8], Option<Hole<'_>>)> {
    let whole = (!has_holes).then(|| (std::mem::take(&mut stored), None));
    whole.into_iter().chain(iter::from_fn(move || {
        let bytes = take_bytes(&mut stored)?;
        let mut hole =
            || Some(Hole { len: take_len(&mut stored)?, address: take_bytes(&mut stored)? });
        Some((bytes, hole()))
    }))
}

fn take_len(stored: &mut &[u8]) -> Option<u64> {
    Some(u64::from_le_bytes(stored.split_off(..8)?.try_into().ok()?))
}

fn take_bytes<'a>(stored: &mut &'a [u8]) -> Option<&'a [u8]> {
    let len = take_len(stored)?;
    stored.split_off(..len as usize)
}
