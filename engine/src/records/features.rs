//! Features by the names that a pipeline uses, which may differ between a mixture's parts.

use std::collections::BTreeMap;
use std::ops::Range;

use infeed_formats::{Example, Feature, FeatureKind};

use crate::{Error, Result};

/// The feature names that the records of a run of shards share.
#[derive(Clone, Debug)]
pub(crate) struct Names {
    pub(crate) shards: Range<usize>,
    /// From the name used to the name stored, where they differ.
    stored_names: BTreeMap<String, String>,
}

impl Names {
    pub(super) fn new(shards: Range<usize>) -> Self {
        Self { shards, stored_names: BTreeMap::new() }
    }

    /// Those among `all` that hold for a shard.
    pub(crate) fn of(all: &[Self], shard: usize) -> &Self {
        &all[all.partition_point(|names| names.shards.end <= shard)]
    }

    /// Applies a further renaming, from the names so far to new ones.
    pub(super) fn rename(&mut self, renames: &BTreeMap<String, String>) {
        let added =
            renames.iter().map(|(old, new)| (new.clone(), self.stored_name(old).to_owned()));
        let added: Vec<_> = added.collect();
        self.stored_names.extend(added);
    }

    pub(crate) fn stored_name<'a>(&'a self, name: &'a str) -> &'a str {
        self.stored_names.get(name).map_or(name, String::as_str)
    }

    /// The features that a name may read: its own, and for `frames[0]` also the list.
    pub(crate) fn stored_names<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a str> {
        [name].into_iter().chain(split_index(name).map(|it| it.0)).map(|it| self.stored_name(it))
    }
}

/// One record's features.
#[derive(Clone, Copy)]
pub(crate) struct Features<'a> {
    example: Example<'a>,
    names: &'a Names,
}

impl<'a> Features<'a> {
    pub(crate) fn parse(payload: &'a [u8], names: &'a Names) -> Result<Self> {
        Ok(Self { example: Example::parse(payload).map_err(Error::data)?, names })
    }

    pub(crate) fn stored_name<'n>(&'n self, name: &'n str) -> &'n str {
        self.names.stored_name(name)
    }

    /// The feature, which may have no kind or no values. A `SequenceExample`'s list counts as one.
    pub(crate) fn get(&self, name: &str) -> Option<Feature<'a>> {
        let stored = self.stored_name(name);
        self.example.get(stored).or_else(|| self.example.sequence(stored))
    }

    /// The feature, if it is there and not of a kind other than `kinds`.
    pub(crate) fn get_of_kind(
        &self,
        name: &str,
        kinds: &[FeatureKind],
    ) -> Result<Option<Feature<'a>>> {
        let feature = self.get(name);
        match feature.and_then(|feature| feature.kind()) {
            Some(kind) if !kinds.contains(&kind) => {
                let stored = self.stored_name(name);
                let way_out = match kind {
                    FeatureKind::Float => format!("use Float({name:?}), which reads integers too"),
                    FeatureKind::Int => format!("use Int({name:?})"),
                    FeatureKind::Bytes if kinds == [FeatureKind::Int] => {
                        format!("use Bytes({name:?}), or give classes to read the names of classes")
                    }
                    FeatureKind::Bytes => {
                        format!("use Bytes({name:?}), or Image, RawImage or Tensor")
                    }
                };
                let (found, wanted) = (kind_name(kind), kind_name(kinds[0]));
                Err(Error::data(format!(
                    "feature {stored:?} holds {found} here, not {wanted}; {way_out}"
                )))
            }
            _ => Ok(feature),
        }
    }

    /// The feature for a field of this shape, or `None` if the field's default stands in for it.
    pub(crate) fn unless_defaulted(
        &self,
        name: &str,
        kinds: &[FeatureKind],
        shape: &[usize],
        has_default: bool,
    ) -> Result<Option<Feature<'a>>> {
        match self.get_of_kind(name, kinds)?.filter(|it| !shape.is_empty() || !it.is_empty()) {
            None if !has_default => Err(self.missing(name, "check the name, or give a default")),
            feature => Ok(feature),
        }
    }

    /// The only value of a feature of bytes, or the one that a name such as `frames[0]` picks.
    pub(crate) fn only_bytes(&self, name: &str) -> Result<&'a [u8]> {
        let feature = self.get_of_kind(name, &[FeatureKind::Bytes])?;
        if feature.is_none()
            && let Some((list, index)) = split_index(name)
        {
            return self.nth_bytes(list, index);
        }
        let mut values = feature.into_iter().flat_map(|feature| feature.bytes());
        match (values.next(), values.count()) {
            (Some(value), 0) => Ok(value),
            (None, _) => Err(self.missing(name, "check the name")),
            (Some(_), more) => Err(Error::data(format!(
                "feature {:?} holds {} values, not one; pick one as \"{name}[0]\", or read them with \
                 Bytes({name:?}, shape=...)",
                self.stored_name(name),
                more + 1,
            ))),
        }
    }

    /// A negative index counts from the end.
    fn nth_bytes(&self, name: &str, index: isize) -> Result<&'a [u8]> {
        let feature = self.get_of_kind(name, &[FeatureKind::Bytes])?;
        let feature = feature.ok_or_else(|| self.missing(name, "check the name"))?;
        let position = if index < 0 { feature.len() } else { 0 }.checked_add_signed(index);
        position.and_then(|position| feature.bytes().nth(position)).ok_or_else(|| {
            let (stored, len) = (self.stored_name(name), feature.len());
            Error::data(format!("feature {stored:?} holds {len} values here, so none is [{index}]"))
        })
    }

    /// A payload from which these names read as they do here, and that has nothing else.
    pub(crate) fn subset<'n>(&'n self, names: impl Iterator<Item = &'n str>) -> Vec<u8> {
        let stored = names.flat_map(|name| self.names.stored_names(name));
        self.example.subset(&stored.collect::<Vec<_>>())
    }

    /// The error for a feature that is absent or empty.
    pub(crate) fn missing(&self, name: &str, way_out: &str) -> Error {
        const MOST_LISTED: usize = 60;
        let stored = self.stored_name(name);
        if self.get(name).is_some() {
            return Error::data(format!("feature {stored:?} has no value here; {way_out}"));
        }
        let mut present: Vec<_> = self
            .example
            .iter()
            .chain(self.example.sequences())
            .map(|(name, _)| format!("{name:?}"))
            .collect();
        present.sort();
        if present.len() > MOST_LISTED {
            let more = present.split_off(MOST_LISTED).len();
            present.push(format!("and {more} more"));
        }
        let present = if present.is_empty() { "none".into() } else { present.join(", ") };
        Error::data(format!("there is no feature {stored:?} (the record has {present}); {way_out}"))
    }
}

/// The list and the index in a name such as `frames[0]`.
fn split_index(name: &str) -> Option<(&str, isize)> {
    let (list, index) = name.strip_suffix(']')?.rsplit_once('[')?;
    Some((list, index.parse().ok()?))
}

fn kind_name(kind: FeatureKind) -> &'static str {
    match kind {
        FeatureKind::Bytes => "bytes",
        FeatureKind::Float => "floats",
        FeatureKind::Int => "integers",
    }
}
