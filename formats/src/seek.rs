//! Seek points on disk: one opaque blob for each record and feature.
//!
//! Each shard and feature has a sparse file that is a scale model of the shard: a record's slot
//! follows from where the record lies. So there is no table, no lock and no growth, and writers
//! that meet write the same bytes to the same place. A slot holds `length: u32, checksum: u32,
//! blob`, little-endian, and whatever fails the checksum is a miss.

use std::collections::BTreeMap;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use infeed_runtime::check_cancelled;
use infeed_storage::{IoMode, Kind, Pending, Result, SparseFile};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use crate::{Location, ShardInfo, ShardSet};

const SLOT_HEADER: usize = 8;

/// The seek points of one feature of a dataset, shared between threads, processes and runs.
pub struct SeekStore {
    set: Arc<ShardSet>,
    feature: u64,
    /// What the files beside the shards end in.
    suffix: String,
    shards: Vec<SeekFiles>,
}

struct SeekFiles {
    cached: SparseFile,
    /// `None` for a remote shard, whose slots are requested with their records.
    beside: Option<SparseFile>,
    /// Whether slots from beside the shard are worth a copy in the cache.
    is_on_network: bool,
    is_beside_missing: AtomicBool,
    /// A bit for each record whose slot need not be requested again.
    settled: OnceLock<Vec<AtomicU64>>,
}

/// Slots on their way from beside a shard.
pub(crate) struct SeekRequest {
    records: Vec<Location>,
    pending: Pending<Vec<u8>>,
}

impl SeekStore {
    /// The store for `feature`. Nothing is read or created yet.
    pub fn open(set: &Arc<ShardSet>, feature: &str) -> Self {
        let feature = xxh3_64(feature.as_bytes());
        let suffix = format!(".{feature:016x}.{}", Kind::SeekPoints.folder());
        let files = |shard: &ShardInfo| {
            let (file, len) =
                (shard.source().file(), scale(shard.source().object().size(), shard.records()));
            SeekFiles {
                // Keyed by content, so that seek points follow a dataset that moves.
                cached: SparseFile::in_cache(
                    set.cache(),
                    Kind::SeekPoints,
                    shard.fingerprint() ^ feature,
                    len,
                ),
                beside: (!file.is_remote()).then(|| SparseFile::read_only(file.beside(&suffix))),
                is_on_network: !file.object().access(IoMode::Auto).is_mapped,
                is_beside_missing: AtomicBool::new(false),
                settled: OnceLock::new(),
            }
        };
        Self {
            shards: set.shards().iter().map(files).collect(),
            set: Arc::clone(set),
            feature,
            suffix,
        }
    }

    /// What was [`put`](Self::put) for a record, if it is intact and at hand without a request.
    pub fn get(&self, record: &Location) -> Option<Vec<u8>> {
        let files = &self.shards[record.shard];
        let read =
            |file: &SparseFile| self.read_slot(record, |buffer, offset| file.read(buffer, offset));
        read(&files.cached).or_else(|| {
            let points = read(files.beside.as_ref()?)?;
            if files.is_on_network {
                self.put([(record, points.as_slice())]);
            }
            Some(points)
        })
    }

    /// Saves seek points, and says whether the cache took them. There is room for 5.5% of each record's length.
    pub fn put<'a>(&self, records: impl IntoIterator<Item = (&'a Location, &'a [u8])>) -> bool {
        let mut by_shard = BTreeMap::<_, Vec<_>>::new();
        for (record, points) in records {
            let filled = self.filled_slot(record, points);
            filled
                .into_iter()
                .for_each(|filled| by_shard.entry(record.shard).or_default().push(filled));
        }
        let refused =
            by_shard.iter().filter(|(shard, slots)| !self.shards[**shard].cached.write(slots));
        refused.count() == 0
    }

    /// Writes the seek points known so far beside the shards, where other hosts find them, and
    /// returns the files. A shard that has none gets no file.
    pub fn export(&self) -> Result<Vec<PathBuf>> {
        self.export_from(|record| self.get(record))
    }

    /// Like [`export`](Self::export), with the seek points that `find` has for a record.
    pub fn export_from(
        &self,
        mut find: impl FnMut(&Location) -> Option<Vec<u8>>,
    ) -> Result<Vec<PathBuf>> {
        let mut written = Vec::new();
        for shard in self.set.shards() {
            let records = shard.ids().filter_map(|id| self.set.locate(id).ok());
            let mut slots = records.filter_map(|it| self.filled_slot(&it, &find(&it)?)).peekable();
            if slots.peek().is_some() {
                written.push(shard.source().file().export(&self.suffix, |file| {
                    slots.try_for_each(|(offset, bytes)| file.write_all_at(&bytes, offset))
                })?);
            }
        }
        Ok(written)
    }

    /// Requests the slots of neighbouring records from beside a remote shard, unless they have been
    /// received before or the cache has them all.
    pub(crate) fn request<'a>(
        &self,
        records: impl Iterator<Item = &'a Location>,
    ) -> Option<SeekRequest> {
        let mut records = records.peekable();
        let shard = records.peek()?.shard;
        let files = &self.shards[shard];
        if files.beside.is_some() || files.is_beside_missing.load(Relaxed) {
            return None;
        }
        let is_needed = |record: &&Location| {
            let (word, bit) = self.settled_bit(record);
            let is_new = word.load(Relaxed) & bit == 0;
            is_new && self.get(record).inspect(|_| self.settle(record)).is_none()
        };
        let records: Vec<_> = records.filter(is_needed).cloned().collect();
        let range = slot(records.first()?).start..slot(records.last()?).end;
        let pending =
            self.set.shards()[shard].source().file().request_beside(&self.suffix, Some(range))?;
        Some(SeekRequest { records, pending })
    }

    /// Waits for requested slots, keeps the intact ones in the cache, and gives them by id.
    pub(crate) fn receive(
        &self,
        SeekRequest { records, pending }: SeekRequest,
    ) -> BTreeMap<u64, Vec<u8>> {
        let Ok(bytes) = pending() else {
            // The store outlives a loader that is closed, and the next must try again.
            let is_missing = check_cancelled().is_ok();
            self.shards[records[0].shard].is_beside_missing.fetch_or(is_missing, Relaxed);
            return BTreeMap::new();
        };
        let start = slot(&records[0]).start;
        let read = |buffer: &mut [u8], offset: u64| {
            let mut rest = bytes.get((offset - start) as usize..).unwrap_or_default();
            io::Read::read_exact(&mut rest, buffer).is_ok()
        };
        let found: Vec<_> =
            records.iter().filter_map(|it| Some((it, self.read_slot(it, read)?))).collect();
        let is_kept = self.put(found.iter().map(|(record, points)| (*record, points.as_slice())));
        let found: BTreeMap<_, _> = found.into_iter().map(|(it, points)| (it.id, points)).collect();
        let settled = records.iter().filter(|it| is_kept || !found.contains_key(&it.id));
        settled.for_each(|record| self.settle(record));
        found
    }

    fn settle(&self, record: &Location) {
        let (word, bit) = self.settled_bit(record);
        word.fetch_or(bit, Relaxed);
    }

    fn settled_bit(&self, record: &Location) -> (&AtomicU64, u64) {
        let words = self.set.shards()[record.shard].records().div_ceil(64);
        let bits = self.shards[record.shard]
            .settled
            .get_or_init(|| (0..words).map(|_| 0.into()).collect());
        (&bits[record.number as usize / 64], 1 << (record.number % 64))
    }

    fn read_slot(
        &self,
        record: &Location,
        read: impl Fn(&mut [u8], u64) -> bool,
    ) -> Option<Vec<u8>> {
        let (slot, mut header) = (slot(record), [0; SLOT_HEADER]);
        let start = slot.start + SLOT_HEADER as u64;
        let len = read(&mut header, slot.start).then(|| u64::from_le_bytes(header) as u32)?;
        let mut points = (start + u64::from(len) <= slot.end).then(|| vec![0; len as usize])?;
        (read(&mut points, start) && header == self.slot_header(record, &points)).then_some(points)
    }

    /// The offset of a record's slot and what to write there, if the points fit.
    fn filled_slot(&self, record: &Location, points: &[u8]) -> Option<(u64, Vec<u8>)> {
        let (slot, bytes) = (slot(record), [&self.slot_header(record, points), points].concat());
        (bytes.len() as u64 <= slot.end - slot.start).then_some((slot.start, bytes))
    }

    fn slot_header(&self, record: &Location, points: &[u8]) -> [u8; SLOT_HEADER] {
        let seed = self.feature ^ u64::from(record.extent.checksum);
        // Never zero, which is what a slot holds before it is written.
        let digest = (xxh3_64_with_seed(points, seed) as u32).max(1);
        (u64::from(digest) << 32 | points.len() as u64).to_le_bytes()
    }
}

fn slot(Location { number, extent, .. }: &Location) -> Range<u64> {
    scale(extent.range.start, *number)..scale(extent.range.end, number + 1)
}

/// The offset in a seek file that belongs to an offset in a shard, after so many records.
fn scale(offset: u64, records: u64) -> u64 {
    offset * 55 / 1000 + records * SLOT_HEADER as u64
}
