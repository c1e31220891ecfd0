//! What a TensorFlow Datasets folder says of itself.

use std::fs;

use infeed_formats::Tfds;
use serde::Serialize;
use serde_json::Value;

use super::{Features, InspectReport};

/// One split in an [`InspectReport`].
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct InspectedSplit {
    /// Such as `train`.
    pub name: String,
    /// The records that it should hold.
    pub records: u64,
    /// The shards that it should have.
    pub shards: usize,
    /// How many of them are not there.
    pub missing_shards: usize,
}

/// Adds the splits and the declared shapes.
pub fn describe(dataset: &Tfds, features: &mut Features, report: &mut InspectReport) {
    report.splits.extend(dataset.splits.iter().map(|split| InspectedSplit {
        name: split.name.clone(),
        records: split.shards.iter().map(|(_, records)| records).sum(),
        shards: split.shards.len(),
        missing_shards: split.missing.len(),
    }));
    let declared = fs::read(dataset.folder.join("features.json")).unwrap_or_default();
    declare(&serde_json::from_slice(&declared).unwrap_or_default(), "", &[], features);
}

/// What a pipeline should name: the split that was asked for, or else the one to train on.
pub fn source(dataset: &Tfds, split: Option<&str>) -> String {
    let present = dataset.splits.iter().filter(|split| split.is_present());
    let usual = present.min_by_key(|split| split.name != "train").map(|split| &*split.name);
    format!("{}:{}", dataset.folder.display(), split.or(usual).unwrap_or_default())
}

/// `outer` has an axis for each sequence that the feature is in.
fn declare(node: &Value, name: &str, outer: &[i64], features: &mut Features) {
    for (key, inner) in node["featuresDict"]["features"].as_object().into_iter().flatten() {
        declare(inner, format!("{name}/{key}").trim_start_matches('/'), outer, features);
    }
    if node["sequence"].is_object() {
        declare(&node["sequence"]["feature"], name, &[outer, &[-1]].concat(), features);
    }
    if let (Some(dtype), Some(feature)) = (node["tensor"]["dtype"].as_str(), features.get_mut(name))
    {
        let axes = node["tensor"]["shape"]["dimensions"].as_array().into_iter().flatten();
        let axes =
            axes.map(|axis| axis.as_i64().or_else(|| axis.as_str()?.parse().ok()).unwrap_or(-1));
        (feature.dtype, feature.shape) =
            (Some(dtype.into()), Some(outer.iter().copied().chain(axes).collect()));
    }
}
