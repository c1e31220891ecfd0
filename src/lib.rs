//! The input pipeline that keeps accelerators busy.
//!
//! infeed reads shards, tables and folders, decodes and augments images on a work-stealing pool, and delivers
//! batches in order. The global batch at a step depends only on the dataset, the [`Pipeline`] and
//! that step: threads, hosts, memory and restarts change speed, never data.
//!
//! ```no_run
//! use infeed::{Image, Int, Pipeline, ops};
//!
//! let image = Image::new("image")
//!     .op(ops::RandomResizedCrop::new(224))
//!     .op(ops::RandomHorizontalFlip::new());
//! let train = Pipeline::builder(infeed::tfrecord(["data/train-*.tfrec"]))
//!     .field("image", image)
//!     .field("label", Int::new("class"))
//!     .batch_size(1024)
//!     .shuffle(true)
//!     .epochs(90)
//!     .build()?;
//! for batch in train.load()? {
//!     let batch = batch?;
//!     let pixels = batch.array("image").and_then(|image| image.as_slice::<u8>());
//!     let checkpoint = batch.state().to_json();
//! }
//! # Ok::<(), infeed::Error>(())
//! ```
//!
//! All cargo features are on by default. A program that needs no `buckets`, `parquet`, `device` or
//! `tools` builds sooner without them; `docs/rust.md` says what each one gives.

pub use infeed_augment::{CustomOp, ImageMut, Layout, Mix, Op, Rng, ValuesMut, ops};
pub use infeed_catalog::{DecimalMark, FolderLayout, Frame};
#[cfg(feature = "tools")]
pub use infeed_datatools::{
    ConvertOptions, ConvertReport, Damage, DatasetFormat, ImageFormat, IndexOptions, IndexReport,
    IndexedFeature, InspectOptions, InspectReport, InspectedClass, InspectedFeature,
    InspectedImages, InspectedShard, InspectedSplit, RepairOptions, RepairReport, VerifyOptions,
    VerifyReport, convert, index, inspect, preview, repair, verify,
};
pub use infeed_engine::{
    AspectBuckets, BadRecord, Batch, BlockShuffle, BoxFormat, Boxes, Bytes, Colorspace, Dataset,
    Error, ErrorKind, Field, FieldShape, Filter, Float, Fold, Geometry, Image, Int, Join,
    JpegCoefficients, JpegTables, Keypoints, LoadOptions, Loader, Mask, MixPartner, MixWeight,
    OnError, Pack, Parameter, PatchCoordinates, Patches, Pipeline, PipelineBuilder, RawImage,
    RecordIndex, Records, Remainder, Result, SampleInfo, State, Stats, Tensor, Text, TokenMask,
    Value, arrayrecord, folder, mixture, parquet, parse_bytes, tfrecord, webdataset,
};
pub use infeed_formats::{ExampleBuilder, FeatureType, RecordWriter};
pub use infeed_storage::IoMode;
pub use infeed_tensor::{Array, DType, Element};

/// Feeding batches to a compiled step on TPUs, GPUs or the CPU, through a PJRT plugin.
#[cfg(feature = "device")]
pub mod device {
    pub use infeed_device::{
        Classifier, DeviceOptions, Devices, Feeder, FeederStats, Metrics, Platform, Step,
    };
}

/// What infeed's own programs and its Python package need. None of it is a stable API.
#[doc(hidden)]
pub mod internal {
    pub use infeed_codec as codec;
    #[cfg(feature = "tools")]
    pub use infeed_datatools::{Coordinator, ShardWriter, Sheet, Shown, Values};
    #[cfg(feature = "device")]
    pub use infeed_device::measure;
    pub use infeed_engine::{memory_share, register_producer};
    pub use infeed_formats as formats;
    pub use infeed_runtime as runtime;
    pub use infeed_storage::hide_query;
    pub use infeed_tensor as tensor;
}
