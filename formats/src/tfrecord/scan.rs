//! Walking a plain shard from header to header, past any damage.

use std::io;

use infeed_storage::Stream;

use super::frame::{HEADER, Header, OVERHEAD, TRAILER};
use crate::lookahead::Lookahead;
use crate::span::{Content, Span};

const CHUNK: usize = 256 << 10;
/// Reading through a payload shorter than this is cheaper than a system call to skip it.
const SHORT_PAYLOAD: u64 = 8 << 10;
/// A file with no record this near to its start is taken to have none at all.
const FIRST_RECORD_WITHIN: u64 = 256 << 20;

/// Calls `visit` with spans that cover `stream`, in order. Returns false, having visited none, if
/// it is no TFRecord.
pub fn scan(stream: &mut dyn Stream, mut visit: impl FnMut(Span)) -> io::Result<bool> {
    let mut scanner = Scanner { file: Lookahead::new(stream), short_run: 0 };
    let mut start = 0;
    while start < scanner.file.len {
        let len = scanner.file.len;
        let span = scanner.span_at(start);
        // An inflated stream's length shows only at its end, and may change the verdict.
        if scanner.file.len != len {
            continue;
        }
        let Some(span) = span? else { return Ok(false) };
        visit(span);
        start = span.end;
    }
    Ok(true)
}

struct Scanner<'a> {
    file: Lookahead<'a>,
    /// The bytes in the current run of short records.
    short_run: usize,
}

impl Scanner<'_> {
    fn span_at(&mut self, start: u64) -> io::Result<Option<Span>> {
        let span = |end, content| Ok(Some(Span::lost(start, end, content)));
        let Some(header) = Header::read(self.file.bytes_at(start, HEADER, HEADER)?) else {
            return if start == 0 { Ok(None) } else { span(self.file.len, Content::Truncated) };
        };
        if header.is_intact() {
            let Some(end) = self.end_of(start, header.len) else {
                let next = self.find_header(start + HEADER as u64, self.file.len)?;
                return span(next.unwrap_or(self.file.len), Content::Truncated);
            };
            // The next header comes with this trailer, so a photo costs one small read. Reads grow
            // only as long as records stay short.
            let run = if header.len < SHORT_PAYLOAD { self.short_run.min(CHUNK) } else { 0 };
            self.short_run =
                if header.len < SHORT_PAYLOAD { run + (end - start) as usize } else { 0 };
            let ahead = TRAILER + HEADER + run;
            let trailer = self.file.bytes_at(end - TRAILER as u64, TRAILER, ahead)?.first_chunk();
            let trailer = trailer.ok_or(io::ErrorKind::UnexpectedEof)?;
            let content = Content::Record(u32::from_le_bytes(*trailer));
            return Ok(Some(Span { start, end, content, len: header.len }));
        }
        // Knowing the length beats searching, which a payload that holds records would mislead.
        if let Some(len) = header.original_len() {
            let end = self.end_of(start, len).unwrap_or(self.file.len);
            // Finds the end of a stream that is shorter than that.
            self.file.bytes_at(end - 1, 1, 1)?;
            return span(end, Content::BadHeader);
        }
        let limit = if start == 0 { self.file.len.min(FIRST_RECORD_WITHIN) } else { self.file.len };
        match self.find_header(start + 1, limit)? {
            None if start == 0 => Ok(None),
            next => span(next.unwrap_or(self.file.len), Content::BadHeader),
        }
    }

    /// Where a record ends, if that is within the file.
    fn end_of(&self, start: u64, payload_len: u64) -> Option<u64> {
        payload_len.checked_add(start + OVERHEAD).filter(|&end| end <= self.file.len)
    }

    /// The first intact header between two offsets whose record fits in the file.
    fn find_header(&mut self, from: u64, limit: u64) -> io::Result<Option<u64>> {
        // Holes are long runs of zeros, whose verdict is always the same.
        let zeros = Header::read(&[0; HEADER]);
        for start in from..limit {
            let header = Header::read(self.file.bytes_at(start, HEADER, CHUNK)?);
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
}
