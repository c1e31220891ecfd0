//! What a scan of a shard finds.

use std::io;

/// What a stretch of a shard holds. Each takes one position in the dataset.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Content {
    /// A record, with a checksum that its bytes are held to when they are read.
    Record(u32),
    /// Bytes from a damaged header up to the next good one.
    BadHeader,
    /// A record that is longer than the rest of the file, up to the next good header if any.
    Truncated,
}

/// A record with its frame, or the bytes lost in place of one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Span {
    pub start: u64,
    pub end: u64,
    pub content: Content,
    /// The length of the payload; 0 where there is none.
    pub len: u64,
}

impl Span {
    pub fn lost(start: u64, end: u64, content: Content) -> Self {
        Self { start, end, content, len: 0 }
    }

    /// 0 where there is none.
    pub fn checksum(&self) -> u32 {
        match self.content {
            Content::Record(checksum) => checksum,
            _ => 0,
        }
    }
}

/// Why a span's bytes gave no payload.
pub enum Flaw {
    Damaged(String),
    /// No record is there, or another than the one that was indexed.
    Moved,
}

/// A failure of a scan that is the file's fault, and not the storage's.
pub fn refusal(cause: impl ToString) -> io::Error {
    io::Error::new(io::ErrorKind::Unsupported, cause.to_string())
}
