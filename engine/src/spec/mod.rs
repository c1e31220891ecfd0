//! Everything that decides a pipeline's data, as plain values that TOML and JSON can hold.

/// Builder methods that each store their argument in the field of the same name.
macro_rules! setters {
    ($($(#[$doc:meta])* $name:ident: $type:ty;)*) => {$(
        $(#[$doc])*
        #[must_use]
        pub fn $name(mut self, $name: $type) -> Self {
            self.$name = $name.into();
            self
        }
    )*};
}

mod coefficients;
mod dataset;
mod fields;
pub(crate) mod forms;
mod images;
mod join;
mod provenance;
mod selection;
mod shuffle;
mod sizes;
mod targets;
mod text;

use indexmap::IndexMap;
use infeed_augment::Mix;
use infeed_formats::OpenOptions;
use serde::{Deserialize, Serialize};

pub use coefficients::{JpegCoefficients, JpegTables};
pub use dataset::{Dataset, arrayrecord, folder, mixture, parquet, tfrecord, webdataset};
pub use fields::{Bytes, Field, Float, Int, Tensor};
pub(crate) use fields::{FieldKind, Numbers};
pub use images::{Colorspace, Image, RawImage};
pub use join::Join;
pub use provenance::{MixPartner, MixWeight, RecordIndex};
pub use selection::{Filter, Fold, Value};
pub(crate) use selection::{Part, Selection, Test};
pub use shuffle::BlockShuffle;
pub(crate) use shuffle::Shuffle;
pub use sizes::{AspectBuckets, PatchCoordinates, Patches};
pub use targets::{BoxFormat, Boxes, Geometry, Keypoints, Mask};
pub use text::{Pack, Text, TokenMask};

use crate::{Error, Result};

/// The version of the spec format that this release writes.
const VERSION: u32 = 1;

/// What happens to the records that do not fill the last batch of an epoch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Remainder {
    /// They are left out of this epoch. The default when shuffling.
    Drop,
    /// The batch is filled up with slots that are zero and not valid. The default otherwise.
    Pad,
}

impl Remainder {
    /// The batches of `size` that so many samples make.
    pub(crate) fn batches(self, samples: u64, size: u64) -> u64 {
        match self {
            Self::Drop => samples / size,
            Self::Pad => samples.div_ceil(size),
        }
    }
}

/// What happens to a record that cannot be read, parsed or decoded.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum OnError {
    /// The loader ends with an error at the record's batch.
    #[default]
    Fail,
    /// Its slot is zero and not valid.
    Mask,
    /// Another record takes its slot, the same one in every run.
    Substitute,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Spec {
    /// Left out, it is 1 for good, so that a spec typed today keeps its meaning.
    #[serde(default = "forms::one")]
    pub(crate) version: u32,
    pub(crate) batch_size: usize,
    #[serde(default)]
    pub(crate) shuffle: Shuffle,
    #[serde(default)]
    pub(crate) seed: u64,
    #[serde(default = "forms::one", with = "forms::epochs")]
    pub(crate) epochs: Option<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) remainder: Option<Remainder>,
    #[serde(default = "forms::one", skip_serializing_if = "forms::is_one")]
    pub(crate) repeats: usize,
    #[serde(default, skip_serializing_if = "forms::is_default")]
    pub(crate) on_error: OnError,
    #[serde(default, skip_serializing_if = "forms::is_default")]
    pub(crate) limits: Limits,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) mix: Option<Mix>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) pack: Option<Pack>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) aspect_buckets: Option<AspectBuckets>,
    pub(crate) dataset: Dataset,
    pub(crate) fields: IndexMap<String, Field>,
}

/// Sizes and counts beyond which data is refused. They decide which records are bad, so they are
/// part of the spec.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Limits {
    #[serde(deserialize_with = "forms::size")]
    pub(crate) max_record_bytes: u64,
    #[serde(deserialize_with = "forms::size")]
    pub(crate) max_inflated_bytes: u64,
    pub(crate) max_image_pixels: u64,
    pub(crate) max_bad_records: u64,
    pub(crate) max_bad_fraction: f64,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            max_record_bytes: OpenOptions::DEFAULT_MAX_RECORD_BYTES,
            max_inflated_bytes: OpenOptions::DEFAULT_MAX_INFLATED_BYTES,
            max_image_pixels: 1 << 28,
            max_bad_records: 10,
            max_bad_fraction: 0.01,
        }
    }
}

impl Spec {
    pub(crate) fn new(dataset: Dataset) -> Self {
        Self {
            version: VERSION,
            batch_size: 0,
            shuffle: Shuffle::OFF,
            seed: 0,
            epochs: Some(1),
            remainder: None,
            repeats: 1,
            on_error: OnError::Fail,
            limits: Limits::default(),
            mix: None,
            pack: None,
            aspect_buckets: None,
            dataset,
            fields: IndexMap::new(),
        }
    }

    pub(crate) fn from_toml(text: &str) -> Result<Self> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u32,
        }
        let text = text.trim_start_matches('\u{feff}');
        // A later format may have keys that we would refuse with a less helpful message.
        if let Ok(Versioned { version }) = toml::from_str(text) {
            check_version(version)?;
        }
        toml::from_str(text).map_err(|error| Error::spec(error.to_string().trim_end()))
    }

    pub(crate) fn to_toml(&self) -> Result<String> {
        toml::to_string(self).map_err(|error| Error::spec(format!("cannot save the spec: {error}")))
    }

    pub(crate) fn remainder(&self) -> Remainder {
        self.remainder.unwrap_or(if self.shuffle.is_on() {
            Remainder::Drop
        } else {
            Remainder::Pad
        })
    }

    /// Checks all but the fields, which are checked as their readers are made.
    pub(crate) fn check(&self) -> Result<()> {
        check_version(self.version)?;
        ensure(self.batch_size > 0, "batch_size must be at least 1; it counts all hosts' samples")?;
        ensure(self.epochs != Some(0), "epochs must be at least 1, or endless")?;
        check_seed(self.seed)?;
        self.shuffle.blocks().map_or(Ok(()), |blocks| blocks.check(self.batch_size))?;
        self.check_repeats()?;
        ensure(
            self.pack.is_none() || self.repeats == 1,
            "packed rows are not augmented, so repeats would only copy them; leave it out",
        )?;
        ensure(
            (0.0..=1.0).contains(&self.limits.max_bad_fraction),
            "max_bad_fraction must be from 0 to 1",
        )?;
        ensure(!self.fields.is_empty(), "a pipeline needs at least one field")?;
        self.dataset.check()
    }

    fn check_repeats(&self) -> Result<()> {
        let Self { repeats, batch_size, .. } = *self;
        ensure(
            (1..=batch_size).contains(&repeats),
            format_args!("repeats is {repeats}, but must be from 1 to batch_size, {batch_size}"),
        )?;
        let lanes = self.shuffle.blocks().map(|blocks| blocks.lane_count(batch_size));
        ensure(
            lanes.is_none_or(|lanes| (batch_size / lanes).is_multiple_of(repeats)),
            format_args!(
                "with a block shuffle, batch_size must be a multiple of its {} lanes times {repeats} \
                 repeats; change batch_size or lanes",
                lanes.unwrap_or(1)
            ),
        )
    }
}

fn check_version(version: u32) -> Result<()> {
    ensure(
        (1..=VERSION).contains(&version),
        format_args!(
            "the spec has version {version} but this infeed reads {VERSION}; upgrade infeed"
        ),
    )
}

fn check_seed(seed: u64) -> Result<()> {
    ensure(i64::try_from(seed).is_ok(), "a seed must be below 2^63, the most that TOML can hold")
}

/// A spec error with `message`, unless `condition` holds.
pub(crate) fn ensure(condition: bool, message: impl std::fmt::Display) -> Result<()> {
    if condition { Ok(()) } else { Err(Error::spec(message)) }
}
