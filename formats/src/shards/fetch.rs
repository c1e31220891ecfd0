//! Reading a record in two steps: wait for storage on one thread, verify on another.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io, thread};

use super::plain::{IoMode, LEAVE_ALONE};
use super::shard::{STALE, Shard};
use crate::error::{Error, ErrorKind, Result};
use crate::tfrecord::frame::{self, HEADER, Header, TRAILER};
use crate::tfrecord::scan::{Content, Span};

const RETRY_PAUSES_MS: [u64; 3] = [10, 100, 500];

/// A record whose bytes are in memory, and not yet verified.
pub struct Fetched {
    shard: Arc<Shard>,
    record: u64,
    span: Span,
    /// The record with its frame, unless that is in the shard's mapping.
    copy: Option<Vec<u8>>,
}

impl Fetched {
    pub(super) fn new(shard: &Arc<Shard>, record: u64, mode: IoMode) -> Result<Self> {
        let span = shard.span(record)?;
        let mut fetched = Self { shard: Arc::clone(shard), record, span, copy: None };
        if let Content::Record(_) = span.content {
            fetched.copy = with_retries(|| shard.plain.load(fetched.range(), mode))
                .map_err(|error| fetched.unreadable(error))?;
        }
        Ok(fetched)
    }

    /// The payload, once its shard is seen to be unchanged and both checksums hold.
    ///
    /// Each call checks anew, so call it once, just before using the bytes.
    pub fn payload(&self) -> Result<&[u8]> {
        let Content::Record(indexed) = self.span.content else {
            return Err(self.error(ErrorKind::Damaged, &self.shard.describe_loss(self.span)));
        };
        let bytes = match &self.copy {
            Some(bytes) => bytes,
            None => self.shard.plain.mapped(self.range()).map_err(|e| self.unreadable(e))?,
        };
        let (payload, trailer) = bytes[HEADER..].split_at(bytes.len() - HEADER - TRAILER);
        let header = Header::read(bytes);
        let header_holds = header == Some(Header::new(payload.len() as u64));
        let checksum = frame::checksum(payload);
        let payload_holds = trailer == checksum.to_le_bytes();
        if header_holds && payload_holds && checksum == indexed {
            return Ok(payload);
        }
        Err(self.diagnose(header, payload_holds))
    }

    /// The checksum that the shard stores for the payload; 0 for a lost span.
    pub fn checksum(&self) -> u32 {
        self.span.checksum()
    }

    /// Tells damage, which may be masked, from a shard that is no longer the one indexed.
    #[cold]
    fn diagnose(&self, header: Option<Header>, payload_holds: bool) -> Error {
        if self.shard.plain.was_modified() {
            let cause = format!("the shard was rewritten while in use; {LEAVE_ALONE}");
            return self.error(ErrorKind::Io, &cause);
        }
        let header_holds = header.is_some_and(Header::is_intact);
        let is_in_place = header.and_then(Header::original_len) == Some(self.span.payload_len());
        if !is_in_place || (header_holds && payload_holds) {
            // No record is here, or another one. With a new index, opening again will work.
            return self.shard.reindex().err().unwrap_or_else(|| self.error(ErrorKind::Io, STALE));
        }
        let part = if header_holds { "payload" } else { "length field" };
        self.error(ErrorKind::Damaged, &format!("the {part} is damaged (bad CRC)"))
    }

    fn range(&self) -> Range<usize> {
        self.span.start as usize..self.span.end as usize
    }

    fn unreadable(&self, error: io::Error) -> Error {
        self.error(ErrorKind::Io, &format!("cannot be read: {error}"))
    }

    fn error(&self, kind: ErrorKind, cause: &str) -> Error {
        self.shard.error(kind, self.record, self.span, cause)
    }
}

impl fmt::Debug for Fetched {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Fetched({}, record {})", self.shard.source.path.display(), self.record)
    }
}

/// Repeats what the operating system failed at. What we concluded ourselves is final.
fn with_retries<T>(mut attempt: impl FnMut() -> io::Result<T>) -> io::Result<T> {
    for pause in RETRY_PAUSES_MS {
        match attempt() {
            Err(error) if error.raw_os_error().is_some() => {
                thread::sleep(Duration::from_millis(pause));
            }
            result => return result,
        }
    }
    attempt()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The outcome and the number of attempts, when the first `failures` of them fail.
    fn run(failures: usize, error: fn() -> io::Error) -> (bool, usize) {
        let mut attempts = 0;
        let result = with_retries(|| {
            attempts += 1;
            if attempts <= failures { Err(error()) } else { Ok(()) }
        });
        (result.is_ok(), attempts)
    }

    #[test]
    fn only_storage_errors_are_retried_and_not_for_ever() {
        assert_eq!(run(2, || io::Error::from_raw_os_error(libc::EIO)), (true, 3));
        assert_eq!(run(9, || io::Error::from_raw_os_error(libc::EIO)), (false, 4));
        assert_eq!(run(9, || io::Error::other("the shard shrank")), (false, 1));
    }
}
