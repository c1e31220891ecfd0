//! Walking a file from chunk to chunk, past any damage.
//!
//! The footer alone would say where the chunks lie, but not what they hold, which a saved state
//! and seek points depend on. So it is read only to get past a damaged header.

use std::io;

use infeed_storage::Stream;

use super::chunk::{BLOCK, HEADER, Header, RECORDS, SIGNATURE_END, TRANSPOSED, read_header};
use super::footer::{self, Entry};
use crate::lookahead::Lookahead;
use crate::span::{Content, Span, refusal};

/// Reading through a chunk shorter than this is cheaper than a system call to skip it.
const SHORT_CHUNK: u64 = 8 << 10;

/// A stretch of the file that holds records, or did.
pub struct Chunk {
    pub start: u64,
    pub end: u64,
    pub state: State,
}

pub enum State {
    Intact(Header),
    /// Its header is damaged, and the footer says that it has this many records.
    Damaged(u64),
    /// Nothing more can be found in the file.
    Lost(Content),
}

pub struct Chunks<'a> {
    pub file: Lookahead<'a>,
    /// `None` at the end.
    position: Option<u64>,
    last_len: u64,
    count: u64,
    footer_start: Option<u64>,
    entries: Option<Vec<Entry>>,
}

impl<'a> Chunks<'a> {
    pub fn new(stream: &'a mut dyn Stream) -> io::Result<Self> {
        let mut file = Lookahead::new(stream);
        let (footer_start, position) = (footer::find(&mut file)?, Some(SIGNATURE_END));
        Ok(Self { file, position, last_len: BLOCK, count: 0, footer_start, entries: None })
    }

    pub fn next(&mut self) -> io::Result<Option<Chunk>> {
        while let Some(start) = self.position.take() {
            if self.footer_start.is_some_and(|footer| start >= footer) {
                self.check_ending(start)?;
                break;
            }
            let ahead = if self.last_len < SHORT_CHUNK { BLOCK as usize } else { 2 * HEADER };
            let (end, state) = match read_header(&mut self.file, start, ahead)? {
                Some(header) if header.kind == TRANSPOSED => {
                    return Err(refusal(
                        "it was written with `transpose`, which cannot be read; write it again \
                         without that option",
                    ));
                }
                Some(header) if header.end(start) > self.file.len => {
                    return Ok(Some(self.rest(start, Content::Truncated)));
                }
                Some(header) if self.is_footer(start, header)? => break,
                Some(header) => {
                    let has_records = header.kind == RECORDS && header.records > 0;
                    (header.end(start), has_records.then_some(State::Intact(header)))
                }
                None => match self.listed(start)? {
                    Some((end, records)) => (end, records.map(State::Damaged)),
                    None if start + SIGNATURE_END > self.file.len => {
                        return Ok(Some(self.rest(start, Content::Truncated)));
                    }
                    None => return Ok(Some(self.rest(start, Content::BadHeader))),
                },
            };
            (self.position, self.last_len) = (Some(end), end - start);
            if let Some(state) = state {
                self.count += 1;
                return Ok(Some(Chunk { start, end, state }));
            }
        }
        Ok(None)
    }

    /// After the footer come only padding and the postscript's block, unless files were joined.
    fn check_ending(&mut self, start: u64) -> io::Result<()> {
        let footer = read_header(&mut self.file, start, 2 * HEADER)?;
        let is_early = footer.is_some_and(|it| {
            it.end(start).saturating_add(2 * BLOCK + SIGNATURE_END) < self.file.len
        });
        if is_early || self.footer_start != Some(start) {
            return Err(refusal(
                "more follows its records, as if several files were joined; keep them apart",
            ));
        }
        Ok(())
    }

    /// At least one byte counts as lost, also if the file was cut between two chunks.
    fn rest(&self, start: u64, content: Content) -> Chunk {
        Chunk { start, end: self.file.len.max(start + 1), state: State::Lost(content) }
    }

    /// With no postscript, a footer shows by having an entry for each chunk before it.
    fn is_footer(&mut self, start: u64, header: Header) -> io::Result<bool> {
        let may_be = self.footer_start.is_none() && header.records == self.count + 1;
        Ok(may_be && footer::read(&mut self.file, start)?.is_some())
    }

    /// Where the next chunk of records starts by the footer, and how many the one here has.
    fn listed(&mut self, start: u64) -> io::Result<Option<(u64, Option<u64>)>> {
        let Some(footer_start) = self.footer_start else { return Ok(None) };
        if self.entries.is_none() {
            self.entries = footer::read(&mut self.file, footer_start)?;
        }
        Ok(self.entries.as_ref().and_then(|entries| {
            let next = entries.partition_point(|entry| entry.start <= start);
            let end = entries.get(next).map_or(footer_start, |entry| entry.start);
            let own = entries[..next].last().filter(|entry| entry.start == start);
            let records = own.map(|entry| entry.records).filter(|&records| records > 0);
            let is_possible = (start + 1..=footer_start).contains(&end)
                && records.is_none_or(|records| records <= end - start);
            is_possible.then_some((end, records))
        }))
    }
}

/// Calls `visit` with each record's span. Returns false at a chunk that holds several.
pub fn scan(stream: &mut dyn Stream, mut visit: impl FnMut(Span)) -> io::Result<bool> {
    let mut chunks = Chunks::new(stream)?;
    while let Some(Chunk { start, end, state }) = chunks.next()? {
        visit(match state {
            State::Intact(Header { records: 1, data_hash, decoded_len, .. }) => {
                Span { start, end, content: Content::Record(data_hash as u32), len: decoded_len }
            }
            // It keeps its place, and fails when it is read.
            State::Damaged(1) => Span { start, end, content: Content::Record(0), len: 0 },
            State::Lost(content) => Span::lost(start, end, content),
            _ => return Ok(false),
        });
    }
    Ok(true)
}
