//! A list of shards as one numbered sequence of records.

mod ahead;
mod checkpoints;
mod fetch;
mod in_place;
mod index;
mod indexing;
mod inflate;
mod mirror;
mod open;
mod plain;
mod progress;
mod run;
mod shard;
mod source;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fmt, iter, thread};

use xxhash_rust::xxh3::xxh3_64;

pub use self::ahead::{Promise, ReadAhead};
pub use self::fetch::Fetched;
use self::open::Opener;
pub use self::plain::IoMode;
pub use self::run::Run;
use self::shard::{Access, Shard};
pub(crate) use self::source::Home;
use self::source::Source;
use crate::cache::Cache;
use crate::error::{Place, Result};
use crate::parallel::map_in_parallel;
use crate::remote::{WAITING_THREADS, is_url};
use crate::storage::Storage;
use crate::tfrecord::Compression;

/// How to open a [`ShardSet`].
#[derive(Clone, Debug)]
pub struct OpenOptions {
    /// Where indexes and inflated copies go.
    pub cache: Cache,
    /// How many shards to index at once.
    pub threads: usize,
    /// Whether a damaged length field or a truncated tail becomes one unreadable record, instead
    /// of an error on opening.
    pub tolerate_damage: bool,
    /// The longest payload allowed.
    pub max_record_bytes: u64,
    /// The most that one compressed shard may inflate to.
    pub max_inflated_bytes: u64,
    /// Whether compressed shards are read where they are, through checkpoints, instead of copied.
    pub inflate_in_place: bool,
}

impl OpenOptions {
    /// 1 GiB.
    pub const DEFAULT_MAX_RECORD_BYTES: u64 = 1 << 30;
    /// 32 GiB.
    pub const DEFAULT_MAX_INFLATED_BYTES: u64 = 32 << 30;
}

impl Default for OpenOptions {
    fn default() -> Self {
        Self {
            cache: Cache::from_env(),
            threads: thread::available_parallelism().map_or(1, usize::from),
            tolerate_damage: false,
            max_record_bytes: Self::DEFAULT_MAX_RECORD_BYTES,
            max_inflated_bytes: Self::DEFAULT_MAX_INFLATED_BYTES,
            inflate_in_place: false,
        }
    }
}

/// One entry in a [`ShardSet`]'s list of shards.
pub struct ShardInfo {
    first_record: u64,
    pub(crate) shard: Arc<Shard>,
}

impl ShardInfo {
    /// The file, as the user named it.
    pub fn path(&self) -> &Path {
        &self.shard.source.path
    }

    /// The id of its first record.
    pub fn first_record(&self) -> u64 {
        self.first_record
    }

    /// How many records it holds, counting each lost span as one.
    pub fn records(&self) -> u64 {
        self.shard.summary.records
    }

    /// How the file is compressed.
    pub fn compression(&self) -> Compression {
        self.shard.summary.compression
    }

    /// The size of the file as stored.
    pub fn bytes(&self) -> u64 {
        self.shard.source.len()
    }

    /// A digest that changes when the file is written again, even to the same fingerprint.
    pub fn version(&self) -> u64 {
        self.shard.source.version()
    }

    /// The bytes in spans lost to damaged length fields or truncation.
    pub fn lost_bytes(&self) -> u64 {
        self.shard.summary.lost_bytes
    }

    /// A digest of its records' lengths and stored checksums, in order.
    pub fn fingerprint(&self) -> u64 {
        self.shard.summary.fingerprint
    }
}

impl fmt::Debug for ShardInfo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({} records)", self.path().display(), self.records())
    }
}

/// Indexed shards, whose records have the ids `0..len()` and can be read in any order.
///
/// Methods that take an id panic if it is out of range.
#[derive(Debug)]
pub struct ShardSet {
    shards: Vec<ShardInfo>,
    len: u64,
}

impl ShardSet {
    /// Finds or builds each shard's index. A repeated path repeats its records.
    pub fn open(paths: &[PathBuf], options: &OpenOptions) -> Result<Self> {
        let mut distinct = Vec::new();
        let mut positions = HashMap::new();
        for path in paths {
            positions.entry(path).or_insert_with(|| {
                distinct.push(path);
                distinct.len() - 1
            });
        }
        let threads =
            options.threads.max(if paths.iter().any(is_url) { WAITING_THREADS } else { 1 });
        let storage = Storage::default();
        let sources = map_in_parallel(&distinct, threads, |path| Source::new(path, &storage))?;
        let opener = Opener::new(options, &sources);
        let opened =
            map_in_parallel(&sources, threads, |source| opener.open(source).map(Arc::new))?;

        let mut set = Self { shards: Vec::with_capacity(paths.len()), len: 0 };
        for path in paths {
            let shard = &opened[positions[path]];
            set.shards.push(ShardInfo { first_record: set.len, shard: Arc::clone(shard) });
            set.len += shard.summary.records;
        }
        Ok(set)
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

    /// A digest of the shards' contents and order, but not of their names, times or compression.
    /// Saved states hold it, so it never changes.
    pub fn fingerprint(&self) -> u64 {
        let filled = self.shards.iter().filter(|shard| shard.records() > 0);
        xxh3_64(&filled.flat_map(|shard| shard.fingerprint().to_le_bytes()).collect::<Vec<_>>())
    }

    /// Where a record is stored. Offset and length are 0 if the index and the shard are both gone.
    pub fn place(&self, id: u64) -> Place {
        let (position, record) = self.locate(id);
        let info = &self.shards[position];
        let (offset, len) = info.shard.span(record).map_or((0, 0), |s| (s.start, s.payload_len()));
        Place { shard: position, record, offset, len, path: info.path().to_owned() }
    }

    /// The length of a record's payload; 0 if it is lost, which reading it will report.
    pub fn record_len(&self, id: u64) -> u64 {
        let (position, record) = self.locate(id);
        self.shards[position].shard.span(record).map_or(0, |span| span.payload_len())
    }

    /// The length of the longest payload.
    pub fn largest_record(&self) -> u64 {
        self.shards.iter().map(|info| info.shard.summary.largest_len).max().unwrap_or(0)
    }

    /// Blocks until a record's bytes are in memory. Damage is left for [`Fetched::payload`] to find.
    pub fn fetch(&self, id: u64, mode: IoMode) -> Result<Fetched> {
        let (position, record) = self.locate(id);
        Fetched::new(&self.shards[position].shard, record, mode)
    }

    /// Reads records in turn, in large requests where requests are slow.
    pub fn fetch_all(
        &self,
        mut ids: impl Iterator<Item = u64>,
    ) -> impl Iterator<Item = Result<Fetched>> {
        const STRETCH_BYTES: u64 = 2 << 20;
        let ahead = ReadAhead::new(self, IoMode::Auto);
        let stretches = iter::from_fn(move || {
            let (mut stretch, mut bytes) = (Vec::new(), 0);
            while bytes < STRETCH_BYTES
                && let Some(id) = ids.next()
            {
                bytes += self.record_len(id).max(256);
                stretch.push(id);
            }
            (!stretch.is_empty()).then(|| ahead.start(&stretch).0)
        });
        stretches.flatten().map(Promise::wait)
    }

    /// Whether reading some records takes a request.
    pub fn is_remote(&self) -> bool {
        self.shards.iter().any(|info| info.shard.is_remote())
    }

    /// Whether some shards are compressed and read in place.
    pub fn inflates_in_place(&self) -> bool {
        self.shards.iter().any(|info| matches!(info.shard.access, Access::Compressed(_)))
    }

    /// How many threads keep `cores` busy if each fetches its own records.
    pub fn threads_for(&self, cores: usize) -> usize {
        if self.is_remote() { cores.max(WAITING_THREADS) } else { cores }
    }

    /// Writes each index beside its shard, where other hosts find it, and returns the files.
    pub fn export_indexes(&self) -> Result<Vec<PathBuf>> {
        Ok(map_in_parallel(&self.shards, self.threads_for(1), |it| it.shard.export_index())?
            .concat())
    }

    /// The position of a record's shard in the list, and of the record in that shard.
    pub fn locate(&self, id: u64) -> (usize, u64) {
        assert!(id < self.len, "record {id} is out of range for a dataset of {}", self.len);
        let position = self.shards.partition_point(|shard| shard.first_record <= id) - 1;
        (position, id - self.shards[position].first_record)
    }
}
