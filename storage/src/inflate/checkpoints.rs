//! The part of a compressed shard's index that lets it be read in place, from anywhere.
//!
//! The file is little-endian: each checkpoint's 32 KiB of history; then 26 bytes for each (its
//! plain and stored offsets, its history's XXH3 and its spare bits); their number; and an XXH3 of
//! those entries, seeded with a digest of the shard.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::ops::Range;
use std::path::Path;

use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::Compression;
use super::stream::{Checkpoint, HISTORY, Inflating};
use crate::{FileBytes, Stream};

/// The plain bytes between checkpoints. A read wastes about this many, and the file takes a
/// sixteenth of the plain shard.
#[allow(unexpected_cfgs, reason = "a fuzzer's shards are small")]
pub const SPACING: u64 = if cfg!(fuzzing) { 1 << 10 } else { 512 << 10 };
/// Some compressors, such as zlib-ng at level 1, write one deflate block with no place to start in.
const WIDEST_SPACING: u64 = 32 << 20;
const ENTRY: usize = 26;

pub struct Checkpoints {
    file: FileBytes,
    /// With their histories' checksums.
    entries: Vec<(Checkpoint, u64)>,
}

impl Checkpoints {
    /// The checkpoints at `path`, if they are intact and were written with this digest.
    pub fn load(path: &Path, digest: u64) -> Option<Self> {
        Self::read(&File::open(path).ok()?, path, digest)
    }

    pub fn read(opened: &File, path: &Path, digest: u64) -> Option<Self> {
        let file = FileBytes::of(opened, path).ok()?;
        let (rest, checksum) = file.split_last_chunk()?;
        let (rest, count) = rest.split_last_chunk()?;
        let count = u64::from_le_bytes(*count) as usize;
        if count.checked_mul(HISTORY + ENTRY)? != rest.len() {
            return None;
        }
        let entries = &rest[count * HISTORY..];
        if xxh3_64_with_seed(entries, digest) != u64::from_le_bytes(*checksum) {
            return None;
        }
        let entries = entries.as_chunks::<ENTRY>().0.iter().map(|entry| {
            let word = |index: usize| u64::from_le_bytes(entry.as_chunks().0[index]);
            (
                Checkpoint { plain: word(0), stored: word(1), spare_bits: [entry[24], entry[25]] },
                word(2),
            )
        });
        let entries = entries.collect();
        Some(Self { file, entries })
    }

    pub fn as_bytes(&self) -> &[u8] {
        &self.file
    }

    /// Whether reading any part of a shard of this plain length would be quick.
    pub fn are_close_enough(&self, len: u64) -> bool {
        let mut places = self.entries.iter().map(|(checkpoint, _)| checkpoint.plain).chain([len]);
        let next = |last: u64, place: u64| {
            place.checked_sub(last).filter(|&gap| gap <= WIDEST_SPACING).map(|_| place)
        };
        places.try_fold(0, next).is_some()
    }

    /// The plain shard, ready to read `range` at the least cost.
    pub fn open_at<'a>(
        &self,
        stored: Box<dyn Stream + 'a>,
        compression: Compression,
        range: Range<u64>,
    ) -> Inflating<'a> {
        let before = |plain| self.entries.partition_point(|(it, _)| it.plain <= plain);
        let end = self
            .entries
            .get(before(range.end.saturating_sub(1)))
            .map_or(u64::MAX, |(it, _)| it.stored);
        let mut plain = Inflating::new(stored, compression).likely_until(end);
        // A damaged history costs only the way from the checkpoint before.
        let usable = (0..before(range.start)).rev().find_map(|index| {
            let (checkpoint, checksum) = self.entries[index];
            let history = &self.file.as_chunks::<HISTORY>().0[index];
            (xxh3_64(history) == checksum).then_some((checkpoint, history))
        });
        if let Some((checkpoint, history)) = usable {
            plain.resume(checkpoint, history);
        }
        plain
    }
}

/// Writes a file of checkpoints as a scan passes them.
pub struct CheckpointWriter<'a> {
    file: BufWriter<&'a mut File>,
    entries: Vec<u8>,
    last_plain: u64,
    /// The first failure, kept apart from those of the scan.
    outcome: io::Result<()>,
}

impl<'a> CheckpointWriter<'a> {
    pub fn new(file: &'a mut File) -> Self {
        Self { file: BufWriter::new(file), entries: Vec::new(), last_plain: 0, outcome: Ok(()) }
    }

    /// Keeps the checkpoint if it is far enough from the last.
    pub fn offer(&mut self, checkpoint: Checkpoint, history: &[u8]) {
        if checkpoint.plain >= self.last_plain + SPACING && self.outcome.is_ok() {
            self.last_plain = checkpoint.plain;
            let words = [checkpoint.plain, checkpoint.stored, xxh3_64(history)];
            self.entries.extend(words.map(u64::to_le_bytes).as_flattened());
            self.entries.extend(checkpoint.spare_bits);
            self.outcome = self.file.write_all(history);
        }
    }

    pub fn finish(mut self, digest: u64) -> io::Result<()> {
        self.outcome?;
        let trailer =
            [(self.entries.len() / ENTRY) as u64, xxh3_64_with_seed(&self.entries, digest)];
        self.file.write_all(&self.entries)?;
        self.file.write_all(trailer.map(u64::to_le_bytes).as_flattened())?;
        self.file.flush()
    }
}
