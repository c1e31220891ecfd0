//! One shard: finding or building its index, and checking it against the limits.

use std::fs::{self, File};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{self, Path, PathBuf};
use std::sync::OnceLock;

use xxhash_rust::xxh3::xxh3_64;

use super::OpenOptions;
use super::index::{self, Summary, Table};
use super::inflate::Inflater;
use super::plain::PlainFile;
use crate::cache::{self, Cache};
use crate::error::{Error, ErrorKind, Result, Thousands, name_record};
use crate::os::Stamp;
use crate::tfrecord::Compression;
use crate::tfrecord::scan::{Content, Span};
use crate::tfrecord::sniff::{not_a_tfrecord, sniff};

const INDEX_KIND: &str = "index-v1";
const INDEX_SUFFIX: &str = ".index";

/// A user's file, as it was when the dataset was opened.
#[derive(Clone)]
pub struct Source {
    /// For messages.
    pub path: PathBuf,
    /// For reading, since the working directory may change.
    pub absolute: PathBuf,
    pub stamp: Stamp,
}

impl Source {
    pub fn new(path: &Path) -> Result<Self> {
        let unreadable = |error| Error::unreadable(path, error);
        let metadata = fs::metadata(path).map_err(unreadable)?;
        if !metadata.is_file() {
            let cause = "not a regular file; records are read in any order, so save them to one";
            return Err(Error::new(ErrorKind::Invalid, path.display(), cause));
        }
        let absolute = path::absolute(path).map_err(unreadable)?;
        Ok(Self { path: path.to_owned(), absolute, stamp: Stamp::of(&metadata) })
    }

    pub fn open(&self) -> Result<File> {
        File::open(&self.absolute).map_err(|error| Error::unreadable(&self.path, error))
    }

    /// Keyed by path alone, so that a rebuilt index replaces the stale one.
    fn cached_index(&self, cache: &Cache) -> PathBuf {
        cache.entry(INDEX_KIND, xxh3_64(self.absolute.as_os_str().as_bytes()))
    }

    fn probe(&self) -> Result<u64> {
        index::probe(&self.open()?, self.stamp.len).map_err(|e| Error::unreadable(&self.path, e))
    }

    /// An index that fits this file, and where it is.
    fn find_index(&self, cache: &Cache) -> Option<(Summary, PathBuf)> {
        let cached = self.cached_index(cache);
        if let Some(summary) = Summary::read(&cached) {
            // A shard that is known to have changed gets a full scan, not a probe.
            return (summary.witness == self.stamp.version()).then_some((summary, cached));
        }
        let beside = cache::beside(&self.absolute, INDEX_SUFFIX);
        let summary = Summary::read(&beside)?;
        (summary.witness == self.probe().ok()?).then_some((summary, beside))
    }

    /// Scans `plain` and caches its index. The table is mapped from there if that worked.
    fn index(&self, plain: &File, codec: Compression, cache: &Cache) -> Result<(Summary, Table)> {
        let (summary, table) = index::build(plain, codec, self.stamp.version())
            .map_err(|error| Error::unreadable(&self.path, error))?
            .ok_or_else(|| not_a_tfrecord(&self.path, None))?;
        let path = self.cached_index(cache);
        let saved = cache.write(&path, &[&summary.to_bytes(), &table]);
        Ok((summary, saved.then(|| Table::load(&path, &summary)).flatten().unwrap_or(table)))
    }
}

/// An indexed shard. It holds no descriptor, and a plain one is not mapped until it is read.
pub struct Shard {
    pub source: Source,
    pub summary: Summary,
    pub plain: PlainFile,
    cache: Cache,
    index_path: PathBuf,
    table: OnceLock<Table>,
}

impl Shard {
    pub fn open(source: &Source, options: &OpenOptions, inflater: &Inflater) -> Result<Self> {
        let cache = &options.cache;
        let found = source.find_index(cache);
        let compression = match &found {
            Some((summary, _)) => summary.compression,
            None => sniff(&source.open()?, &source.path)?,
        };
        let plain = if compression == Compression::None {
            PlainFile::shard(source.absolute.clone(), source.stamp)
        } else {
            let expected = found.as_ref().map(|(summary, _)| summary.plain_bytes);
            let (path, file) = inflater.copy_of(source, compression, expected)?;
            PlainFile::copy(path, &file).map_err(|error| Error::unreadable(&source.path, error))?
        };
        let (summary, index_path, table) = match found {
            Some((summary, path)) => (summary, path, OnceLock::new()),
            None => {
                let file = plain.open().map_err(|error| Error::unreadable(&source.path, error))?;
                let (summary, table) = source.index(&file, compression, cache)?;
                (summary, source.cached_index(cache), table.into())
            }
        };
        let shard = Self {
            source: source.clone(),
            summary,
            plain,
            cache: cache.clone(),
            index_path,
            table,
        };
        if compression != Compression::None {
            // Later, the copy that a lost index would be rebuilt from may be gone too.
            shard.table()?;
        }
        shard.check_damage(options)?;
        shard.check_record_size(options)?;
        Ok(shard)
    }

    fn check_damage(&self, options: &OpenOptions) -> Result<()> {
        if self.summary.lost_bytes == 0 || options.tolerate_damage {
            return Ok(());
        }
        let record = self.summary.first_lost_record;
        let span = self.span(record)?;
        let cause = format!(
            "{}; copy the shard again, or use on_error=\"mask\" to read the other records",
            self.describe_loss(span)
        );
        Err(self.error(ErrorKind::Invalid, record, span, &cause))
    }

    fn check_record_size(&self, options: &OpenOptions) -> Result<()> {
        let Summary { largest_len, largest_record, .. } = self.summary;
        if largest_len <= options.max_record_bytes {
            return Ok(());
        }
        let cause = format!(
            "the record has {} bytes, more than max_record_bytes ({}); raise that limit to read it",
            Thousands(largest_len),
            Thousands(options.max_record_bytes)
        );
        Err(self.error(ErrorKind::Limit, largest_record, self.span(largest_record)?, &cause))
    }

    pub fn span(&self, record: u64) -> Result<Span> {
        Ok(self.table()?.span(record))
    }

    fn table(&self) -> Result<&Table> {
        if let Some(table) = self.table.get() {
            return Ok(table);
        }
        // Threads race to load it rather than wait, so a fork never inherits a wait for I/O.
        let table = match Table::load(&self.index_path, &self.summary) {
            Some(table) => table,
            None => match self.reindex()? {
                (summary, table) if summary.fingerprint == self.summary.fingerprint => table,
                _ => return Err(Error::new(ErrorKind::Io, self.source.path.display(), STALE)),
            },
        };
        Ok(self.table.get_or_init(|| table))
    }

    /// Scans the shard again, and leaves the new index in the cache.
    pub fn reindex(&self) -> Result<(Summary, Table)> {
        let file = self.plain.open().map_err(|e| Error::unreadable(&self.source.path, e))?;
        self.source.index(&file, self.summary.compression, &self.cache)
    }

    /// Writes the index beside the shard, and returns its path.
    pub fn export_index(&self) -> Result<PathBuf> {
        let summary = Summary { witness: self.source.probe()?, ..self.summary };
        let path = cache::beside(&self.source.absolute, INDEX_SUFFIX);
        cache::write_atomically(&path, &[&summary.to_bytes(), self.table()?])
            .map_err(|error| export_failed(&path, error))?;
        Ok(path)
    }

    pub fn describe_loss(&self, span: Span) -> String {
        let bytes = Thousands(span.end - span.start);
        match span.content {
            Content::Truncated if self.summary.compression != Compression::None => {
                "the shard is truncated or its compressed stream breaks off, so all from here on \
                 is lost"
                    .to_owned()
            }
            Content::Truncated => {
                format!("the shard is truncated within this record, whose {bytes} bytes are lost")
            }
            _ => format!("the length field is damaged (bad CRC), so {bytes} bytes are lost"),
        }
    }

    pub fn error(&self, kind: ErrorKind, record: u64, span: Span, cause: &str) -> Error {
        Error::new(kind, name_record(&self.source.path, record, span.start), cause)
    }
}

/// What to say when a shard turns out not to be the one that was indexed.
pub const STALE: &str = "the shard has changed since it was indexed; open the dataset again";

pub fn export_failed(path: &Path, error: io::Error) -> Error {
    let cause = format_args!("cannot be written: {error}; the shards' folder must be writable");
    Error::new(ErrorKind::Io, path.display(), cause)
}
