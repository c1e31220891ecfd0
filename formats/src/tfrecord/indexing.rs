//! Finding a shard's index, in the cache or beside the shard, or else building it.

use std::path::PathBuf;

use infeed_storage::{Cache, Compression, Kind, Result, StoredFile, Stream};

use super::index::{self, Summary, Table};
use super::sniff::not_a_tfrecord;

pub const SUFFIX: &str = ".index";

/// An index and its file. The table is left out if it can wait until the first read.
pub struct Index {
    pub summary: Summary,
    pub path: PathBuf,
    pub table: Option<Table>,
}

/// An index that fits this shard.
pub fn find(file: &StoredFile, cache: &Cache) -> Option<Index> {
    let cached = cached(file, cache);
    let stale = Summary::read(&cached);
    if let Some(summary) = stale.filter(|summary| summary.shard_version == file.version()) {
        return Some(Index { summary, path: cached, table: None });
    }
    // A probe can miss a change, so it cannot vouch for an index that is known to be stale.
    let fits = |summary: &Summary| {
        stale.is_none_or(|stale| stale.fingerprint != summary.fingerprint)
            && (summary.compression != Compression::None || summary.plain_bytes == file.size())
            && probe(file).is_ok_and(|probe| probe == summary.shard_version)
    };
    if let Some(download) = file.request_beside(SUFFIX, None) {
        let bytes = download().ok()?;
        let (summary, table) = index::parse(&bytes).filter(|(summary, _)| fits(summary))?;
        return Some(save(
            Summary { shard_version: file.version(), ..summary },
            table,
            cached,
            cache,
        ));
    }
    let path = stale.is_none().then(|| file.beside(SUFFIX))?;
    Some(Index { summary: Summary::read(&path).filter(fits)?, path, table: None })
}

/// Scans `plain`, which is the shard once inflated, and caches its index.
pub fn build(
    file: &StoredFile,
    plain: &mut dyn Stream,
    compression: Compression,
    cache: &Cache,
) -> Result<Index> {
    let (summary, table) = index::build(plain, compression, file.version())
        .map_err(|error| file.unreadable(error))?
        .ok_or_else(|| not_a_tfrecord(file.path(), None))?;
    Ok(save(summary, table, cached(file, cache), cache))
}

/// What ties an exported index to its shard.
pub fn probe(file: &StoredFile) -> Result<u64> {
    let probe = file.object().stream(0).and_then(|mut stored| index::probe(&mut *stored));
    probe.map_err(|error| file.unreadable(error))
}

/// Keyed by path alone, so that a rebuilt index replaces the stale one.
fn cached(file: &StoredFile, cache: &Cache) -> PathBuf {
    cache.entry(Kind::Index, file.key(0))
}

/// The table is mapped from the cache if it could be written there.
fn save(summary: Summary, table: Table, path: PathBuf, cache: &Cache) -> Index {
    let is_saved = cache.write(&path, &[&summary.to_bytes(), &table]);
    let table = is_saved.then(|| Table::load(&path, &summary)).flatten().unwrap_or(table);
    Index { summary, path, table: Some(table) }
}
