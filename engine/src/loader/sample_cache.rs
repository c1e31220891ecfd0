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

/// What an entry takes beside its contents, in the table and in the allocator.
const ENTRY_OVERHEAD: usize = 200;

pub(crate) struct SampleCache {
    limit: usize,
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
    /// Room for an entry with this many bytes, if there is that much left.
    pub(super) fn reserve(&self, bytes: usize) -> Option<Room> {
        let bytes = bytes.saturating_add(ENTRY_OVERHEAD);
        let add = |used: usize| used.checked_add(bytes).filter(|&sum| sum <= self.limit);
        self.used.fetch_update(Relaxed, Relaxed, add).ok()?;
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
        let spare = self.bytes.saturating_sub(bytes + ENTRY_OVERHEAD);
        self.bytes -= spare;
        self.used.fetch_sub(spare, Relaxed);
    }
}

impl Drop for Room {
    fn drop(&mut self) {
        self.used.fetch_sub(self.bytes, Relaxed);
    }
}

/// A pipeline's cache, which outlives its loaders, with the process and shards that it is for.
#[derive(Default)]
pub(crate) struct LastCache(Mutex<Option<((u32, u64), Arc<SampleCache>)>>);

impl LastCache {
    /// The last cache, or an empty one if the shards, whose digest this is, or the limit differ.
    pub(crate) fn get(&self, shards: u64, limit: usize) -> Arc<SampleCache> {
        // A forked child starts afresh: a thread that it lacks may hold the entries' lock.
        let key = (process::id(), shards);
        let empty =
            || Arc::new(SampleCache { limit, used: <_>::default(), entries: <_>::default() });
        let Some(mut last) = self.0.try_lock() else { return empty() };
        let kept = last.take().filter(|(other, cache)| (*other, cache.limit) == (key, limit));
        Arc::clone(&last.insert(kept.unwrap_or_else(|| (key, empty()))).1)
    }
}
