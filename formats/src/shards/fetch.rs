//! Reading a record in two steps: wait for storage on one thread, verify on another.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io, thread};

use super::plain::{IoMode, LEAVE_ALONE};
use super::run::Run;
use super::shard::{Access, STALE, Shard};
use crate::error::{Error, ErrorKind, Result};
use crate::tfrecord::frame::{self, HEADER, Header};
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
    /// Reads one record by itself.
    pub(super) fn new(shard: &Arc<Shard>, record: u64, mode: IoMode) -> Result<Self> {
        let span = shard.span(record)?;
        let mut fetched = Self::of(shard, record, span, None);
        match (span.content, &shard.access) {
            (Content::Record(_), Access::File(file)) => {
                fetched.copy = with_retries(|| file.load(fetched.range(), mode))
                    .map_err(|error| fetched.unreadable(error))?;
                Ok(fetched)
            }
            (Content::Record(_), _) => {
                Run::start(shard, vec![(record, span)], mode, None, std::iter::empty()).take(0)
            }
            _ => Ok(fetched),
        }
    }

    pub(super) fn of(shard: &Arc<Shard>, record: u64, span: Span, copy: Option<Vec<u8>>) -> Self {
        Self { shard: Arc::clone(shard), record, span, copy }
    }

    /// The payload, once its shard is seen to be unchanged and both checksums hold.
    ///
    /// Each call checks anew, so call it once, just before using the bytes.
    pub fn payload(&self) -> Result<&[u8]> {
        let Content::Record(indexed) = self.span.content else {
            return Err(self.error(ErrorKind::Damaged, &self.shard.describe_loss(self.span)));
        };
        let bytes = match (&self.copy, &self.shard.access) {
            (Some(bytes), _) => bytes,
            (None, Access::File(file)) => {
                file.mapped(self.range()).map_err(|e| self.unreadable(e))?
            }
            (None, _) => unreachable!("only files are mapped"),
        };
        frame::payload(bytes, indexed).ok_or_else(|| self.diagnose(bytes))
    }

    /// A copy of the [`payload`](Self::payload).
    pub fn to_vec(&self) -> Result<Vec<u8>> {
        crate::try_copy(self.payload()?).map_err(|error| self.unreadable(error))
    }

    /// The checksum that the shard stores for the payload; 0 for a lost span.
    pub fn checksum(&self) -> u32 {
        self.span.checksum()
    }

    /// Tells damage, which may be masked, from a shard that is no longer the one indexed.
    #[cold]
    fn diagnose(&self, bytes: &[u8]) -> Error {
        if matches!(&self.shard.access, Access::File(file) if file.was_modified()) {
            let cause = format!("the shard was rewritten while in use; {LEAVE_ALONE}");
            return self.error(ErrorKind::Io, &cause);
        }
        let header = Header::read(bytes);
        let body = bytes.get(HEADER..).and_then(<[u8]>::split_last_chunk);
        let payload_holds = body
            .is_some_and(|(payload, trailer)| *trailer == frame::checksum(payload).to_le_bytes());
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
pub(super) fn with_retries<T>(mut attempt: impl FnMut() -> io::Result<T>) -> io::Result<T> {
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
