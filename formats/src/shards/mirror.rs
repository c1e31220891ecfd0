//! The disk cache: records of remote shards, kept as they are downloaded.
//!
//! Each shard has a sparse file: a byte for each record that says whether it is there, then the
//! plain shard. A shard gets one only if all of it would fit, so the cap holds whatever is read,
//! and nothing of the running dataset is evicted, which shuffled epochs would only fetch again.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use super::ShardSet;
use super::shard::Shard;
use crate::cache::Cache;
use crate::tfrecord::frame;
use crate::tfrecord::scan::Span;

const KIND: &str = "downloads-v1";
/// Another dataset's file is in use if it was touched this lately: training and validation loaders
/// must not evict each other at every turn.
const IN_USE: Duration = Duration::from_secs(3600);

/// One shard's file.
#[derive(Clone)]
pub struct Mirror {
    path: PathBuf,
    records: u64,
    cache: Cache,
}

impl Mirror {
    /// The file of each shard that is remote and fits within `limit` bytes with all the others.
    pub fn of_each(set: &ShardSet, cache: &Cache, limit: u64) -> Vec<Option<Self>> {
        let wanted = set.shards().iter().map(|info| Self::with_len(&info.shard, cache)).collect();
        admit(wanted, &cache.path().join(KIND), limit).unwrap_or_else(|error| {
            cache.warn_unwritable(&error);
            vec![None; set.shards().len()]
        })
    }

    fn with_len(shard: &Shard, cache: &Cache) -> Option<(Self, u64)> {
        if !shard.is_remote() {
            return None;
        }
        let path = cache.entry(KIND, shard.source.key(shard.source.version()));
        let records = shard.summary.records;
        Some((Self { path, records, cache: cache.clone() }, records + shard.summary.plain_bytes))
    }

    pub fn holds(&self, mut records: impl Iterator<Item = u64>) -> bool {
        File::open(&self.path).is_ok_and(|file| {
            let mut mark = [0];
            records.all(|record| file.read_exact_at(&mut mark, record).is_ok() && mark == [1])
        })
    }

    /// The records with their frames, if all are there and intact.
    pub fn read(&self, records: &[(u64, Span)]) -> Option<Vec<Vec<u8>>> {
        let file = File::open(&self.path).ok()?;
        let read = |&(_, span): &(u64, Span)| {
            let mut bytes = crate::os::zeroed((span.end - span.start) as usize).ok()?;
            file.read_exact_at(&mut bytes, self.range(span).start).ok()?;
            frame::payload(&bytes, span.checksum()).is_some().then_some(bytes)
        };
        records.iter().map(read).collect()
    }

    pub fn write(&self, records: &[(u64, Span)], frames: &[Vec<u8>]) {
        // A file that was evicted stays away.
        let Ok(file) = File::options().write(true).open(&self.path) else { return };
        let written = records.iter().zip(frames).try_for_each(|(&(record, span), bytes)| {
            file.write_all_at(bytes, self.range(span).start)?;
            file.write_all_at(&[1], record)
        });
        if let Err(error) = written {
            self.cache.warn_unwritable(&error);
        }
    }

    fn range(&self, span: Span) -> Range<u64> {
        self.records + span.start..self.records + span.end
    }
}

/// Creates the files that fit, evicting the least recently used of other datasets to make room.
fn admit(
    wanted: Vec<Option<(Mirror, u64)>>,
    folder: &Path,
    limit: u64,
) -> io::Result<Vec<Option<Mirror>>> {
    fs::create_dir_all(folder)?;
    let lock = File::open(folder)?;
    lock.lock()?;
    let own: HashSet<_> = wanted.iter().flatten().map(|(mirror, _)| mirror.path.clone()).collect();
    let files = fs::read_dir(folder).into_iter().flatten().filter_map(|entry| {
        let (path, metadata) = entry.and_then(|it| Ok((it.path(), it.metadata()?))).ok()?;
        Some((metadata.modified().ok()?, metadata.len(), path))
    });
    let mut idle: Vec<_> = files.filter(|(.., path)| !own.contains(path)).collect();
    let mut used: u64 = idle.iter().map(|(_, len, _)| len).sum();
    idle.retain(|(time, ..)| time.elapsed().is_ok_and(|age| age > IN_USE));
    idle.sort_by(|a, b| b.cmp(a));

    let mut seen = HashSet::new();
    let mut admit = |(mirror, len): (Mirror, u64)| {
        // What is there counts like the rest, since the limit may have been lowered.
        if !seen.insert(mirror.path.clone()) {
            return Ok(mirror.path.exists().then_some(mirror));
        }
        while used + len > limit
            && len <= limit
            && let Some((_, len, path)) = idle.pop()
        {
            used -= fs::remove_file(path).map_or(0, |()| len);
        }
        if used + len > limit {
            let _ = fs::remove_file(&mirror.path);
            return Ok(None);
        }
        let file = File::options().write(true).create(true).truncate(false).open(&mirror.path)?;
        file.set_len(len)?;
        let _ = file.set_modified(SystemTime::now());
        used += len;
        Ok(Some(mirror))
    };
    let admitted = wanted.into_iter().map(|wanted| wanted.map_or(Ok(None), &mut admit)).collect();
    // Closing would not do: a forked child keeps the lock alive.
    let _ = lock.unlock();
    admitted
}
