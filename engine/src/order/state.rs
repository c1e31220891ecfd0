//! A place in the order, small enough to save with every checkpoint.

use infeed_runtime::Thousands;
use serde::{Deserialize, Serialize};

use crate::spec::{Shuffle, forms};
use crate::{Error, Remainder, Result};

const VERSION: u32 = 1;

/// Where a run stands: the next step, and what identifies the dataset and its order.
///
/// It holds no paths, ops or host count, so all of those may change before resuming.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct State {
    version: u32,
    step: u64,
    epoch: u64,
    seed: u64,
    shuffle: Shuffle,
    batch_size: usize,
    remainder: Remainder,
    #[serde(default = "forms::one", skip_serializing_if = "forms::is_one")]
    repeats: usize,
    shards: usize,
    records: u64,
    #[serde(with = "hex")]
    contents: u64,
    samples_per_epoch: u64,
    #[serde(with = "hex")]
    selection: u64,
    #[serde(default, with = "hex", skip_serializing_if = "forms::is_default")]
    tokenizers: u64,
    #[serde(default, with = "hex", skip_serializing_if = "forms::is_default")]
    batching: u64,
}

/// What a state knows of its dataset.
#[derive(Clone, Copy)]
pub(crate) struct DatasetIdentity {
    pub(crate) shards: usize,
    pub(crate) records: u64,
    pub(crate) contents: u64,
    pub(crate) selection: u64,
    /// Of the contents of the fields' tokenizers; 0 if they have none.
    pub(crate) tokenizers: u64,
    /// Of how records are packed or bucketed, with their sizes; 0 if they are not.
    pub(crate) batching: u64,
}

impl State {
    pub(super) fn start(
        spec: &crate::spec::Spec,
        dataset: DatasetIdentity,
        samples_per_epoch: u64,
    ) -> Self {
        Self {
            seed: spec.seed,
            shuffle: spec.shuffle.spelled_out(spec.batch_size),
            batch_size: spec.batch_size,
            remainder: spec.remainder(),
            repeats: spec.repeats,
            shards: dataset.shards,
            records: dataset.records,
            contents: dataset.contents,
            samples_per_epoch,
            selection: dataset.selection,
            tokenizers: dataset.tokenizers,
            batching: dataset.batching,
            ..Self::of_nothing()
        }
    }

    /// The state of a batch that came from no pipeline.
    pub(crate) fn of_nothing() -> Self {
        Self {
            version: VERSION,
            step: 0,
            epoch: 0,
            seed: 0,
            shuffle: Shuffle::OFF,
            batch_size: 0,
            remainder: Remainder::Pad,
            repeats: 1,
            shards: 0,
            records: 0,
            contents: 0,
            samples_per_epoch: 0,
            selection: 0,
            tokenizers: 0,
            batching: 0,
        }
    }

    pub(super) fn at(self, step: u64, epoch: u64) -> Self {
        Self { step, epoch, ..self }
    }

    /// The step that comes next.
    pub fn step(&self) -> u64 {
        self.step
    }

    /// The epoch of the step that comes next.
    pub fn epoch(&self) -> u64 {
        self.epoch
    }

    /// The state as one line of JSON.
    pub fn to_json(&self) -> String {
        serde_json::to_string(self).expect("a state holds only numbers and text")
    }

    /// Reads what [`to_json`](Self::to_json) wrote.
    pub fn from_json(text: &str) -> Result<Self> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u32,
        }
        if let Ok(Versioned { version }) = serde_json::from_str(text) {
            check_version(version)?;
        }
        serde_json::from_str(text).map_err(|error| {
            Error::spec(format!(
                "this is not a state to resume from ({error}); save `batch.state` whole"
            ))
        })
    }

    /// Refuses this saved state unless `current` describes the same order.
    pub(crate) fn check_against(&self, current: &Self) -> Result<()> {
        check_version(self.version)?;
        let lower = |remainder: Remainder| format!("{remainder:?}").to_lowercase();
        let counts = |state: &Self| {
            format!("{} records in {} shards", Thousands(state.records), state.shards)
        };
        let mut differences = Vec::new();
        let mut compare = |name: &str, saved: String, now: String| {
            if saved != now {
                differences.push(format!("{name} was {saved} and is now {now}"));
            }
        };
        compare("seed", self.seed.to_string(), current.seed.to_string());
        compare("shuffle", self.shuffle.to_string(), current.shuffle.to_string());
        compare("batch_size", self.batch_size.to_string(), current.batch_size.to_string());
        compare("remainder", lower(self.remainder), lower(current.remainder));
        compare("repeats", self.repeats.to_string(), current.repeats.to_string());
        compare("the dataset", counts(self), counts(current));
        if counts(self) == counts(current) {
            if self.contents != current.contents {
                differences
                    .push("the dataset's shards have other contents or another order".into());
            } else if self.selection != current.selection {
                differences.push(format!(
                    "the selection of records (filters, folds, weights) differs: an epoch had {} \
                     samples and now has {}",
                    Thousands(self.samples_per_epoch),
                    Thousands(current.samples_per_epoch),
                ));
            }
        }
        // Text may come or go altogether, as any field may.
        let had_and_has_text = self.tokenizers != 0 && current.tokenizers != 0;
        if had_and_has_text && self.tokenizers != current.tokenizers {
            return Err(Error::spec(format!(
                "cannot resume, since a tokenizer has other contents or is new, and its ids may \
                 mean other tokens. Restore that, or start a fresh epoch with epoch={} in place of \
                 resume",
                self.epoch,
            )));
        }
        if differences.is_empty() && self.batching != current.batching {
            differences.push(
                "pack, aspect_buckets, or the lengths or ratios that they go by are not as they were, \
                 which a newly damaged record can cause too"
                    .into(),
            );
        }
        if differences.is_empty() {
            return Ok(());
        }
        Err(Error::spec(format!(
            "cannot resume, since batches would repeat or be skipped: {}. Restore that, or start \
             a fresh epoch with epoch={} in place of resume",
            differences.join("; "),
            self.epoch,
        )))
    }
}

fn check_version(version: u32) -> Result<()> {
    crate::spec::ensure(
        version == VERSION,
        format_args!(
            "the state has version {version} but this infeed reads {VERSION}; upgrade infeed"
        ),
    )
}

/// Hashes are saved as text, because many JSON tools round integers above 2^53.
mod hex {
    use serde::de::Error;
    use serde::{Deserialize, Deserializer, Serializer};

    pub fn serialize<S: Serializer>(hash: &u64, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&format_args!("{hash:016x}"))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<u64, D::Error> {
        u64::from_str_radix(&String::deserialize(deserializer)?, 16).map_err(D::Error::custom)
    }
}
