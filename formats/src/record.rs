//! A record on its way from storage to whoever uses it.

use std::borrow::Cow;

use infeed_storage::{Chunk, Error, ErrorKind, Piece};

use crate::place::name_record;
use crate::{Extent, RecordSource};

/// Where a record of a [`ShardSet`](crate::ShardSet) lies.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Location {
    /// Its number over all shards.
    pub id: u64,
    /// Its shard's position in the set.
    pub shard: usize,
    /// Its number in that shard.
    pub number: u64,
    /// Its bytes there.
    pub extent: Extent,
}

impl Location {
    pub(crate) fn piece(&self) -> Piece {
        Piece { number: self.number, range: self.extent.range.clone() }
    }

    pub(crate) fn unreadable(&self, source: &dyn RecordSource, error: &std::io::Error) -> Error {
        let in_file =
            || name_record(source.file().path(), self.number, Some(self.extent.range.start));
        let place = source.place(self.number).unwrap_or_else(in_file);
        Error::new(ErrorKind::Io, place, format_args!("cannot be read: {error}"))
    }
}

/// A record whose bytes are in memory, and not yet verified. Nothing here touches storage.
pub struct Record {
    /// Where it came from.
    pub location: Location,
    pub(crate) bytes: Chunk,
    /// Each with the position of its store in the reader's list.
    pub(crate) seek_points: Vec<(usize, Vec<u8>)>,
}

impl Record {
    pub(crate) fn new(location: Location, bytes: Chunk) -> Self {
        Self { location, bytes, seek_points: Vec::new() }
    }

    /// The payload, if the checks of its `source` hold.
    pub fn payload(&self, source: &dyn RecordSource) -> Option<Cow<'_, [u8]>> {
        source.payload(self.location.number, &self.bytes)
    }

    /// False if its file shrank while its bytes were in use. Ask after using the payload.
    pub fn is_intact(&self) -> bool {
        self.bytes.is_intact()
    }

    /// What the reader's seek stores had for it, each with its store's position.
    pub fn seek_points(&self) -> &[(usize, Vec<u8>)] {
        &self.seek_points
    }
}
