//! The limits and choices that hold for opening any source.

use std::thread;

use infeed_runtime::Thousands;
use infeed_storage::{Cache, Error, ErrorKind, Result};

/// How to open sources.
#[derive(Clone, Debug)]
pub struct OpenOptions {
    /// Where indexes and inflated copies go.
    pub cache: Cache,
    /// How many shards to index at once.
    pub threads: usize,
    /// Whether a stretch in which no record can be found becomes one unreadable record, instead
    /// of an error on opening.
    pub tolerate_damage: bool,
    /// The longest payload allowed.
    pub max_record_bytes: u64,
    /// The most that one compressed shard may inflate to.
    pub max_inflated_bytes: u64,
    /// Whether compressed shards are read where they are, through checkpoints, instead of copied.
    pub inflate_in_place: bool,
    /// The bytes that all scans download ahead, between them.
    pub download_ahead: usize,
    /// Whether advice on faster ways to read is left out, as it is for a single pass.
    pub is_quiet: bool,
}

impl OpenOptions {
    /// 1 GiB.
    pub const DEFAULT_MAX_RECORD_BYTES: u64 = 1 << 30;
    /// 32 GiB.
    pub const DEFAULT_MAX_INFLATED_BYTES: u64 = 32 << 30;
    /// 32 MiB.
    pub const DEFAULT_DOWNLOAD_AHEAD: usize = 32 << 20;

    /// The same options for opening another dataset, which may evict the cached files of the last.
    #[must_use]
    pub fn for_new_dataset(&self) -> Self {
        Self { cache: self.cache.for_new_user(), ..self.clone() }
    }

    /// Refuses a source whose longest record has this length, if that is over the limit.
    pub fn check_record_len(&self, len: u64, place: impl FnOnce() -> String) -> Result<()> {
        if len <= self.max_record_bytes {
            return Ok(());
        }
        let cause = format_args!(
            "the record has {} bytes, more than max_record_bytes ({}); raise that limit to read it",
            Thousands(len),
            Thousands(self.max_record_bytes)
        );
        Err(Error::new(ErrorKind::Limit, place(), cause))
    }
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
            download_ahead: Self::DEFAULT_DOWNLOAD_AHEAD,
            is_quiet: false,
        }
    }
}
