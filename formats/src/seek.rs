//! Seek points on disk: one opaque blob for each record and feature.
//!
//! Each shard and feature has a sparse file that is a scale model of the shard: a record's slot
//! follows from where the record lies. So there is no table, no lock and no growth, and writers
//! that meet write the same bytes to the same place. A slot holds `length: u32, checksum: u32,
//! blob`, little-endian, and whatever fails the checksum is a miss.
//!
//! Slots are read and written with positioned I/O. They live in the page cache as a mapping's
//! would, but no full disk or deleted cache can raise SIGBUS, and no other process can change a
//! blob once it has been verified.

use std::fs::{self, File};
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use crate::cache::Cache;
use crate::error::Result;
use crate::remote::Transfer;
use crate::shards::{Home, ShardSet};

const KIND: &str = "seek-v1";
const SLOT_HEADER: usize = 8;
/// Enough for most slots. A large photo's is mostly empty, so the rest is read only as needed.
const FIRST_READ: u64 = 16 << 10;

/// The seek points of one feature of a dataset, shared between threads, processes and runs.
#[derive(Debug)]
pub struct SeekStore {
    set: Arc<ShardSet>,
    cache: Cache,
    feature: u64,
    /// What the files beside the shards end in.
    suffix: String,
    shards: Vec<SeekFiles>,
}

#[derive(Debug)]
struct SeekFiles {
    cached: PathBuf,
    /// `None` for a remote shard, whose slots are downloaded with its records.
    beside: Option<PathBuf>,
    /// Saves looking again, which on a network mount is slow.
    none_beside: AtomicBool,
    /// A bit for each record of a remote shard that [`SeekStore::download`] has seen to.
    met: OnceLock<Vec<AtomicU64>>,
}

impl SeekFiles {
    /// True only the first time for each of the shard's `records`.
    fn mark_if_new(&self, record: u64, records: u64) -> bool {
        let none = || (0..records.div_ceil(64)).map(|_| AtomicU64::new(0)).collect();
        let (word, bit) = (&self.met.get_or_init(none)[record as usize / 64], 1 << (record % 64));
        word.fetch_or(bit, Relaxed) & bit == 0
    }
}

impl SeekStore {
    /// The store for `feature`. Nothing is read or created yet.
    pub fn open(set: &Arc<ShardSet>, cache: &Cache, feature: &str) -> Self {
        let feature = xxh3_64(feature.as_bytes());
        let suffix = format!(".{feature:016x}.{KIND}");
        let files = set.shards().iter().map(|info| SeekFiles {
            // Keyed by content, so that seek points follow a dataset that moves.
            cached: cache.entry(KIND, info.fingerprint() ^ feature),
            beside: matches!(info.shard.source.home, Home::File(_))
                .then(|| info.shard.source.beside(&suffix)),
            none_beside: AtomicBool::new(false),
            met: OnceLock::new(),
        });
        let shards = files.collect();
        Self { set: Arc::clone(set), cache: cache.clone(), feature, suffix, shards }
    }

    /// What was [`put`](Self::put) for the record with this id and checksum, if it is intact.
    pub fn get(&self, id: u64, checksum: u32) -> Option<Vec<u8>> {
        let (files, slot) = self.slot(id)?;
        let read = |file| self.read_slot(&file, slot.clone(), checksum);
        File::open(&files.cached).ok().and_then(read).or_else(|| {
            if files.none_beside.load(Relaxed) {
                return None;
            }
            read(
                File::open(files.beside.as_ref()?)
                    .inspect_err(|_| files.none_beside.store(true, Relaxed))
                    .ok()?,
            )
        })
    }

    /// Saves `points` if it can. There is room for 5.5% of the record's length.
    pub fn put(&self, id: u64, checksum: u32, points: &[u8]) {
        let Some((files, slot)) = self.slot(id) else { return };
        let write = || {
            let open =
                || File::options().write(true).create(true).truncate(false).open(&files.cached);
            let file = open().or_else(|_| {
                fs::create_dir_all(self.cache.path().join(KIND))?;
                open()
            })?;
            self.write_slot(&file, slot, checksum, points)
        };
        if let Err(error) = write() {
            self.cache.warn_unwritable(&error);
        }
    }

    /// Writes the seek points known so far beside the shards, where other hosts find them, and
    /// returns the files. A shard that has none gets no file.
    pub fn export(&self) -> Result<Vec<PathBuf>> {
        self.export_from(|id, checksum| self.get(id, checksum))
    }

    /// Like [`export`](Self::export), with the seek points that `find` has for an id and checksum.
    pub fn export_from(
        &self,
        mut find: impl FnMut(u64, u32) -> Option<Vec<u8>>,
    ) -> Result<Vec<PathBuf>> {
        let mut written = Vec::new();
        for (info, files) in self.set.shards().iter().zip(&self.shards) {
            let ids = info.first_record()..info.first_record() + info.records();
            let known = ids.filter_map(|id| {
                let checksum = info.shard.span(id - info.first_record()).ok()?.checksum();
                Some((self.slot(id)?.1, checksum, find(id, checksum)?))
            });
            let mut known = known.peekable();
            if known.peek().is_none() {
                continue;
            }
            written.push(info.shard.source.export(&self.suffix, |file| {
                known.try_for_each(|(slot, sum, points)| self.write_slot(file, slot, sum, &points))
            })?);
            files.none_beside.store(false, Relaxed);
        }
        Ok(written)
    }

    /// Requests what lies beside a remote shard for some of its records, given as rising ids and
    /// checksums, unless they have been met before or the cache has it all.
    pub(crate) fn download(
        self: &Arc<Self>,
        records: impl Iterator<Item = (u64, u32)>,
    ) -> Option<SeekDownload> {
        let mut records = records.peekable();
        let position = self.set.locate(records.peek()?.0).0;
        let (info, files) = (&self.set.shards()[position], &self.shards[position]);
        let Home::Object(object, _) = &info.shard.source.home else { return None };
        if files.none_beside.load(Relaxed) || self.cache.write_failure().is_some() {
            return None;
        }
        let missing: Vec<_> = records
            .filter(|&(id, _)| files.mark_if_new(id - info.first_record(), info.records()))
            .filter(|&(id, checksum)| self.get(id, checksum).is_none())
            .collect();
        let range = self.slot(missing.first()?.0)?.1.start..self.slot(missing.last()?.0)?.1.end;
        let (start, transfer) = (range.start, object.beside(&self.suffix).read(Some(range)));
        Some(SeekDownload { store: Arc::clone(self), position, missing, start, transfer })
    }

    fn slot(&self, id: u64) -> Option<(&SeekFiles, Range<u64>)> {
        let (position, record) = self.set.locate(id);
        let span = self.set.shards()[position].shard.span(record).ok()?;
        let scale = |offset: u64, records: u64| offset * 55 / 1000 + records * SLOT_HEADER as u64;
        Some((&self.shards[position], scale(span.start, record)..scale(span.end, record + 1)))
    }

    fn read_slot(&self, file: &File, slot: Range<u64>, checksum: u32) -> Option<Vec<u8>> {
        let room = slot.end - slot.start;
        let mut bytes = vec![0; room.min(FIRST_READ) as usize];
        let read = file.read_at(&mut bytes, slot.start).ok()?;
        let header: [u8; SLOT_HEADER] = *bytes[..read].first_chunk()?;
        let len = SLOT_HEADER + u32::from_le_bytes(*header.first_chunk()?) as usize;
        if len as u64 > room {
            return None;
        }
        bytes.resize(len, 0);
        if read < len {
            file.read_exact_at(&mut bytes[read..], slot.start + read as u64).ok()?;
        }
        bytes.drain(..SLOT_HEADER);
        (header == self.slot_header(checksum, &bytes)).then_some(bytes)
    }

    fn write_slot(
        &self,
        file: &File,
        slot: Range<u64>,
        checksum: u32,
        points: &[u8],
    ) -> io::Result<()> {
        if (SLOT_HEADER + points.len()) as u64 > slot.end - slot.start {
            return Ok(());
        }
        file.write_all_at(&[&self.slot_header(checksum, points), points].concat(), slot.start)
    }

    fn slot_header(&self, checksum: u32, points: &[u8]) -> [u8; SLOT_HEADER] {
        // Never zero, which is what a slot holds before it is written.
        let digest = (xxh3_64_with_seed(points, self.feature ^ u64::from(checksum)) as u32).max(1);
        (u64::from(digest) << 32 | points.len() as u64).to_le_bytes()
    }
}

/// Slots on their way from beside a remote shard.
pub(crate) struct SeekDownload {
    store: Arc<SeekStore>,
    position: usize,
    missing: Vec<(u64, u32)>,
    start: u64,
    transfer: Transfer<Bytes>,
}

impl SeekDownload {
    /// Waits for them, and puts the intact ones into the cache.
    pub(crate) fn keep(self) {
        let Self { store, position, missing, start, transfer } = self;
        let bytes = match transfer.wait() {
            Ok(bytes) => bytes,
            // The file ends with its last seek points, so a range may lie beyond it.
            Err(error) if error.kind() == io::ErrorKind::StaleNetworkFileHandle => return,
            Err(_) => return store.shards[position].none_beside.store(true, Relaxed),
        };
        for (id, checksum) in missing {
            let intact = || {
                let slot = bytes.get((store.slot(id)?.1.start - start) as usize..)?;
                let (header, rest) = slot.split_first_chunk::<SLOT_HEADER>()?;
                let points = rest.get(..u32::from_le_bytes(*header.first_chunk()?) as usize)?;
                (*header == store.slot_header(checksum, points)).then_some(points)
            };
            intact().into_iter().for_each(|points| store.put(id, checksum, points));
        }
    }
}
