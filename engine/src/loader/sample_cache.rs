//! The samples that `LoadOptions::cache` keeps in memory.
//!
//! Nothing is ever evicted. Each epoch reads every record once, so one that is kept is worth as
//! much as any other, and replacing the least recently used would lose nearly every hit.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::{mem, process};

use infeed_runtime::sync::Mutex;

use crate::sample::CachedSample;
use crate::system;

/// What an entry takes beside its contents, in the table and in the allocator.
const ENTRY_OVERHEAD: usize = 200;

/// What all the caches of this process hold.
static USED_BY_ALL: AtomicUsize = AtomicUsize::new(0);

/// The most that they may hold together.
pub(super) fn limit_for_all() -> usize {
    system::memory_share() / 4 * 3
}

pub(crate) struct SampleCache {
    limit: usize,
    limit_for_all: usize,
    /// The bytes of the entries, and of those that workers are making.
    used: Arc<AtomicUsize>,
    /// By record id.
    entries: Mutex<HashMap<u64, Arc<Entry>>>,
}

pub(super) struct Entry {
    pub(super) sample: CachedSample,
    /// The position of its record's shard.
    pub(super) shard: usize,
    pub(super) _room: Room,
}

/// A part of the cache's limit, given back when this is dropped.
pub(super) struct Room {
    used: Arc<AtomicUsize>,
    bytes: usize,
}

impl SampleCache {
    fn new(limit: usize) -> Arc<Self> {
        let (used, entries) = Default::default();
        Arc::new(Self { limit, limit_for_all: limit_for_all(), used, entries })
    }

    /// Room for an entry with this many bytes, if there is that much left.
    pub(super) fn reserve(&self, bytes: usize) -> Option<Room> {
        let bytes = bytes.saturating_add(ENTRY_OVERHEAD);
        let add = |used: usize| {
            let fits_all = USED_BY_ALL.load(Relaxed).saturating_add(bytes) <= self.limit_for_all;
            used.checked_add(bytes).filter(|&sum| sum <= self.limit && fits_all)
        };
        self.used.fetch_update(Relaxed, Relaxed, add).ok()?;
        USED_BY_ALL.fetch_add(bytes, Relaxed);
        Some(Room { used: Arc::clone(&self.used), bytes })
    }

    /// The entry of each record that has one, under one lock.
    pub(super) fn get_all(&self, ids: impl Iterator<Item = u64>) -> Vec<Option<Arc<Entry>>> {
        let entries = self.entries.lock();
        ids.map(|id| entries.get(&id).cloned()).collect()
    }

    /// Adds entries under one lock. A record that was in two slots at once may come twice.
    pub(super) fn extend(&self, new: Vec<(u64, Entry)>) {
        let new: Vec<_> = new.into_iter().map(|(id, entry)| (id, Arc::new(entry))).collect();
        self.entries.lock().extend(new);
    }

    pub(super) fn used_bytes(&self) -> usize {
        self.used.load(Relaxed)
    }
}

impl Drop for SampleCache {
    fn drop(&mut self) {
        // The entries lie in the heaps of many workers, which would keep their pages.
        drop(self.entries.try_lock().map(|mut entries| mem::take(&mut *entries)));
        infeed_tensor::trim_heap();
    }
}

impl Room {
    /// Gives back what an entry of `bytes` does not need.
    pub(super) fn shrink_to(&mut self, bytes: usize) {
        self.give_back(self.bytes.saturating_sub(bytes + ENTRY_OVERHEAD));
    }

    fn give_back(&mut self, bytes: usize) {
        self.bytes -= bytes;
        self.used.fetch_sub(bytes, Relaxed);
        USED_BY_ALL.fetch_sub(bytes, Relaxed);
    }
}

impl Drop for Room {
    fn drop(&mut self) {
        self.give_back(self.bytes);
    }
}

/// A pipeline's cache, which outlives its loaders.
#[derive(Default)]
pub(crate) struct LastCache(Mutex<Option<(Owner, Arc<SampleCache>)>>);

/// The id of the process that a cache is for, and the digest of the shards.
type Owner = (u32, u64);

impl LastCache {
    /// The last cache, or an empty one if the shards, whose digest this is, or the limit differ.
    pub(crate) fn get(&self, shards: u64, limit: usize) -> Arc<SampleCache> {
        // A forked child starts afresh: a thread that it lacks may hold the entries' lock.
        let key = (process::id(), shards);
        let Some(mut last) = self.0.try_lock() else { return SampleCache::new(limit) };
        let kept = last.take().filter(|(other, cache)| (*other, cache.limit) == (key, limit));
        Arc::clone(&last.insert(kept.unwrap_or_else(|| (key, SampleCache::new(limit)))).1)
    }
}
