//! A shard's index: a short summary, which opening reads, and a table, which is mapped on first use.
//!
//! The file is little-endian. The summary is the framing's magic, nine `u64` and their XXH3. The table
//! has twelve bytes per record: where it ends (`u64`, whose top bit marks a lost span), and its
//! checksum, or the cause of the loss (`u32`). Unless the framing is dense, two `u32` follow: the
//! gap before the record, and the length of its payload.

use std::fs::File;
use std::io::{self, Read};
use std::ops::Deref;
use std::path::Path;

use infeed_storage::{Compression, FileBytes, Stream};
use xxhash_rust::xxh3::{Xxh3Default, xxh3_64};

use super::framing::Framing;
use crate::span::{Content, Span, refusal};
use crate::tfrecord::frame::OVERHEAD;

const SUMMARY: usize = 88;
const LOST: u64 = 1 << 63;
const COMPRESSIONS: [Compression; 3] = [Compression::None, Compression::Gzip, Compression::Zlib];

/// What is known of a shard without its table.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Summary {
    /// Ties the index to its shard: the file's version in the cache, its [`probe`] beside it.
    pub shard_version: u64,
    pub framing: Framing,
    pub compression: Compression,
    /// Where the last record ends, once the shard is inflated.
    pub plain_bytes: u64,
    pub records: u64,
    /// The table's XXH3, which is at once its checksum and a digest of the shard's contents.
    pub fingerprint: u64,
    pub largest_len: u64,
    pub largest_record: u64,
    pub lost_bytes: u64,
    /// Meaningful only if bytes are lost.
    pub first_lost_record: u64,
}

impl Summary {
    fn empty(framing: Framing, compression: Compression, shard_version: u64) -> Self {
        Self {
            shard_version,
            framing,
            compression,
            plain_bytes: 0,
            records: 0,
            fingerprint: 0,
            largest_len: 0,
            largest_record: 0,
            lost_bytes: 0,
            first_lost_record: 0,
        }
    }

    fn add(&mut self, span: Span) {
        if !matches!(span.content, Content::Record(_)) {
            if self.lost_bytes == 0 {
                self.first_lost_record = self.records;
            }
            self.lost_bytes += span.end - span.start;
        } else if span.len > self.largest_len {
            (self.largest_len, self.largest_record) = (span.len, self.records);
        }
        (self.records, self.plain_bytes) = (self.records + 1, span.end);
    }

    /// The summary of the index at `path`, if that is there, of this version and intact.
    pub fn read(path: &Path) -> Option<Self> {
        let mut bytes = [0; SUMMARY];
        File::open(path).ok()?.read_exact(&mut bytes).ok()?;
        Self::from_bytes(bytes)
    }

    fn from_bytes(bytes: [u8; SUMMARY]) -> Option<Self> {
        let word = |i: usize| u64::from_le_bytes(bytes.as_chunks().0[i]);
        let summary = Self {
            shard_version: word(1),
            framing: Framing::ALL.into_iter().find(|it| bytes.starts_with(&it.magic()))?,
            compression: *COMPRESSIONS.get(word(2) as usize)?,
            plain_bytes: word(3),
            records: word(4),
            fingerprint: word(5),
            largest_len: word(6),
            largest_record: word(7),
            lost_bytes: word(8),
            first_lost_record: word(9),
        };
        let stored_len = if summary.framing.is_dense() { summary.largest_len } else { 0 };
        let is_possible = summary.records.max(stored_len) <= summary.plain_bytes;
        (summary.to_bytes() == bytes && is_possible).then_some(summary)
    }

    pub fn to_bytes(self) -> Vec<u8> {
        let compression = COMPRESSIONS.iter().take_while(|&&c| c != self.compression).count();
        let words = [
            self.shard_version,
            compression as u64,
            self.plain_bytes,
            self.records,
            self.fingerprint,
            self.largest_len,
            self.largest_record,
            self.lost_bytes,
            self.first_lost_record,
        ];
        let mut bytes =
            [&self.framing.magic(), words.map(u64::to_le_bytes).as_flattened()].concat();
        bytes.extend(xxh3_64(&bytes).to_le_bytes());
        bytes
    }
}

/// Where each record of a shard lies.
pub enum Table {
    /// A whole index file.
    Loaded(FileBytes),
    Built(Vec<u8>),
}

impl Table {
    /// The table of the index at `path`, if it is intact and the one that `summary` describes.
    pub fn load(path: &Path, summary: &Summary) -> Option<Self> {
        let file = File::open(path).ok()?;
        let len = summary
            .records
            .checked_mul(entry_len(summary.framing) as u64)?
            .checked_add(SUMMARY as u64)?;
        let bytes =
            (file.metadata().ok()?.len() == len).then(|| FileBytes::of(&file, path))?.ok()?;
        (bytes.len() as u64 == len).then_some(Self::Loaded(bytes))?.if_described_by(summary)
    }

    /// A checksum shows only that the table is as it was written, by whatever program. What
    /// readers rely on is checked too.
    fn if_described_by(self, summary: &Summary) -> Option<Self> {
        if summary.records.checked_mul(entry_len(summary.framing) as u64) != Some(self.len() as u64)
        {
            return None;
        }
        let mut found = Summary::empty(summary.framing, summary.compression, summary.shard_version);
        for span in (0..summary.records).map(|record| self.span(summary.framing, record)) {
            let is_framed =
                summary.framing.is_dense() && matches!(span.content, Content::Record(_));
            let least = if is_framed { OVERHEAD } else { 1 };
            span.end.checked_sub(span.start).filter(|&len| len >= least)?;
            found.add(span);
        }
        (Summary { fingerprint: xxh3_64(&self), ..found } == *summary).then_some(self)
    }

    #[inline]
    pub fn span(&self, framing: Framing, record: u64) -> Span {
        let entry =
            |record: u64| &self[record as usize * entry_len(framing)..][..entry_len(framing)];
        let end_of = |record| u64::from_le_bytes(entry(record).as_chunks().0[0]);
        let word = |index: usize| u32::from_le_bytes(entry(record).as_chunks().0[index]);
        let (end, is_lost) = (end_of(record) & !LOST, end_of(record) & LOST != 0);
        let after_last = record.checked_sub(1).map_or(0, |last| end_of(last) & !LOST);
        let (start, len) = match framing.is_dense() {
            true => (after_last, end.saturating_sub(after_last + OVERHEAD)),
            false => (after_last + u64::from(word(3)), word(4).into()),
        };
        match (is_lost, word(2)) {
            (false, checksum) => Span { start, end, content: Content::Record(checksum), len },
            (true, 0) => Span::lost(start, end, Content::BadHeader),
            (true, _) => Span::lost(start, end, Content::Truncated),
        }
    }
}

const fn entry_len(framing: Framing) -> usize {
    if framing.is_dense() { 12 } else { 20 }
}

impl Deref for Table {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        match self {
            Self::Loaded(file) => &file[SUMMARY..],
            Self::Built(bytes) => bytes,
        }
    }
}

/// A whole index file, if it is intact.
pub fn parse(bytes: &[u8]) -> Option<(Summary, Table)> {
    let (summary, table) = bytes.split_first_chunk()?;
    let summary = Summary::from_bytes(*summary)?;
    Table::Built(table.to_vec()).if_described_by(&summary).map(|table| (summary, table))
}

/// Indexes `plain`, which is a shard once inflated. `None` if it has another framing.
pub fn build(
    plain: &mut dyn Stream,
    (framing, compression): (Framing, Compression),
    shard_version: u64,
) -> io::Result<Option<(Summary, Table)>> {
    let mut summary = Summary::empty(framing, compression, shard_version);
    let (mut table, mut too_long) = (Vec::new(), None);
    let has_framing = framing.scan(plain, |span| {
        let (flag, detail) = match span.content {
            Content::Record(checksum) => (0, checksum),
            Content::BadHeader => (LOST, 0),
            Content::Truncated => (LOST, 1),
        };
        table.extend((span.end | flag).to_le_bytes());
        table.extend(detail.to_le_bytes());
        if !framing.is_dense() {
            for len in [span.start - summary.plain_bytes, span.len] {
                too_long = too_long.or((len > u32::MAX.into()).then_some(span.start));
                table.extend((len as u32).to_le_bytes());
            }
        }
        summary.add(span);
    })?;
    if let Some(start) = too_long {
        return Err(refusal(format_args!(
            "the record at byte {start}, or what lies before it, claims 4 GiB or more; write the \
             file again without it"
        )));
    }
    summary.fingerprint = xxh3_64(&table);
    Ok(has_framing.then_some((summary, Table::Built(table))))
}

/// A digest of a file's length and of four samples of it, from its first bytes to its last.
pub fn probe(stored: &mut dyn Stream) -> io::Result<u64> {
    let len = stored.len();
    let mut sample = vec![0; len.min(4096) as usize];
    let mut digest = Xxh3Default::new();
    digest.update(&len.to_le_bytes());
    let last = len - sample.len() as u64;
    for offset in [0, last / 3, last / 3 * 2, last] {
        stored.read_at(&mut sample, offset)?;
        digest.update(&sample);
    }
    Ok(digest.digest())
}
