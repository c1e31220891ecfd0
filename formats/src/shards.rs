//! A list of shards as one numbered sequence of records.

use std::collections::HashMap;
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use infeed_runtime::map_in_parallel;
use infeed_storage::{
    Access, Cache, Compression, IoMode, Result, Storage, StoredFile, WAITING_THREADS, is_url,
};
use xxhash_rust::xxh3::xxh3_64;

use crate::{Format, Location, OpenOptions, Place, RecordSource, Summary, indexed};

/// One entry in a [`ShardSet`]'s list of shards.
pub struct ShardInfo {
    first_record: u64,
    summary: Summary,
    source: Arc<dyn RecordSource>,
}

impl ShardInfo {
    /// What reads its format.
    pub fn source(&self) -> &Arc<dyn RecordSource> {
        &self.source
    }

    /// The file, as the user named it.
    pub fn path(&self) -> &Path {
        self.source.file().path()
    }

    /// The id of its first record.
    pub fn first_record(&self) -> u64 {
        self.first_record
    }

    /// How many records it holds, counting each lost span as one.
    pub fn records(&self) -> u64 {
        self.summary.records
    }

    /// The ids of its records.
    pub fn ids(&self) -> std::ops::Range<u64> {
        self.first_record..self.first_record + self.records()
    }

    /// How the file is compressed.
    pub fn compression(&self) -> Compression {
        self.summary.compression
    }

    /// The size of the file as stored.
    pub fn bytes(&self) -> u64 {
        self.source.file().size()
    }

    /// A digest that changes when the file is written again, even to the same fingerprint.
    pub fn version(&self) -> u64 {
        self.source.file().version()
    }

    /// The bytes in which no record could be found.
    pub fn lost_bytes(&self) -> u64 {
        self.summary.lost_bytes
    }

    /// A digest of its records, in order.
    pub fn fingerprint(&self) -> u64 {
        self.summary.fingerprint
    }
}

impl fmt::Debug for ShardInfo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({} records)", self.path().display(), self.records())
    }
}

/// Indexed shards, whose records have the ids `0..len()` and can be read in any order.
///
/// What describes the whole set is worked out once, on opening. Methods that take an id panic if it
/// is out of range.
#[derive(Debug)]
pub struct ShardSet {
    shards: Vec<ShardInfo>,
    /// Each shard's first id, packed for searching.
    starts: Vec<u64>,
    len: u64,
    fingerprint: u64,
    largest_record: u64,
    plain_bytes: u64,
    /// In the modes auto, mmap and read.
    access: [Access; 3],
    cache: Cache,
}

impl ShardSet {
    /// Finds or builds each shard's index, whatever its format. A repeated path repeats its records.
    pub fn open(paths: &[PathBuf], options: &OpenOptions) -> Result<Self> {
        Self::open_as(paths.iter().map(|path| (path, None)), &Storage::default(), options)
    }

    /// Like [`open`](Self::open), but refuses a file that is not in the format given with it.
    /// Objects that `storage` has listed are opened with no request.
    pub fn open_as<'a>(
        shards: impl Iterator<Item = (&'a PathBuf, Option<Format>)>,
        storage: &Storage,
        options: &OpenOptions,
    ) -> Result<Self> {
        let (mut paths, mut formats, mut known) = (Vec::new(), Vec::new(), HashMap::new());
        let position = |(path, format)| {
            *known.entry((path, format)).or_insert_with(|| {
                paths.push(path);
                formats.push(format);
                paths.len() - 1
            })
        };
        let positions: Vec<_> = shards.map(position).collect();
        let threads =
            options.threads.max(if paths.iter().any(is_url) { WAITING_THREADS } else { 1 });
        let options =
            OpenOptions { cache: options.cache.for_new_user(), threads, ..options.clone() };
        let files = map_in_parallel(&paths, threads, |path| StoredFile::open(path, storage))?;
        let sources = indexed::open(&files, &formats, &options)?;
        Ok(Self::of(positions.into_iter().map(|at| Arc::clone(&sources[at])), options.cache))
    }

    /// The format that a file's first bytes show.
    pub fn format_of(path: &Path) -> Result<Format> {
        indexed::format_of(&StoredFile::open(path, &Storage::default())?)
    }

    /// The records of sources in any formats, end to end.
    pub fn of(sources: impl IntoIterator<Item = Arc<dyn RecordSource>>, cache: Cache) -> Self {
        let (mut shards, mut len) = (Vec::new(), 0);
        for source in sources {
            let summary = source.summary();
            shards.push(ShardInfo { first_record: len, summary, source });
            len += summary.records;
        }
        let filled = shards.iter().filter(|shard| shard.records() > 0);
        let fingerprints: Vec<_> = filled.flat_map(|it| it.fingerprint().to_le_bytes()).collect();
        let objects = || shards.iter().map(|shard| shard.source.object());
        let access =
            |mode| objects().map(|it| it.access(mode)).reduce(Access::and).unwrap_or_default();
        Self {
            starts: shards.iter().map(ShardInfo::first_record).collect(),
            fingerprint: xxh3_64(&fingerprints),
            largest_record: shards.iter().map(|it| it.summary.largest_record).max().unwrap_or(0),
            plain_bytes: objects().map(|object| object.size()).sum(),
            access: [IoMode::Auto, IoMode::Mmap, IoMode::Read].map(access),
            shards,
            len,
            cache,
        }
    }

    /// The number of records.
    pub fn len(&self) -> u64 {
        self.len
    }

    /// Whether there are no records.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The shards, in order and with repeats.
    pub fn shards(&self) -> &[ShardInfo] {
        &self.shards
    }

    /// The cache, which evicts nothing that belongs to these shards.
    pub fn cache(&self) -> &Cache {
        &self.cache
    }

    /// A digest of the shards' contents and order, but not of their names, times or compression.
    /// Saved states hold it, so it never changes.
    pub fn fingerprint(&self) -> u64 {
        self.fingerprint
    }

    /// The length of the longest payload.
    pub fn largest_record(&self) -> u64 {
        self.largest_record
    }

    /// The bytes that a record takes on average, once inflated.
    pub fn mean_record(&self) -> u64 {
        self.plain_bytes / self.len.max(1)
    }

    /// What reading the slowest of the shards costs.
    pub fn access(&self, mode: IoMode) -> Access {
        self.access[mode as usize]
    }

    /// How many threads keep `cores` busy if each fetches its own records.
    pub fn threads_for(&self, cores: usize) -> usize {
        if self.access(IoMode::Auto).is_remote { cores.max(WAITING_THREADS) } else { cores }
    }

    /// The position of a record's shard in the list.
    pub fn shard_of(&self, id: u64) -> usize {
        assert!(id < self.len, "record {id} is out of range for a dataset of {}", self.len);
        self.starts.partition_point(|&start| start <= id) - 1
    }

    /// Where a record lies. It fails if the index and the shard are both gone.
    pub fn locate(&self, id: u64) -> Result<Location> {
        let shard = self.shard_of(id);
        let number = id - self.starts[shard];
        Ok(Location { id, shard, number, extent: self.shards[shard].source.extent(number)? })
    }

    /// The source that holds a record.
    pub fn source_of(&self, location: &Location) -> &dyn RecordSource {
        &*self.shards[location.shard].source
    }

    /// Where a record is stored, for messages. Offset and length are 0 if it cannot be located.
    pub fn place(&self, id: u64) -> Place {
        let shard = self.shard_of(id);
        let (offset, len) =
            self.locate(id).map_or((0, 0), |it| (it.extent.range.start, it.extent.len));
        let path = self.shards[shard].path().to_owned();
        Place { shard, record: id - self.starts[shard], offset, len, path }
    }

    /// The length of a record's payload; 0 if it is lost, which reading it will report.
    pub fn record_len(&self, id: u64) -> u64 {
        self.locate(id).map_or(0, |location| location.extent.len)
    }

    /// Writes each index beside its shard, where other hosts find it, and returns the files.
    pub fn export_indexes(&self) -> Result<Vec<PathBuf>> {
        Ok(map_in_parallel(&self.shards, self.threads_for(1), |it| it.source.export_index())?
            .concat())
    }
}
