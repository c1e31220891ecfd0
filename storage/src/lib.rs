//! Bytes from files, buckets and the cache folder. Nothing here knows a record format.
//!
//! An [`Object`] gives the bytes of any range. [`Storage`] opens a path or a URL as one, and
//! [`InflatedCopies`], [`InPlace`] and [`DiskCached`] each make a new one from another.
//!
//! Internal to infeed, with no stable API: depend on the `infeed` crate.

mod cache;
mod disk_cache;
mod error;
mod inflate;
mod local;
mod memory;
mod object;
mod remote;
mod storage;
mod stored;
mod stream;

pub use cache::{Cache, Kind, SparseFile};
pub use disk_cache::{DiskCached, Verifier};
pub use error::{Error, ErrorKind, Result};
pub use inflate::{Compression, InPlace, InflatedCopies, is_bad_stream};
pub use local::{FileBytes, Mapping, descriptor_limit, make_resident};
pub use memory::try_copy;
pub use object::{Access, Chunk, Entry, IoMode, LEAVE_ALONE, Object, Pending, Piece};
pub use remote::{Service, Url, WAITING_THREADS, check_for_credentials, hide_query, is_url};
pub use storage::Storage;
pub use stored::StoredFile;
pub use stream::{Stream, counted};
