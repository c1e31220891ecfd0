//! The fields that say where a sample came from, and read no feature.

use serde::{Deserialize, Serialize};

use super::Dataset;

/// Each record's index in a dataset, as `int64`; -1 for padding.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RecordIndex {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) of: Option<Box<Dataset>>,
}

impl RecordIndex {
    /// The index in the pipeline's own dataset, after its selections.
    pub fn new() -> Self {
        Self::default()
    }

    /// The index in another dataset, such as the whole of which the pipeline reads a fold or a
    /// mixture of parts. It must have every record that the pipeline reads.
    #[must_use]
    pub fn of(self, dataset: Dataset) -> Self {
        Self { of: Some(dataset.into()) }
    }
}

/// A field's value for the sample that each one was mixed with, before the mixing.
///
/// A sample that was not mixed is its own partner.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct MixPartner {
    pub(crate) follows: String,
}

impl MixPartner {
    /// The partner's value of the field `follows`: an `Int`, `Float`, `Tensor` or `RecordIndex`.
    pub fn new(follows: impl Into<String>) -> Self {
        Self { follows: follows.into() }
    }
}

/// The share of itself that each sample kept in the mix, as `float32`; 0 where it is not valid.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct MixWeight {}

impl MixWeight {
    /// It takes no arguments.
    pub fn new() -> Self {
        Self::default()
    }
}
