//! Bytes to records and back.
//!
//! [`resolve`] turns what a user typed into files. Each is opened as a [`RecordSource`], a
//! [`ShardSet`] numbers the records of all of them, a [`RecordReader`] reads any of those, and
//! [`Example`] looks inside one. [`ExampleBuilder`] and [`RecordWriter`] go the other way.
//!
//! Internal to infeed, with no stable API: depend on the `infeed` crate.

mod arrayrecord;
mod cell;
mod fetch;
mod indexed;
pub mod json;
pub mod names;
mod place;
mod proto;
mod reader;
mod record;
mod resolve;
mod seek;
mod shards;
mod source;
mod span;
mod tfds;
mod tfrecord;
pub mod webdataset;

pub use arrayrecord::ArrayRecordWriter;
pub use cell::Cell;
pub use fetch::Fetched;
pub use place::Place;
pub use proto::{
    Example, ExampleBuilder, ExampleError, Feature, FeatureKind, TensorError, TensorProto,
    parse_tensor,
};
pub use reader::{Read, RecordReader};
pub use record::{Location, Record};
pub use resolve::{resolve, resolve_in};
pub use seek::SeekStore;
pub use shards::{ShardInfo, ShardSet};
pub use source::{Extent, Format, OpenOptions, RecordSource, Summary};
pub use tfds::{Tfds, TfdsSplit};
pub use tfrecord::RecordWriter;
