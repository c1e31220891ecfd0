//! The one manager of the folder that holds what can be computed again.

mod files;
mod kind;
mod limit;
mod sparse;

use std::collections::HashSet;
use std::io::{self, Write};
use std::path::{self, Path, PathBuf};
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, OnceLock};
use std::time::Duration;
use std::{env, fs};

use infeed_runtime::sync::{Mutex, MutexGuard};
use infeed_runtime::{parse_size, warn};
use xxhash_rust::xxh3::xxh3_64_with_seed;

pub(crate) use files::{beside, draft_of, open_or_create, replace};
pub use kind::Kind;
pub use sparse::SparseFile;

const BLOB_MAGIC: &[u8; 8] = b"infdblb1";
const DEFAULT_LIMIT: u64 = 64 << 30;

/// A cache folder, shared safely between processes. It may be deleted at any time.
///
/// To stay within its limit it evicts entries, but none that this value or a clone has named.
#[derive(Clone, Debug)]
pub struct Cache {
    root: PathBuf,
    /// The limit, or the text that could not be read as one.
    limit: Result<u64, String>,
    write_failure: Arc<OnceLock<String>>,
    user: Arc<User>,
}

/// What one user of the cache, such as an opened dataset, has to do with it.
#[derive(Debug, Default)]
struct User {
    entries: Mutex<HashSet<(Kind, u64)>>,
    /// Set once it has evicted all that it may.
    has_run_out: AtomicBool,
    /// Set once it has given up waiting for another process's lock.
    has_stopped_waiting: AtomicBool,
    has_warned_of_limit: AtomicBool,
}

impl User {
    fn entries(&self) -> Option<MutexGuard<'_, HashSet<(Kind, u64)>>> {
        // After a fork, the thread that held the lock may be gone.
        self.entries.try_lock_for(Duration::from_millis(100))
    }
}

impl Cache {
    /// The folder that `INFEED_CACHE` names now, or else `infeed` in the user's cache folder.
    pub fn from_env() -> Self {
        let folder = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
        Self::at(folder("INFEED_CACHE").unwrap_or_else(|| {
            let home = || Some(env::home_dir()?.join(".cache"));
            folder("XDG_CACHE_HOME").or_else(home).unwrap_or_else(env::temp_dir).join("infeed")
        }))
    }

    /// The cache in `path`, which is created when first written to.
    pub fn at(path: impl Into<PathBuf>) -> Self {
        let path = path.into();
        let limit = match env::var("INFEED_CACHE_LIMIT") {
            Ok(text) if !text.is_empty() => parse_size(&text).ok_or(text),
            _ => Ok(DEFAULT_LIMIT),
        };
        let root = path::absolute(&path).unwrap_or(path);
        Self { root, limit, write_failure: Arc::default(), user: Arc::default() }
    }

    /// Has this limit, whatever `INFEED_CACHE_LIMIT` says.
    #[must_use]
    pub fn with_limit(self, bytes: u64) -> Self {
        Self { limit: Ok(bytes), ..self }
    }

    /// The same folder for another dataset, which may evict what this value has named.
    #[must_use]
    pub fn for_new_user(&self) -> Self {
        Self { user: Arc::default(), ..self.clone() }
    }

    /// The folder.
    pub fn path(&self) -> &Path {
        &self.root
    }

    /// The path of an entry, which this value will not evict from now on.
    pub fn entry(&self, kind: Kind, key: u64) -> PathBuf {
        self.user.entries().map(|mut entries| entries.insert((kind, key)));
        self.root.join(kind.folder()).join(format!("{key:016x}"))
    }

    /// What [`store`](Self::store) saved under this kind and key, if it is there and intact.
    pub fn load(&self, kind: Kind, key: u64) -> Option<Vec<u8>> {
        blob_body(key, fs::read(self.entry(kind, key)).ok()?)
    }

    /// Saves `bytes` with a checksum, if it can.
    pub fn store(&self, kind: Kind, key: u64, bytes: &[u8]) {
        self.write(&self.entry(kind, key), &[bytes, &blob_trailer(key, bytes)]);
    }

    /// Replaces an entry, and says whether that worked. There is no sync: readers verify checksums.
    pub fn write(&self, entry: &Path, parts: &[&[u8]]) -> bool {
        self.make_room(parts.iter().map(|part| part.len() as u64).sum());
        let written = replace(entry, |file| parts.iter().try_for_each(|part| file.write_all(part)));
        written.inspect_err(|error| self.warn_unwritable(error)).is_ok()
    }

    /// Why a write through this value or a clone of it first failed, if one has.
    pub fn write_failure(&self) -> Option<&str> {
        self.write_failure.get().map(String::as_str)
    }

    pub(crate) fn limit(&self) -> Result<u64, &String> {
        self.limit.as_ref().copied()
    }

    pub(crate) fn warn_unwritable(&self, error: &io::Error) {
        if self.write_failure.set(error.to_string()).is_ok() {
            warn(&format!(
                "cannot write to the cache in {}: {error}; this costs only speed, which setting \
                 INFEED_CACHE to a writable folder with free space will restore",
                self.root.display()
            ));
        }
    }
}

/// What comes before a blob's trailer, if that fits it and the key.
pub(crate) fn blob_body(key: u64, mut blob: Vec<u8>) -> Option<Vec<u8>> {
    let (body, trailer) = blob.split_last_chunk()?;
    let len = (*trailer == blob_trailer(key, body)).then_some(body.len())?;
    blob.truncate(len);
    Some(blob)
}

pub(crate) fn blob_trailer(key: u64, bytes: &[u8]) -> [u8; 16] {
    let mut trailer = [0; 16];
    trailer[..8].copy_from_slice(&xxh3_64_with_seed(bytes, key).to_le_bytes());
    trailer[8..].copy_from_slice(BLOB_MAGIC);
    trailer
}
