//! Bytes from files, buckets and the cache folder. Nothing here knows a record format.
//!
//! An [`Object`] gives the bytes of any range. [`Storage`] opens a path or a URL as one, and
//! [`InflatedCopies`], [`InPlace`] and [`DiskCached`] each make a new one from another.
//!
//! Internal to infeed, with no stable API: depend on the `infeed` crate.
#![cfg_attr(not(feature = "buckets"), allow(unused, reason = "some helpers serve only buckets"))]

mod cache;
mod disk_cache;
mod error;
mod inflate;
mod local;
mod lock_file;
mod memory;
mod numbered;
mod object;
#[cfg_attr(not(feature = "buckets"), path = "no_remote.rs")]
mod remote;
mod storage;
mod stored;
mod stream;
mod url;

pub use cache::{Cache, Kind, SparseFile};
pub use disk_cache::{DiskCached, Verifier};
pub use error::{Error, ErrorKind, Result};
pub use inflate::{Compression, InPlace, InflatedCopies, is_bad_stream};
pub use local::{FileBytes, Mapping, descriptor_limit, make_resident};
pub use lock_file::LockFile;
pub use memory::{room_for, try_copy};
pub use numbered::Numbered;
pub use object::{Access, Chunk, IoMode, LEAVE_ALONE, Object, Pending, Piece};
pub use storage::{Entry, Storage, WAITING_THREADS};
pub use stored::StoredFile;
pub use stream::{Stream, counted};
pub use url::query::hide_query;
pub use url::{Service, Url, check_for_credentials, is_url};
