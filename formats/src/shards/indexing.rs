//! Finding a shard's index, in the cache or beside the shard, or else building it.

use std::path::PathBuf;

use super::index::{self, Summary, Table};
use super::source::{Home, Source};
use crate::cache::Cache;
use crate::error::Result;
use crate::stream::Stream;
use crate::tfrecord::Compression;
use crate::tfrecord::sniff::not_a_tfrecord;

const KIND: &str = "index-v1";
pub const SUFFIX: &str = ".index";

/// An index and its file. The table is left out if it can wait until the first read.
pub struct Index {
    pub summary: Summary,
    pub path: PathBuf,
    pub table: Option<Table>,
}

/// An index that fits this shard.
pub fn find(source: &Source, cache: &Cache) -> Option<Index> {
    let cached = cached(source, cache);
    let stale = Summary::read(&cached);
    if let Some(summary) = stale.filter(|summary| summary.witness == source.version()) {
        return Some(Index { summary, path: cached, table: None });
    }
    // A probe can miss a change, so it cannot vouch for an index that is known to be stale.
    let fits = |summary: &Summary| {
        stale.is_none_or(|stale| stale.fingerprint != summary.fingerprint)
            && (summary.compression != Compression::None || summary.plain_bytes == source.len())
            && probe(source).is_ok_and(|probe| probe == summary.witness)
    };
    match &source.home {
        Home::File(_) if stale.is_some() => None,
        Home::File(_) => {
            let path = source.beside(SUFFIX);
            Some(Index { summary: Summary::read(&path).filter(fits)?, path, table: None })
        }
        Home::Object(object, _) => {
            let bytes = object.beside(SUFFIX).read(None).wait().ok()?;
            let (summary, table) = index::parse(&bytes).filter(|(summary, _)| fits(summary))?;
            Some(save(Summary { witness: source.version(), ..summary }, table, cached, cache))
        }
    }
}

/// Scans `plain`, which is the shard once inflated, and caches its index.
pub fn build(
    source: &Source,
    plain: &mut dyn Stream,
    compression: Compression,
    cache: &Cache,
) -> Result<Index> {
    let (summary, table) = index::build(plain, compression, source.version())
        .map_err(|error| source.unreadable(error))?
        .ok_or_else(|| not_a_tfrecord(&source.path, None))?;
    Ok(save(summary, table, cached(source, cache), cache))
}

/// What ties an exported index to its shard.
pub fn probe(source: &Source) -> Result<u64> {
    let probe = source.open(0).and_then(|mut stored| index::probe(&mut *stored));
    probe.map_err(|error| source.unreadable(error))
}

/// Keyed by path alone, so that a rebuilt index replaces the stale one.
fn cached(source: &Source, cache: &Cache) -> PathBuf {
    cache.entry(KIND, source.key(0))
}

/// The table is mapped from the cache if it could be written there.
fn save(summary: Summary, table: Table, path: PathBuf, cache: &Cache) -> Index {
    let is_saved = cache.write(&path, &[&summary.to_bytes(), &table]);
    let table = is_saved.then(|| Table::load(&path, &summary)).flatten().unwrap_or(table);
    Index { summary, path, table: Some(table) }
}
