//! The templates of a source's records, as one file.
//!
//! ```text
//! template ... | entry ... | header | records | header's length | fingerprint | XXH3 | magic
//! ```
//!
//! All numbers are little-endian `u64`. An entry has three: where its template ends, where its
//! record ends once all are spliced, and its checksum with its state in the upper half. The header
//! is JSON that belongs to the format. The XXH3 covers all that follows the templates.

use std::io::{self, Write};
use std::ops::{Deref, Range};

use infeed_storage::Compression;
use serde::Serialize;
use serde::de::DeserializeOwned;
use xxhash_rust::xxh3::{Xxh3Default, xxh3_64};

use super::template::{self, Hole, Template};
use crate::{Extent, Summary};

const MAGIC: &[u8; 8] = b"infdspl1";
const ENTRY: usize = 24;

const WHOLE: u64 = 0;
const HAS_HOLES: u64 = 1;
const LOST: u64 = 2;

/// Writes a [`Table`].
pub struct TableWriter<W> {
    out: W,
    entries: Vec<u8>,
    stored_end: u64,
    spliced_end: u64,
    fingerprint: Xxh3Default,
}

impl<W: Write> TableWriter<W> {
    /// Starts one with no records.
    pub fn new(out: W) -> Self {
        Self {
            out,
            entries: Vec::new(),
            stored_end: 0,
            spliced_end: 0,
            fingerprint: <_>::default(),
        }
    }

    /// Adds a record. `identity` goes into the fingerprint, and `checksum` into its [`Extent`].
    pub fn add(&mut self, template: Template, checksum: u32, identity: u64) -> io::Result<()> {
        let (len, stored, has_holes) = template.finish();
        self.out.write_all(&stored)?;
        self.stored_end += stored.len() as u64;
        self.spliced_end += len;
        self.add_entry(if has_holes { HAS_HOLES } else { WHOLE }, checksum, identity);
        Ok(())
    }

    /// Adds the place of a record that cannot be read.
    pub fn add_lost(&mut self) {
        self.add_entry(LOST, 0, 0);
    }

    /// What holds the templates so far.
    pub fn out(&self) -> &W {
        &self.out
    }

    /// The number of records so far.
    pub fn records(&self) -> u64 {
        (self.entries.len() / ENTRY) as u64
    }

    fn add_entry(&mut self, state: u64, checksum: u32, identity: u64) {
        let words = [self.stored_end, self.spliced_end, state << 32 | u64::from(checksum)];
        self.entries.extend(words.map(u64::to_le_bytes).as_flattened());
        self.fingerprint.update(&identity.to_le_bytes());
    }

    /// Ends the file.
    pub fn finish(mut self, header: &impl Serialize) -> io::Result<W> {
        let header = serde_json::to_vec(header)?;
        let words = [self.records(), header.len() as u64, self.fingerprint.digest()];
        let mut tail = self.entries;
        tail.extend(header);
        tail.extend(words.map(u64::to_le_bytes).as_flattened());
        tail.extend(xxh3_64(&tail).to_le_bytes());
        tail.extend(MAGIC);
        self.out.write_all(&tail)?;
        self.out.flush().map(|()| self.out)
    }
}

/// The templates of a source's records.
pub struct Table {
    file: Box<dyn Deref<Target = [u8]> + Send + Sync>,
    entries: Range<usize>,
    summary: Summary,
    largest: u64,
    has_holes: bool,
}

struct Entry {
    stored: Range<u64>,
    spliced: Range<u64>,
    checksum: u32,
    state: u64,
}

impl Table {
    /// The table in a file and its header, if they are intact.
    pub fn parse<H: DeserializeOwned>(
        file: impl Deref<Target = [u8]> + Send + Sync + 'static,
    ) -> Option<(Self, H)> {
        let (covered, digest) = file.strip_suffix(MAGIC)?.split_last_chunk()?;
        let (body, words) = covered.split_last_chunk::<24>()?;
        let [records, header_len, fingerprint] = words_of(words);
        let header_start = body.len().checked_sub(header_len as usize)?;
        let start = header_start.checked_sub((records as usize).checked_mul(ENTRY)?)?;
        (xxh3_64(&covered[start..]) == u64::from_le_bytes(*digest)).then_some(())?;
        let header = serde_json::from_slice(&body[header_start..]).ok()?;

        let compression = Compression::None;
        let summary =
            Summary { records, fingerprint, largest_record: 0, lost_bytes: 0, compression };
        let (file, entries) = (Box::new(file), start..header_start);
        let mut table = Self { file, entries, summary, largest: 0, has_holes: false };
        for record in 0..records {
            let Entry { stored, spliced, state, .. } = table.entry(record);
            let len = spliced.end.checked_sub(spliced.start).filter(|_| spliced.end < 1 << 56)?;
            let stored_len = stored.end.checked_sub(stored.start)?;
            (stored.end <= start as u64 && (state == HAS_HOLES || stored_len == len))
                .then_some(())?;
            if len > table.summary.largest_record {
                (table.summary.largest_record, table.largest) = (len, record);
            }
            table.summary.lost_bytes += u64::from(state == LOST);
            table.has_holes |= state == HAS_HOLES;
        }
        Some((table, header))
    }

    /// All of its file.
    pub fn bytes(&self) -> &[u8] {
        &self.file
    }

    /// The part of its file that the XXH3 does not cover.
    pub fn templates(&self) -> &[u8] {
        &self.file[..self.entries.start]
    }

    /// Each lost record counts as one lost byte.
    pub fn summary(&self) -> Summary {
        self.summary
    }

    /// The number of the longest record.
    pub fn largest(&self) -> u64 {
        self.largest
    }

    /// If not, its file holds each record just where its extent says.
    pub fn has_holes(&self) -> bool {
        self.has_holes
    }

    /// Whether a record was added as lost.
    pub fn is_lost(&self, record: u64) -> bool {
        self.entry(record).state == LOST
    }

    /// Where a record lies once all are spliced and laid end to end.
    pub fn extent(&self, record: u64) -> Extent {
        let Entry { spliced: Range { start, end }, checksum, .. } = self.entry(record);
        // A mapped file can be cut short under us, and then holds zeros.
        Extent { range: start..end.max(start), len: end.saturating_sub(start), checksum }
    }

    /// A record as stretches of bytes, each with the hole after it.
    pub fn parts(&self, record: u64) -> impl Iterator<Item = (&[u8], Option<Hole<'_>>)> {
        let Entry { stored, state, .. } = self.entry(record);
        let stored = self.file.get(stored.start as usize..stored.end as usize);
        template::parts(stored.unwrap_or_default(), state == HAS_HOLES)
    }

    fn entry(&self, record: u64) -> Entry {
        let entries = self.file[self.entries.clone()].as_chunks().0;
        let before = record.checked_sub(1).map_or([0; 3], |it| words_of(&entries[it as usize]));
        let [stored_end, spliced_end, detail] = words_of(&entries[record as usize]);
        Entry {
            stored: before[0]..stored_end,
            spliced: before[1]..spliced_end,
            checksum: detail as u32,
            state: detail >> 32,
        }
    }
}

fn words_of(bytes: &[u8; 24]) -> [u64; 3] {
    std::array::from_fn(|index| u64::from_le_bytes(bytes.as_chunks().0[index]))
}
