//! Walking a plain shard from header to header, past any damage.

use std::io;

use infeed_runtime::check_cancelled;
use infeed_storage::Stream;

use super::frame::{HEADER, Header, OVERHEAD, TRAILER};

const CHUNK: usize = 256 << 10;
/// Reading through a payload shorter than this is cheaper than a system call to skip it.
const SHORT_PAYLOAD: u64 = 8 << 10;
/// A file with no record this near to its start is taken to have none at all.
const FIRST_RECORD_WITHIN: u64 = 256 << 20;

/// What a stretch of a shard holds. Each takes one position in the dataset.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Content {
    /// A record, with the checksum stored for its payload, which is not verified here.
    Record(u32),
    /// Bytes from a damaged header up to the next good one.
    BadLength,
    /// A record that is longer than the rest of the file, up to the next good header if any.
    Truncated,
}

/// A record with its frame, or the bytes lost in place of one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Span {
    pub start: u64,
    pub end: u64,
    pub content: Content,
}

impl Span {
    /// The checksum stored for the payload; 0 where there is none.
    pub fn checksum(&self) -> u32 {
        match self.content {
            Content::Record(checksum) => checksum,
            _ => 0,
        }
    }

    /// The length of the payload; 0 where there is none.
    pub fn payload_len(&self) -> u64 {
        match self.content {
            Content::Record(_) => (self.end - self.start).saturating_sub(OVERHEAD),
            _ => 0,
        }
    }
}

/// Calls `visit` with spans that cover `stream`, in order. Returns false, having visited none, if
/// it is no TFRecord.
pub fn scan(stream: &mut dyn Stream, mut visit: impl FnMut(Span)) -> io::Result<bool> {
    let mut scanner =
        Scanner { len: stream.len(), stream, window: Vec::new(), window_start: 0, short_run: 0 };
    let mut start = 0;
    while start < scanner.len {
        let len = scanner.len;
        let span = scanner.span_at(start);
        // An inflated stream's length shows only at its end, and may change the verdict.
        if scanner.len != len {
            continue;
        }
        let Some(span) = span? else { return Ok(false) };
        visit(span);
        start = span.end;
    }
    Ok(true)
}

struct Scanner<'a> {
    stream: &'a mut dyn Stream,
    len: u64,
    window: Vec<u8>,
    window_start: u64,
    /// The bytes in the current run of short records.
    short_run: usize,
}

impl Scanner<'_> {
    fn span_at(&mut self, start: u64) -> io::Result<Option<Span>> {
        let span = |end, content| Ok(Some(Span { start, end, content }));
        let Some(header) = Header::read(self.bytes_at(start, HEADER, HEADER)?) else {
            return if start == 0 { Ok(None) } else { span(self.len, Content::Truncated) };
        };
        if header.is_intact() {
            let Some(end) = self.end_of(start, header.len) else {
                let next = self.find_header(start + HEADER as u64, self.len)?;
                return span(next.unwrap_or(self.len), Content::Truncated);
            };
            // The next header comes with this trailer, so a photo costs one small read. Reads grow
            // only as long as records stay short.
            let run = if header.len < SHORT_PAYLOAD { self.short_run.min(CHUNK) } else { 0 };
            self.short_run =
                if header.len < SHORT_PAYLOAD { run + (end - start) as usize } else { 0 };
            let ahead = TRAILER + HEADER + run;
            let trailer = self.bytes_at(end - TRAILER as u64, TRAILER, ahead)?.first_chunk();
            let trailer = trailer.ok_or(io::ErrorKind::UnexpectedEof)?;
            return span(end, Content::Record(u32::from_le_bytes(*trailer)));
        }
        // Knowing the length beats searching, which a payload that holds records would mislead.
        if let Some(len) = header.original_len() {
            let end = self.end_of(start, len).unwrap_or(self.len);
            // Finds the end of a stream that is shorter than that.
            self.bytes_at(end - 1, 1, 1)?;
            return span(end, Content::BadLength);
        }
        let limit = if start == 0 { self.len.min(FIRST_RECORD_WITHIN) } else { self.len };
        match self.find_header(start + 1, limit)? {
            None if start == 0 => Ok(None),
            next => span(next.unwrap_or(self.len), Content::BadLength),
        }
    }

    /// Where a record ends, if that is within the file.
    fn end_of(&self, start: u64, payload_len: u64) -> Option<u64> {
        payload_len.checked_add(start + OVERHEAD).filter(|&end| end <= self.len)
    }

    /// The first intact header between two offsets whose record fits in the file.
    fn find_header(&mut self, from: u64, limit: u64) -> io::Result<Option<u64>> {
        // Holes are long runs of zeros, whose verdict is always the same.
        let zeros = Header::read(&[0; HEADER]);
        for start in from..limit {
            let header = Header::read(self.bytes_at(start, HEADER, CHUNK)?);
            if header.is_none() {
                break;
            }
            if header != zeros
                && header.is_some_and(|h| self.end_of(start, h.len).is_some() && h.is_intact())
            {
                return Ok(Some(start));
            }
        }
        Ok(None)
    }

    /// At least `need` bytes from `offset` on, unless the file ends first. If they are not at
    /// hand, `ahead` bytes are read.
    fn bytes_at(&mut self, offset: u64, need: usize, ahead: usize) -> io::Result<&[u8]> {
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
