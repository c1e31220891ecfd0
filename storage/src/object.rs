//! The one way in which all that lies above storage sees bytes.

use std::io;
use std::ops::{Deref, Range};
use std::sync::Arc;

use crate::{Mapping, Stream};

/// The way out when an object has changed under its reader.
pub const LEAVE_ALONE: &str = "leave shards alone while they are read, and open the dataset again, in a new loader or adapter";

/// One version of a sequence of bytes: a file, an object in a bucket, or what a wrapper makes of one.
pub trait Object: Send + Sync {
    /// The number of bytes.
    fn size(&self) -> u64;

    /// What reading it costs.
    fn access(&self, mode: IoMode) -> Access;

    /// Starts to copy pieces into memory, without waiting for storage. There is at least one, they
    /// lie within the object in rising order, and no gap is wider than [`Access::widest_gap`].
    fn read(self: Arc<Self>, pieces: Vec<Piece>) -> Pending;

    /// All the bytes, for a pass from front to back. A bucket downloads `ahead` MiB before its reader.
    fn stream(&self, ahead: usize) -> io::Result<Box<dyn Stream + '_>>;

    /// The bytes in place, where they can be mapped. Call it for each piece, since it also looks
    /// now and then whether the file has changed.
    fn map(&self) -> io::Result<Option<&Arc<Mapping>>> {
        Ok(None)
    }

    /// Whether it was written to since it was opened, if its reads cannot tell that themselves.
    fn was_modified(&self) -> bool {
        false
    }

    /// Drops any copy that it keeps of a piece, so that the next read of it goes to the origin.
    fn forget(&self, _piece: u64) {}
}

/// A part of an object that is wanted in one buffer, such as a record.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Piece {
    /// Its place among the object's pieces, from 0, for wrappers that keep a note on each.
    pub number: u64,
    /// Its bytes.
    pub range: Range<u64>,
}

impl Piece {
    pub(crate) fn len(&self) -> usize {
        (self.range.end - self.range.start) as usize
    }
}

/// A read that has begun. Calling it waits for a buffer for each piece; dropping it cancels it.
pub type Pending<T = Vec<Vec<u8>>> = Box<dyn FnOnce() -> io::Result<T> + Send>;

/// What reading an object costs, which decides how its reads are scheduled.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Access {
    /// Whether [`Object::map`] is the way to read it.
    pub is_mapped: bool,
    /// Whether each read is a request to a server.
    pub is_remote: bool,
    /// The longest stretch of unwanted bytes that is cheaper to pass than to start again after.
    pub widest_gap: u64,
    /// The memory that a read takes beside its pieces, while a thread waits for it.
    pub working_bytes: usize,
}

impl Access {
    /// What reading both objects costs.
    #[must_use]
    pub fn and(self, other: Self) -> Self {
        Self {
            is_mapped: self.is_mapped && other.is_mapped,
            is_remote: self.is_remote || other.is_remote,
            widest_gap: self.widest_gap.max(other.widest_gap),
            working_bytes: self.working_bytes.max(other.working_bytes),
        }
    }
}

/// How records are read from local files. It changes speed, never data.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum IoMode {
    /// Positioned reads on network and FUSE mounts, and memory maps elsewhere.
    #[default]
    Auto,
    /// Memory maps, which copy nothing, wherever a file can be mapped.
    Mmap,
    /// Positioned reads, which cost a copy and are safe whatever happens to the file.
    Read,
}

/// A piece in memory.
pub enum Chunk {
    /// In place.
    Mapped(Arc<Mapping>, Range<usize>),
    /// A copy.
    Owned(Vec<u8>),
}

impl Chunk {
    /// Whether all that was read from it so far is what the object held. See [`Mapping`].
    pub fn is_intact(&self) -> bool {
        self.in_mapping().is_none_or(|(mapping, _)| mapping.is_intact())
    }

    pub(crate) fn in_mapping(&self) -> Option<(&Arc<Mapping>, Range<usize>)> {
        match self {
            Self::Mapped(mapping, range) => Some((mapping, range.clone())),
            Self::Owned(_) => None,
        }
    }
}

impl Deref for Chunk {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        match self {
            Self::Mapped(mapping, range) => &mapping[range.clone()],
            Self::Owned(bytes) => bytes,
        }
    }
}
