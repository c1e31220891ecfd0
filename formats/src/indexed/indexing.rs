//! Finding a shard's index, in the cache or beside the shard, or else building it.

use std::io;
use std::path::PathBuf;

use infeed_storage::{Cache, Compression, Error, ErrorKind, Kind, Result, StoredFile, Stream};

use super::framing::Framing;
use super::index::{self, Summary, Table};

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
            && ((summary.framing, summary.compression) != (Framing::Tfrecord, Compression::None)
                || summary.plain_bytes == file.size())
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

/// Scans `plain`, which is the shard once inflated, and caches its index. `None` if it has another
/// framing.
pub fn build(
    file: &StoredFile,
    plain: &mut dyn Stream,
    form: (Framing, Compression),
    cache: &Cache,
) -> Result<Option<Index>> {
    let built = index::build(plain, form, file.version()).map_err(|it| failed_scan(file, it))?;
    Ok(built.map(|(summary, table)| save(summary, table, cached(file, cache), cache)))
}

/// Tells a scan's [refusal](crate::span::refusal) from a failure of the storage.
pub fn failed_scan(file: &StoredFile, error: io::Error) -> Error {
    match error.kind() == io::ErrorKind::Unsupported && error.raw_os_error().is_none() {
        true => Error::new(ErrorKind::Invalid, file.path().display(), error),
        false => file.unreadable(error),
    }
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
