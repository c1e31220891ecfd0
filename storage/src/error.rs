//! Failures of storage and of what is stored.

use std::fmt;
use std::path::Path;

/// A result with this crate's [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong, and so what a caller may do about it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    /// A source matches nothing, or is not a valid pattern.
    Path,
    /// This record alone is damaged: it may be masked.
    Damaged,
    /// A whole file is unusable: of another format, truncated, or with a damaged length field.
    Invalid,
    /// Something is larger than an adjustable limit allows.
    Limit,
    /// Storage failed, or a shard changed while in use. Never to be masked.
    Io,
}

/// A failure whose message names the place, the cause and the way out.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{place}{}{cause}", if .place.is_empty() { "" } else { ": " })]
pub struct Error {
    kind: ErrorKind,
    place: String,
    cause: String,
}

impl Error {
    /// An error at a place, such as a file or a record. One that concerns no place has none.
    pub fn new(kind: ErrorKind, place: impl fmt::Display, cause: impl fmt::Display) -> Self {
        Self { kind, place: place.to_string(), cause: cause.to_string() }
    }

    /// A file or an object that storage failed to give.
    pub fn unreadable(path: &Path, error: impl fmt::Display) -> Self {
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
