//! A pipeline's spec to ordered batches.
//!
//! Internal to infeed, with no stable API: depend on the `infeed` crate.
//!
//! One rule shapes everything here: the global batch at a step depends only on the dataset, the
//! spec and that step. `spec` says what is wanted, `records` opens the dataset and finds which
//! records it keeps, `order` and `plan` say which of them goes into each slot, and `sample` how a
//! record fills its slot. Those last three are pure. `loader` does the reading and has the threads,
//! and decides nothing but when each slot gets filled.

mod batch;
mod builder;
mod error;
mod loader;
mod order;
mod pipeline;
mod plan;
mod records;
mod role;
mod sample;
mod snapshot;
mod spec;
mod stats;
mod system;
mod text;
mod tokenizer;

pub use batch::{Batch, FieldShape};
pub use builder::PipelineBuilder;
pub use error::{Error, ErrorKind, Result};
pub use loader::{BadRecord, LoadOptions, Loader};
pub use order::{Permutation, State};
pub use pipeline::Pipeline;
pub use records::folds::{Member as FoldMember, assign as assign_folds};
pub use records::{Records, register_producer};
pub use role::{Names, Role};
pub use sample::{Parameter, SampleInfo};
pub use spec::forms::size as deserialize_size;
pub use spec::{
    AspectBuckets, BlockShuffle, BoxFormat, Boxes, Bytes, Colorspace, Dataset, Field, Filter,
    Float, Fold, Geometry, Image, Int, Join, JpegCoefficients, JpegTables, Keypoints, Mask,
    MixPartner, MixWeight, OnError, Pack, PatchCoordinates, Patches, RawImage, RecordIndex,
    Remainder, Tensor, Text, TokenMask, Value, arrayrecord, folder, mixture, parquet, tfrecord,
    webdataset,
};
pub use stats::Stats;
pub use system::memory_share;
pub use text::parse_bytes;
pub use tokenizer::Vocabulary;
