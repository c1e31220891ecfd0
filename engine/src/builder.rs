//! Describing a pipeline in Rust.

use infeed_augment::Mix;

use crate::spec::{Spec, ensure};
use crate::{
    AspectBuckets, BlockShuffle, Dataset, Field, OnError, Pack, Pipeline, Remainder, Result,
};

/// A pipeline being described; see [`Pipeline::builder`].
#[derive(Clone, Debug)]
#[must_use]
pub struct PipelineBuilder {
    spec: Spec,
    repeated_field: Option<String>,
}

macro_rules! setters {
    ($($(#[$doc:meta])* $name:ident: $type:ty => $($path:ident).+;)*) => {$(
        $(#[$doc])*
        pub fn $name(mut self, $name: $type) -> Self {
            self.spec.$($path).+ = $name.into();
            self
        }
    )*};
}

impl PipelineBuilder {
    pub(crate) fn new(spec: Spec) -> Self {
        Self { spec, repeated_field: None }
    }

    /// Adds an output of the batch.
    pub fn field(mut self, name: impl Into<String>, field: impl Into<Field>) -> Self {
        let name = name.into();
        if self.spec.fields.insert(name.clone(), field.into()).is_some() {
            self.repeated_field = Some(name);
        }
        self
    }

    setters! {
        /// Reads another dataset.
        dataset: Dataset => dataset;
        /// The samples in a batch, over all hosts. Required.
        batch_size: usize => batch_size;
        /// Gives each epoch its own order over the whole dataset. Off by default.
        shuffle: bool => shuffle;
        /// Shuffles in blocks instead, for storage where random reads are slow.
        block_shuffle: BlockShuffle => shuffle;
        /// Decides the order and every augmentation. The default is 0.
        seed: u64 => seed;
        /// The passes over the dataset. The default is 1.
        epochs: u64 => epochs;
        /// What happens to the records that do not fill an epoch's last batch.
        remainder: Remainder => remainder;
        /// Puts each record of a batch into so many of its slots, each with its own augmentation.
        /// An epoch then has so many times the steps. The default is 1.
        repeats: usize => repeats;
        /// Applies MixUp or CutMix to all images, masks and mixed labels.
        mix: Mix => mix;
        /// Fills each row with the tokens of several records.
        pack: Pack => pack;
        /// Gives each step one of several image sizes.
        aspect_buckets: AspectBuckets => aspect_buckets;
        /// What happens to bad records.
        on_error: OnError => on_error;
        /// Tolerates this many bad records in an epoch on a host, whatever their share. The
        /// default is 10.
        max_bad_records: u64 => limits.max_bad_records;
        /// Tolerates this share of bad records in an epoch on a host, whatever their number. The
        /// default is 0.01.
        max_bad_fraction: f64 => limits.max_bad_fraction;
        /// A shard with a larger record is refused. The default is 1 GiB.
        max_record_bytes: u64 => limits.max_record_bytes;
        /// An image with more pixels makes a bad record. The default is 2^28.
        max_image_pixels: u64 => limits.max_image_pixels;
        /// A compressed shard that inflates to more is refused. The default is 32 GiB.
        max_inflated_bytes: u64 => limits.max_inflated_bytes;
    }

    /// Repeats epochs for ever.
    pub fn endless(mut self) -> Self {
        self.spec.epochs = None;
        self
    }

    /// Validates the description and infers the batch's shapes. No data is read.
    pub fn build(self) -> Result<Pipeline> {
        if let Some(name) = self.repeated_field {
            ensure(false, format_args!("two fields are called {name:?}; rename one"))?;
        }
        Pipeline::new(self.spec)
    }
}
