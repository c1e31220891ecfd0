//! What a scan of a shard finds, and what it reads the shard through.

use std::io;

use infeed_runtime::check_cancelled;
use infeed_storage::Stream;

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

/// A stream, with the bytes that were last read from it.
pub struct Lookahead<'a> {
    stream: &'a mut dyn Stream,
    /// An inflated stream's length shows only at its end.
    pub len: u64,
    window: Vec<u8>,
    window_start: u64,
}

impl<'a> Lookahead<'a> {
    pub fn new(stream: &'a mut dyn Stream) -> Self {
        Self { len: stream.len(), stream, window: Vec::new(), window_start: 0 }
    }

    /// At least `need` bytes from `offset` on, unless the file ends first. If they are not at
    /// hand, `ahead` bytes are read.
    pub fn bytes_at(&mut self, offset: u64, need: usize, ahead: usize) -> io::Result<&[u8]> {
        let window_end = self.window_start + self.window.len() as u64;
        if offset < self.window_start || offset.saturating_add(need as u64) > window_end {
            check_cancelled()?;
            self.window.resize(self.len.saturating_sub(offset).min(ahead as u64) as usize, 0);
            let read = self.stream.read_at(&mut self.window, offset)?;
            self.window.truncate(read);
            (self.window_start, self.len) = (offset, self.stream.len());
        }
        Ok(&self.window[(offset - self.window_start) as usize..])
    }
}
