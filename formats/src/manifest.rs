//! `manifest.json`: what a converted dataset holds.
#![allow(missing_docs, reason = "the fields are the file's keys, which the manual lists")]

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use infeed_storage::Storage;
use serde::{Deserialize, Serialize};

use crate::{Example, FeatureKind, FeatureTypes, Schema};

pub const MANIFEST: &str = "manifest.json";
/// The value of the key `infeed_manifest`, which also tells ours from other files of that name.
pub const VERSION: u32 = 1;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Manifest {
    pub infeed_manifest: u32,
    pub records: u64,
    pub shards: Vec<ListedShard>,
    pub features: BTreeMap<String, ListedFeature>,
    /// The feature that `classes` explains.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub label: Option<String>,
    /// The name of each label, from 0.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub classes: Vec<String>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub label_counts: BTreeMap<i64, u64>,
    /// The text of each token, from 0.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub vocabulary: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub token_pattern: Option<String>,
    /// The features that hold masks, boxes or points.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub types: FeatureTypes,
    /// If so, an image's format may not be the one that its file's name had.
    pub reencoded: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ListedShard {
    pub name: String,
    pub records: u64,
    pub bytes: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ListedFeature {
    /// `bytes`, `float`, `int`, or `mixed` if records copied from other shards disagree.
    #[serde(rename = "type")]
    pub kind: String,
    /// The records that have it.
    pub records: u64,
    /// The fewest and the most values in one of them.
    pub length: [usize; 2],
}

impl ListedFeature {
    /// As it is in one record.
    pub fn of(kind: FeatureKind, len: usize) -> Self {
        Self { kind: kind.name().into(), records: 1, length: [len; 2] }
    }

    pub fn add_to(self, features: &mut BTreeMap<String, Self>, name: &str) {
        let Some(sum) = features.get_mut(name) else {
            features.insert(name.to_owned(), self);
            return;
        };
        if sum.kind != self.kind {
            sum.kind = "mixed".into();
        }
        sum.records += self.records;
        sum.length = [sum.length[0].min(self.length[0]), sum.length[1].max(self.length[1])];
    }
}

impl Manifest {
    pub fn parse(bytes: &[u8]) -> Option<Self> {
        serde_json::from_slice(bytes).ok().filter(|found: &Self| found.infeed_manifest == VERSION)
    }

    /// The manifest in a folder, or the one that `path` is.
    pub fn at(path: &Path) -> Option<Self> {
        let storage = Storage::default();
        let file = if path.extension().is_some_and(|it| it == "json") && !path.is_dir() {
            path.to_owned()
        } else {
            path.join(MANIFEST)
        };
        Self::parse(&storage.read(&file).or_else(|_| fs::read(path)).ok()?)
    }

    /// The manifest that lists every one of `shards`, or equal ones beside each.
    pub fn describing(shards: &[impl AsRef<Path>]) -> Option<Self> {
        let folder = shards.first()?.as_ref().parent()?;
        let manifest = Self::at(folder)?;
        let is_described = |shard: &Path| match shard.parent() {
            Some(other) if other != folder => Self::at(other).is_some_and(|other| {
                (&other.classes, &other.vocabulary) == (&manifest.classes, &manifest.vocabulary)
            }),
            _ => manifest.shards.iter().any(|listed| shard.ends_with(&listed.name)),
        };
        shards.iter().all(|shard| is_described(shard.as_ref())).then_some(manifest)
    }

    pub fn into_schema(self) -> Schema {
        let Self { label, classes, vocabulary, types, .. } = self;
        // A test set may have the classes and no labels.
        let label = label.or_else(|| (!classes.is_empty()).then(|| crate::names::LABEL.into()));
        let classes = label.iter().map(|label| (label.clone(), classes.clone())).collect();
        Schema { label, classes, vocabulary, types, ..Schema::default() }
    }

    /// Counts one more record.
    pub fn count(&mut self, example: Option<Example>, label: Option<&str>) {
        self.records += 1;
        for (name, feature) in example.iter().flat_map(Example::iter) {
            let Some(kind) = feature.kind() else { continue };
            ListedFeature::of(kind, feature.len()).add_to(&mut self.features, name);
            if Some(name) == label {
                feature.ints().for_each(|label| *self.label_counts.entry(label).or_default() += 1);
            }
        }
    }

    /// Adds another's shards and counts.
    pub fn add(&mut self, other: &Self) {
        self.records += other.records;
        self.shards.extend_from_slice(&other.shards);
        for (name, feature) in &other.features {
            feature.clone().add_to(&mut self.features, name);
        }
        for (&label, count) in &other.label_counts {
            *self.label_counts.entry(label).or_default() += count;
        }
    }

    /// Keeps only what the values mean.
    pub fn clear_counts(&mut self) {
        (self.records, self.shards, self.features, self.label_counts) = Default::default();
    }

    /// Two folders of `shards` in which the same number means another class or token.
    pub fn disagreement(shards: &[PathBuf]) -> Option<[&Path; 2]> {
        let folders: BTreeSet<_> = shards.iter().filter_map(|shard| shard.parent()).collect();
        let found: Vec<_> =
            folders.into_iter().filter_map(|it| Some((it, Self::at(it)?))).collect();
        let differ = |a: &[String], b: &[String]| a.iter().zip(b).any(|(a, b)| a != b);
        let mut pairs = found.iter().flat_map(|a| found.iter().map(move |b| (a, b)));
        let (a, b) = pairs.find(|((_, a), (_, b))| {
            differ(&a.classes, &b.classes) || differ(&a.vocabulary, &b.vocabulary)
        })?;
        Some([a.0, b.0])
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        let mut bytes = serde_json::to_vec_pretty(self).expect("a manifest is plain data");
        bytes.push(b'\n');
        bytes
    }
}
