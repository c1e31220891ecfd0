//! Reading records that are known to be needed, in as few reads as their places allow.

use std::sync::Arc;

use infeed_storage::{Chunk, DiskCached, IoMode, Object, Pending, Result, make_resident};

use crate::seek::SeekRequest;
use crate::{Location, Record, SeekStore, ShardSet};

/// A longer read would gain little, and keep its first record waiting for its last.
const LONGEST_READ: u64 = 8 << 20;
/// Mapped records cost no request, and are gathered only to spare threads a wake-up for each.
const MAPPED_BYTES_PER_READ: u64 = 2 << 20;

/// Reads the records of a [`ShardSet`], with their seek points.
pub struct RecordReader {
    set: Arc<ShardSet>,
    mode: IoMode,
    seek_stores: Arc<[SeekStore]>,
    /// For each shard, what stands in for its source's object; empty if nothing does.
    disk_cache: Vec<Option<Arc<dyn Object>>>,
}

/// A record, and its position among the ids that were asked for.
type Wanted = (usize, Location);

/// Some records on their way. [`RecordReader::finish`] waits for them, and dropping this cancels it.
pub struct Read(Kind);

enum Kind {
    /// Records of any shards, which stay in their mappings.
    Mapped(Vec<Wanted>),
    /// Neighbours in one shard, and what was requested for them from each seek store.
    Copied(Vec<Wanted>, Pending, Vec<Option<SeekRequest>>),
    Failed(usize, infeed_storage::Error),
}

impl RecordReader {
    /// Reads only records, and keeps none on disk.
    pub fn new(set: Arc<ShardSet>, mode: IoMode) -> Self {
        Self { set, mode, seek_stores: Arc::default(), disk_cache: Vec::new() }
    }

    /// Gives each record what these stores have for it.
    #[must_use]
    pub fn with_seek_points(self, seek_stores: Arc<[SeekStore]>) -> Self {
        Self { seek_stores, ..self }
    }

    /// Keeps remote records in the cache, whose downloads may take `limit` bytes in all.
    #[must_use]
    pub fn with_disk_cache(self, limit: u64) -> Self {
        let shards = self.set.shards();
        let is_remote =
            |&shard: &usize| shards[shard].source().object().access(self.mode).is_remote;
        let remote: Vec<_> = (0..shards.len()).filter(is_remote).collect();
        let wrap = |&shard: &usize| {
            let (source, records) = (Arc::clone(shards[shard].source()), shards[shard].records());
            let (object, key) =
                (Arc::clone(source.object()), source.file().key(source.file().version()));
            let verify = move |record, bytes: &[u8]| source.payload(record, bytes).is_some();
            DiskCached::new(object, records, Box::new(verify), self.set.cache(), key)
        };
        let wrapped: Vec<_> = remote.iter().map(wrap).collect();
        let mut disk_cache = vec![None; shards.len()];
        let admitted = DiskCached::admit(&wrapped, limit);
        for ((shard, object), is_admitted) in remote.into_iter().zip(wrapped).zip(admitted) {
            disk_cache[shard] = is_admitted.then(|| Arc::new(object) as Arc<dyn Object>);
        }
        Self { disk_cache, ..self }
    }

    /// Starts to read records, without waiting for storage. The reads come with the first needed
    /// first.
    pub fn start(&self, ids: &[u64]) -> Vec<Read> {
        let (mut reads, mut mapped, mut mapped_bytes, mut copied) =
            (Vec::new(), Vec::new(), 0, Vec::new());
        for (turn, &id) in ids.iter().enumerate() {
            match self.set.locate(id) {
                Err(error) => reads.push(Read(Kind::Failed(turn, error))),
                Ok(location) if self.object(location.shard).access(self.mode).is_mapped => {
                    mapped_bytes += location.extent.len;
                    mapped.push((turn, location));
                    if mapped_bytes >= MAPPED_BYTES_PER_READ {
                        reads.push(Read(Kind::Mapped(std::mem::take(&mut mapped))));
                        mapped_bytes = 0;
                    }
                }
                Ok(location) => copied.push((turn, location)),
            }
        }
        reads.extend((!mapped.is_empty()).then_some(Read(Kind::Mapped(mapped))));
        let groups = neighbours(copied, |shard| self.object(shard).access(self.mode).widest_gap);
        reads.extend(groups.into_iter().map(|group| self.start_copying(group)));
        reads
    }

    /// Blocks until the records are in memory. Each comes with its position among the ids.
    pub fn finish(&self, Read(read): Read) -> Vec<(usize, Result<Record>)> {
        let (mut records, requests) = match read {
            Kind::Failed(turn, error) => return vec![(turn, Err(error))],
            Kind::Copied(wanted, pending, requests) => {
                (copied(&self.set, wanted, pending), requests)
            }
            Kind::Mapped(wanted) => {
                let records: Vec<_> =
                    wanted.into_iter().map(|(turn, it)| (turn, self.map(it))).collect();
                make_resident(records.iter().flat_map(|(_, record)| record).map(|it| &it.bytes));
                (records, Vec::new())
            }
        };
        let mut requests = requests.into_iter();
        for (position, store) in self.seek_stores.iter().enumerate() {
            let mut requested =
                requests.next().flatten().map(|it| store.receive(it)).unwrap_or_default();
            for record in records.iter_mut().flat_map(|(_, record)| record) {
                let points =
                    requested.remove(&record.location.id).or_else(|| store.get(&record.location));
                record.seek_points.extend(points.map(|points| (position, points)));
            }
        }
        records
    }

    /// Whether a record comes over a network, on which its bytes may have been harmed.
    pub fn is_remote(&self, id: u64) -> bool {
        self.object(self.set.shard_of(id)).access(self.mode).is_remote
    }

    /// Reads one record by itself and past the disk cache, as a copy whose checks hold, or else says
    /// why they do not. A remote record gets a second try.
    pub fn read_verified(&self, id: u64) -> Result<Record> {
        let location = self.set.locate(id)?;
        let source = self.set.source_of(&location);
        let mut may_try_again = self.is_remote(id);
        loop {
            self.object(location.shard).forget(location.number);
            let record = self.finish(self.start_copying(vec![(0, location.clone())])).remove(0).1?;
            if record.payload(source).is_some() {
                return Ok(record);
            }
            if !std::mem::take(&mut may_try_again) {
                return Err(source.explain(location.number, &record.bytes));
            }
        }
    }

    fn object(&self, shard: usize) -> &Arc<dyn Object> {
        let cached = self.disk_cache.get(shard).and_then(Option::as_ref);
        cached.unwrap_or_else(|| self.set.shards()[shard].source().object())
    }

    fn start_copying(&self, group: Vec<Wanted>) -> Read {
        let locations = || group.iter().map(|(_, location)| location);
        let object = Arc::clone(self.object(group[0].1.shard));
        let pending = object.read(locations().map(Location::piece).collect());
        let requests = self.seek_stores.iter().map(|store| store.request(locations())).collect();
        Read(Kind::Copied(group, pending, requests))
    }

    /// A record in its shard's mapping, or a copy where there is none.
    fn map(&self, location: Location) -> Result<Record> {
        let (object, range) = (self.object(location.shard), &location.extent.range);
        let bytes = object.map().and_then(|mapping| match mapping {
            Some(mapping) => {
                Ok(Chunk::Mapped(Arc::clone(mapping), range.start as usize..range.end as usize))
            }
            None => Ok(Chunk::Owned(Arc::clone(object).read(vec![location.piece()])()?.remove(0))),
        });
        match bytes {
            Ok(bytes) => Ok(Record::new(location, bytes)),
            Err(error) => Err(location.unreadable(self.set.source_of(&location), &error)),
        }
    }
}

/// Splits records into groups that can share a read, with the first needed first.
pub(crate) fn neighbours(
    mut wanted: Vec<Wanted>,
    widest_gap: impl Fn(usize) -> u64,
) -> Vec<Vec<Wanted>> {
    wanted.sort_unstable_by_key(|(turn, location)| (location.id, *turn));
    let mut groups: Vec<Vec<Wanted>> = Vec::new();
    for (turn, location) in wanted {
        let range = &location.extent.range;
        let continues = |group: &&mut Vec<Wanted>| {
            let (first, last) = (&group[0].1, &group[group.len() - 1].1);
            let gap = range.start.checked_sub(last.extent.range.end);
            first.shard == location.shard
                && gap.is_some_and(|gap| gap <= widest_gap(location.shard))
                && range.end - first.extent.range.start <= LONGEST_READ
        };
        match groups.last_mut().filter(continues) {
            Some(group) => group.push((turn, location)),
            None => groups.push(vec![(turn, location)]),
        }
    }
    groups.sort_by_cached_key(|group| group.iter().map(|(turn, _)| *turn).min());
    groups
}

/// Waits for a read of neighbours. A failure is left for each of them to report.
pub(crate) fn copied(
    set: &ShardSet,
    wanted: Vec<Wanted>,
    pending: Pending,
) -> Vec<(usize, Result<Record>)> {
    let mut buffers = pending().map(Vec::into_iter);
    let record = |(turn, location): Wanted| match &mut buffers {
        Ok(buffers) => {
            (turn, Ok(Record::new(location, Chunk::Owned(buffers.next().unwrap_or_default()))))
        }
        Err(error) => (turn, Err(location.unreadable(set.source_of(&location), error))),
    };
    wanted.into_iter().map(record).collect()
}
