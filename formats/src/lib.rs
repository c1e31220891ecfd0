//! Storage to records and back.
//!
//! [`resolve`] turns what a user typed into files, a [`ShardSet`] numbers their records and
//! fetches any of them, and [`Example`] looks inside one. [`ExampleBuilder`] and [`RecordWriter`]
//! go the other way.
//!
//! Internal to infeed, with no stable API: depend on the `infeed` crate.

mod cache;
mod error;
mod interrupt;
mod os;
mod parallel;
mod proto;
mod remote;
mod resolve;
mod seek;
mod shards;
mod storage;
mod stream;
mod tfds;
mod tfrecord;

pub use cache::{Cache, parse_size};
pub use error::{Error, ErrorKind, Place, Thousands};
pub use interrupt::Interrupt;
pub use os::try_copy;
pub use parallel::map_in_parallel;
pub use proto::{
    Example, ExampleBuilder, ExampleError, Feature, FeatureKind, TensorError, TensorProto,
    parse_tensor,
};
pub use remote::{check_for_credentials, is_url};
pub use resolve::resolve;
pub use seek::SeekStore;
pub use shards::{Fetched, IoMode, OpenOptions, Promise, ReadAhead, Run, ShardInfo, ShardSet};
pub use storage::{Entry, Storage};
pub use tfds::{Tfds, TfdsSplit};
pub use tfrecord::{Compression, RecordWriter};
