//! Bytes to records and back.
//!
//! [`resolve`] turns what a user typed into files. Each is opened as a [`RecordSource`], a
//! [`ShardSet`] numbers the records of all of them, a [`RecordReader`] reads any of those, and
//! [`Example`] looks inside one. [`ExampleBuilder`] and [`RecordWriter`] go the other way.
//!
//! Internal to infeed, with no stable API: depend on the `infeed` crate.
#![cfg_attr(not(feature = "parquet"), allow(unused, reason = "some helpers serve only Parquet"))]

mod arrayrecord;
mod cell;
mod computed;
mod derived;
mod extended;
mod fetch;
mod indexed;
pub mod json;
mod lookahead;
pub mod manifest;
pub mod names;
mod open;
mod options;
#[cfg_attr(not(feature = "parquet"), path = "no_parquet.rs")]
mod parquet;
mod place;
mod proto;
mod reader;
mod record;
mod resolve;
mod schema;
mod seek;
mod shards;
mod source;
mod span;
pub mod spliced;
mod tfds;
mod tfrecord;
pub mod webdataset;

pub use arrayrecord::ArrayRecordWriter;
pub use cell::Cell;
pub use computed::{Computed, Producer};
pub use derived::derive_features;
pub use extended::{Extended, Extension};
pub use fetch::Fetched;
pub use manifest::Manifest;
pub use open::{format_of, open_shards};
pub use options::OpenOptions;
pub use place::Place;
pub use proto::{
    Example, ExampleBuilder, ExampleError, Feature, FeatureKind, TensorError, TensorProto,
    parse_tensor,
};
pub use reader::{Read, RecordReader};
pub use record::{Location, Record};
pub use resolve::{check_one_split, expand_home, resolve, resolve_in};
pub use schema::{Encoding, FeatureType, FeatureTypes, Schema};
pub use seek::SeekStore;
pub use shards::{ShardInfo, ShardSet};
pub use source::{Extent, Format, RecordSource, Summary};
pub use tfds::{Part, Tfds, TfdsSplit};
pub use tfrecord::RecordWriter;
