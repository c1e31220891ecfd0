//! Keeping the cache within its limits.
//!
//! The file `usage` holds the bytes of all entries but downloads. A process adds to it, under its
//! lock, before it writes. Only when that passes the limit is the folder listed, which evicts the
//! entries used least recently and corrects the count.

use std::collections::HashSet;
use std::fs::{self, File, TryLockError};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant, SystemTime};
use std::{io, thread};

use infeed_runtime::{Thousands, check_cancelled, warn};

use super::{Cache, DEFAULT_LIMIT, Kind, open_or_create};
use crate::LockFile;

/// The lock is held for moments, unless its holder is suspended.
const LOCK_PATIENCE: Duration = Duration::from_secs(5);
/// A download or a draft is in use if it was touched this lately: training and validation loaders
/// must not evict each other's downloads at every turn.
const IN_USE: Duration = Duration::from_secs(3600);

/// The count of bytes, locked against other threads and processes.
struct Usage(LockFile);

impl Usage {
    fn get(&self) -> Option<u64> {
        let mut bytes = [0; 8];
        self.0.read_exact_at(&mut bytes, 0).ok().map(|()| u64::from_le_bytes(bytes))
    }

    fn set(&self, bytes: u64) {
        // Without a count, the next writer lists the folder.
        let _ = self.0.write_all_at(&bytes.to_le_bytes(), 0);
    }
}

/// The entries of some kinds.
struct Listing {
    bytes: u64,
    /// With their sizes; the last goes first.
    evictable: Vec<(PathBuf, u64)>,
}

impl Listing {
    fn evict_down_to(&mut self, bytes: u64) {
        while self.bytes > bytes
            && let Some((path, len)) = self.evictable.pop()
        {
            // Whoever is reading it keeps it through their mapping.
            self.bytes -= fs::remove_file(path).map_or(0, |()| len);
        }
    }
}

impl Cache {
    /// Counts bytes that are about to be written, whether or not eviction can make room for them.
    pub(crate) fn make_room(&self, bytes: u64) {
        if let Ok(usage) = self.lock_usage() {
            usage.set(self.used_after_evicting(&usage, bytes).saturating_add(bytes));
        }
    }

    /// Opens an entry of `len` bytes, which start as a hole. `None` if there is no room for it.
    pub(super) fn reserve(&self, entry: &Path, len: u64) -> io::Result<Option<File>> {
        let usage = self.lock_usage()?;
        let more = len.saturating_sub(fs::metadata(entry).map_or(0, |it| it.len()));
        if more > 0 {
            let limit = self.limit_or_default();
            let used = (len <= limit).then(|| self.used_after_evicting(&usage, more) + more);
            let Some(used) = used.filter(|&used| used <= limit) else { return Ok(None) };
            usage.set(used);
        }
        resized(entry, len).map(Some)
    }

    /// Makes those entries for downloads that fit within `limit` bytes with all the others, and
    /// says which they are. Each gets all its room now, so the limit holds whatever is read.
    pub(crate) fn reserve_downloads(
        &self,
        wanted: &[(PathBuf, u64)],
        limit: u64,
    ) -> io::Result<Vec<bool>> {
        let _usage = self.lock_usage()?;
        let mut listing = self.list(&[Kind::Download]);
        // What is there counts like the rest, since the limit may have been lowered.
        let own: HashSet<_> = wanted.iter().map(|(path, _)| path).collect();
        let present: u64 = own.iter().flat_map(fs::metadata).map(|it| it.len()).sum();
        listing.bytes = listing.bytes.saturating_sub(present);
        let mut seen = HashSet::new();
        let mut reserve = |path: &PathBuf, len: u64| {
            if !seen.insert(path.clone()) {
                return Ok(path.exists());
            }
            limit.checked_sub(len).inspect(|&rest| listing.evict_down_to(rest));
            if listing.bytes + len > limit {
                let _ = fs::remove_file(path);
                return Ok(false);
            }
            listing.bytes += len;
            resized(path, len).map(|_| true)
        };
        wanted.iter().map(|(path, len)| reserve(path, *len)).collect()
    }

    /// Says that seek points found no room.
    pub(super) fn warn_full(&self) {
        if !self.user.has_warned_of_limit.swap(true, Relaxed) {
            warn(&format!(
                "the cache in {} has reached its limit of {} bytes, so some JPEGs get no seek \
                 points; this costs only speed in later epochs, which raising INFEED_CACHE_LIMIT \
                 will restore",
                self.root.display(),
                Thousands(self.limit_or_default())
            ));
        }
    }

    fn limit_or_default(&self) -> u64 {
        self.limit().unwrap_or(DEFAULT_LIMIT)
    }

    /// The bytes in use once `more` fit beside them, or once nothing else can be evicted.
    fn used_after_evicting(&self, usage: &Usage, more: u64) -> u64 {
        let limit = self.limit_or_default();
        let fits = |used: u64| used.saturating_add(more) <= limit;
        let has_run_out = self.user.has_run_out.load(Relaxed);
        if let Some(used) = usage.get().filter(|&used| fits(used) || has_run_out) {
            return used;
        }
        let mut listing = self.list(&Kind::LIMITED);
        if !fits(listing.bytes) {
            // A little more than is needed, so that the next writes need no listing.
            listing.evict_down_to((limit - limit / 16).saturating_sub(more));
            self.user.has_run_out.store(listing.evictable.is_empty(), Relaxed);
        }
        usage.set(listing.bytes);
        listing.bytes
    }

    fn list(&self, kinds: &[Kind]) -> Listing {
        let own = self.user.entries().map(|entries| entries.clone()).unwrap_or_default();
        let (mut bytes, mut evictable) = (0, Vec::new());
        for &kind in kinds {
            let entries = fs::read_dir(self.root.join(kind.folder())).into_iter().flatten();
            for (metadata, entry) in
                entries.flatten().filter_map(|it| Some((it.metadata().ok()?, it)))
            {
                bytes += metadata.len();
                let used_at = metadata.modified().unwrap_or(SystemTime::UNIX_EPOCH);
                let is_idle = used_at.elapsed().is_ok_and(|age| age > IN_USE);
                let key =
                    entry.file_name().to_str().and_then(|it| u64::from_str_radix(it, 16).ok());
                let may_go = match key {
                    Some(key) => !own.contains(&(kind, key)) && (is_idle || kind != Kind::Download),
                    // A draft, which a killed process may have left.
                    None => is_idle,
                };
                if may_go {
                    evictable.push((!kind.is_bulky(), used_at, entry.path(), metadata.len()));
                }
            }
        }
        evictable.sort_unstable_by(|a, b| b.cmp(a));
        Listing {
            bytes,
            evictable: evictable.into_iter().map(|(.., path, len)| (path, len)).collect(),
        }
    }

    fn lock_usage(&self) -> io::Result<Usage> {
        let usage = Usage(LockFile(open_or_create(&self.root.join("usage"))?));
        let start = Instant::now();
        // Some network file systems have no locks, and then the limit is only approximate.
        while let Err(TryLockError::WouldBlock) = usage.0.try_lock()
            && !self.user.has_stopped_waiting.load(Relaxed)
            && check_cancelled().is_ok()
        {
            thread::sleep((start.elapsed() / 2).min(Duration::from_millis(1)));
            if start.elapsed() > LOCK_PATIENCE && !self.user.has_stopped_waiting.swap(true, Relaxed)
            {
                warn(&format!(
                    "another process has held the lock on the cache in {} for {} s and may be \
                     suspended; going on without the lock",
                    self.root.display(),
                    LOCK_PATIENCE.as_secs()
                ));
            }
        }
        Ok(usage)
    }
}

fn resized(entry: &Path, len: u64) -> io::Result<File> {
    let file = open_or_create(entry)?;
    file.set_len(len)?;
    // Eviction goes by this time, since many mounts keep no access times.
    let _ = file.set_modified(SystemTime::now());
    Ok(file)
}
