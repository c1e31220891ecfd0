//! Errors, and the places that they name.

use std::path::{Path, PathBuf};
use std::{fmt, io};

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong, and so what a caller may do about it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    /// A source matches nothing, or is not a valid pattern.
    Path,
    /// This record alone is damaged: it may be masked.
    Damaged,
    /// A whole file is unusable: not a TFRecord, truncated, or with a damaged length field.
    Invalid,
    /// Something is larger than an adjustable limit allows.
    Limit,
    /// Storage failed, or a shard changed while in use. Never to be masked.
    Io,
}

/// A failure whose message names the place, the cause and the way out.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{place}: {cause}")]
pub struct Error {
    kind: ErrorKind,
    place: String,
    cause: String,
}

impl Error {
    pub(crate) fn new(kind: ErrorKind, place: impl fmt::Display, cause: impl fmt::Display) -> Self {
        Self { kind, place: place.to_string(), cause: cause.to_string() }
    }

    pub(crate) fn unreadable(path: &Path, error: io::Error) -> Self {
        Self::new(ErrorKind::Io, path.display(), format_args!("cannot be read: {error}"))
    }

    /// What went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// The message without its place.
    pub fn cause(&self) -> &str {
        &self.cause
    }
}

/// Where a record is stored.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Place {
    /// The shard's position in its set.
    pub shard: usize,
    /// The record's position in the shard, from 0.
    pub record: u64,
    /// Where the record's header starts; in a compressed shard, after inflating.
    pub offset: u64,
    /// The length of the payload.
    pub len: u64,
    /// The shard, as the user named it.
    pub path: PathBuf,
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&name_record(&self.path, self.record, self.offset))
    }
}

pub(crate) fn name_record(path: &Path, record: u64, offset: u64) -> String {
    format!("{}, record {} (byte {})", path.display(), Thousands(record), Thousands(offset))
}

/// Displays a number as messages do: `88,412,160`.
#[derive(Clone, Copy, Debug)]
pub struct Thousands(pub u64);

impl fmt::Display for Thousands {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            ..1000 => write!(f, "{}", self.0),
            _ => write!(f, "{},{:03}", Self(self.0 / 1000), self.0 % 1000),
        }
    }
}
