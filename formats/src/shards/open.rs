//! Opening one shard: finding its index, or else building it.

use std::path::PathBuf;

use super::OpenOptions;
use super::checkpoints::{CheckpointWriter, Checkpoints};
use super::index::{self, Summary, Table};
use super::inflate::Inflater;
use super::plain::PlainFile;
use super::progress::Progress;
use super::shard::{Access, INDEX_SUFFIX, Shard};
use super::source::{Home, Source};
use crate::cache::{self, Cache};
use crate::error::{Error, ErrorKind, Result};
use crate::stream::{FileStream, Stream};
use crate::tfrecord::Compression;
use crate::tfrecord::inflating::Inflating;
use crate::tfrecord::sniff::{not_a_tfrecord, sniff};

const INDEX_KIND: &str = "index-v1";
const CHECKPOINTS_KIND: &str = "checkpoints-v1";
/// The MiB that all scans of a dataset download ahead, between them.
const PIECES_AHEAD: usize = 32;

/// Opens the shards of one dataset.
pub struct Opener<'a> {
    options: &'a OpenOptions,
    inflater: Inflater<'a>,
    progress: Progress,
    pieces_ahead: usize,
}

/// An index and its file. The table is left out if it can wait until the first read.
pub struct Index {
    pub summary: Summary,
    pub path: PathBuf,
    pub table: Option<Table>,
}

impl<'a> Opener<'a> {
    pub fn new(options: &'a OpenOptions, dataset: &'a [Source]) -> Self {
        Self {
            options,
            inflater: Inflater::new(options, dataset),
            progress: Progress::new(dataset.iter().map(Source::len).sum()),
            pieces_ahead: (PIECES_AHEAD / dataset.len().max(1)).max(1),
        }
    }

    pub fn open(&self, source: &Source) -> Result<Shard> {
        let (access, index) = match self.find_in_place(source) {
            Some(found) => found,
            None => self.find_or_build(source)?,
        };
        Shard::new(source, access, index, self.options)
    }

    fn find_or_build(&self, source: &Source) -> Result<(Access, Index)> {
        let (cache, unreadable) = (&self.options.cache, |error| source.unreadable(error));
        let found = find(source, cache);
        let compression = match &found {
            Some(index) => index.summary.compression,
            None => sniff(&mut *source.open(0).map_err(unreadable)?, &source.path)?,
        };
        let stored = || Ok(self.progress.following(source.open(self.pieces_ahead)?));
        let access = match (compression, &source.home) {
            (Compression::None, Home::File(stamp)) => {
                Access::File(PlainFile::shard(source.absolute.clone(), *stamp))
            }
            (Compression::None, Home::Object(..)) => Access::Object,
            _ if self.options.inflate_in_place => {
                return self.build_in_place(source, stored().map_err(unreadable)?, compression);
            }
            _ => {
                let expected = found.as_ref().map(|index| index.summary.plain_bytes);
                let (path, file) = self.inflater.copy_of(source, &stored, compression, expected)?;
                Access::File(PlainFile::copy(path, &file).map_err(unreadable)?)
            }
        };
        if let Some(index) = found {
            self.progress.skip(source.len());
            return Ok((access, index));
        }
        let plain = match &access {
            Access::File(copy) if compression != Compression::None => {
                copy.open().and_then(FileStream::boxed)
            }
            _ => stored(),
        };
        let index = build(source, &mut *plain.map_err(unreadable)?, compression, false, cache)?;
        Ok((access, index))
    }

    fn find_in_place(&self, source: &Source) -> Option<(Access, Index)> {
        if !self.options.inflate_in_place {
            return None;
        }
        let path = cached_index(source, true, &self.options.cache);
        let summary = Summary::read(&path).filter(|it| {
            it.witness == source.version() && it.plain_bytes <= self.options.max_inflated_bytes
        })?;
        let checkpoints = Checkpoints::load(&self.checkpoints_path(source), source.version())?;
        let table = Some(Table::load(&path, &summary)?);
        self.progress.skip(source.len());
        Some((Access::Compressed(checkpoints), Index { summary, path, table }))
    }

    /// One pass gives both the records' places and the checkpoints.
    fn build_in_place(
        &self,
        source: &Source,
        stored: Box<dyn Stream + '_>,
        compression: Compression,
    ) -> Result<(Access, Index)> {
        let (cache, path) = (&self.options.cache, self.checkpoints_path(source));
        let limit = self.options.max_inflated_bytes;
        let mut scanned = None;
        let written = cache::replace(&path, |file| {
            let mut writer = CheckpointWriter::new(file);
            let mut offer = |checkpoint, history: &[u8]| writer.offer(checkpoint, history);
            let mut plain =
                Inflating::new(stored, compression).at_most(limit).observed_by(&mut offer);
            let index = build(source, &mut plain, compression, true, cache);
            let is_too_large = plain.is_past_limit();
            drop(plain);
            match scanned.insert(if is_too_large {
                Err(super::inflate::too_large(source, limit))
            } else {
                index
            }) {
                Ok(_) => writer.finish(source.version()),
                Err(_) => Err(std::io::ErrorKind::Other.into()),
            }
        });
        let index = scanned.transpose()?;
        let checkpoints = written.and_then(|()| {
            Checkpoints::load(&path, source.version())
                .ok_or_else(|| std::io::Error::other("they vanished"))
        });
        let checkpoints = checkpoints.map_err(|error| {
            let cause = format_args!(
                "its checkpoints cannot be kept in the cache in {}: {error}; set INFEED_CACHE to a \
                 writable folder with room for a sixteenth of the inflated dataset",
                cache.path().display()
            );
            Error::new(ErrorKind::Io, source.path.display(), cause)
        })?;
        Ok((Access::Compressed(checkpoints), index.expect("checkpoints are written by a scan")))
    }

    fn checkpoints_path(&self, source: &Source) -> PathBuf {
        self.options.cache.entry(CHECKPOINTS_KIND, source.key(0))
    }
}

/// Keyed by path, so that a rebuilt index replaces the stale one. A damaged stream may end at
/// another byte when read in place than in its copy, so each way has its own index.
fn cached_index(source: &Source, is_in_place: bool, cache: &Cache) -> PathBuf {
    cache.entry(INDEX_KIND, source.key(is_in_place.into()))
}

/// An index that fits this shard.
fn find(source: &Source, cache: &Cache) -> Option<Index> {
    let cached = cached_index(source, false, cache);
    let stale = match Summary::read(&cached) {
        Some(summary) if summary.witness == source.version() => {
            return Some(Index { summary, path: cached, table: None });
        }
        stale => stale,
    };
    // A shard that is known to have changed is not trusted to a probe, unless its index changed too.
    let fits = |summary: &Summary| {
        stale.is_none_or(|stale| stale.fingerprint != summary.fingerprint)
            && source.open(0).and_then(|mut it| index::probe(&mut *it)).ok()
                == Some(summary.witness)
    };
    let Home::Object(object, _) = &source.home else {
        let path = source.beside(INDEX_SUFFIX);
        let summary = Summary::read(&path).filter(|it| stale.is_none() && fits(it))?;
        return Some(Index { summary, path, table: None });
    };
    let (summary, table) = index::parse(&object.beside(INDEX_SUFFIX).read(None).wait().ok()?)?;
    fits(&summary)
        .then(|| save(Summary { witness: source.version(), ..summary }, table, cached, cache))
}

/// Scans `plain`, which is the shard once inflated, and caches its index.
pub fn build(
    source: &Source,
    plain: &mut dyn Stream,
    compression: Compression,
    is_in_place: bool,
    cache: &Cache,
) -> Result<Index> {
    let (summary, table) = index::build(plain, compression, source.version())
        .map_err(|error| source.unreadable(error))?
        .ok_or_else(|| not_a_tfrecord(&source.path, None))?;
    Ok(save(summary, table, cached_index(source, is_in_place, cache), cache))
}

/// The table is mapped from the cache if it could be written there.
fn save(summary: Summary, table: Table, path: PathBuf, cache: &Cache) -> Index {
    let is_saved = cache.write(&path, &[&summary.to_bytes(), &table]);
    let table = is_saved.then(|| Table::load(&path, &summary)).flatten().unwrap_or(table);
    Index { summary, path, table: Some(table) }
}
