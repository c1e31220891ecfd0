//! One indexed shard, checked against the limits.

use std::io::Write;
use std::path::PathBuf;
use std::sync::OnceLock;

use super::checkpoints::Checkpoints;
use super::index::{Summary, Table};
use super::indexing::{self, Index};
use super::plain::PlainFile;
use super::source::{Home, Source};
use super::{OpenOptions, in_place};
use crate::cache::Cache;
use crate::error::{Error, ErrorKind, Result, Thousands, name_record};
use crate::stream::Stream;
use crate::tfrecord::Compression;
use crate::tfrecord::inflating::Inflating;
use crate::tfrecord::scan::{Content, Span};

/// The MiB downloaded ahead when a remote shard must be scanned again.
const RESCAN_PIECES: usize = 4;

/// How a shard's records are reached.
pub enum Access {
    /// In a local file: the shard itself, or its inflated copy.
    File(PlainFile),
    /// By range requests.
    Object,
    /// By inflating from the nearest checkpoint.
    Compressed(Checkpoints),
}

/// An indexed shard. It holds no descriptor, and a plain one is not mapped until it is read.
pub struct Shard {
    pub source: Source,
    pub summary: Summary,
    pub access: Access,
    cache: Cache,
    index_path: PathBuf,
    table: OnceLock<Table>,
}

impl Shard {
    pub fn new(
        source: &Source,
        access: Access,
        index: Index,
        options: &OpenOptions,
    ) -> Result<Self> {
        let shard = Self {
            source: source.clone(),
            summary: index.summary,
            access,
            cache: options.cache.clone(),
            index_path: index.path,
            table: index.table.map_or_else(OnceLock::new, OnceLock::from),
        };
        if shard.summary.compression != Compression::None || shard.is_remote() {
            // Later, rebuilding a lost index would be slow, or its copy gone too.
            shard.table()?;
        }
        shard.check_damage(options)?;
        shard.check_record_size(options)?;
        Ok(shard)
    }

    /// Whether reading a record takes a request.
    pub fn is_remote(&self) -> bool {
        matches!(self.source.home, Home::Object(..)) && !matches!(self.access, Access::File(_))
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
                Index { summary, table: Some(table), .. }
                    if summary == (Summary { witness: summary.witness, ..self.summary }) =>
                {
                    table
                }
                _ => return Err(Error::new(ErrorKind::Io, self.source.path.display(), STALE)),
            },
        };
        Ok(self.table.get_or_init(|| table))
    }

    /// Scans the shard again, and leaves the new index in the cache.
    pub fn reindex(&self) -> Result<Index> {
        let compression = self.summary.compression;
        let plain = match &self.access {
            Access::File(file) => file.stream(),
            Access::Object => self.source.open(RESCAN_PIECES),
            Access::Compressed(_) => (self.source.open(RESCAN_PIECES)).map(|stored| {
                Box::new(Inflating::new(stored, compression)) as Box<dyn Stream + '_>
            }),
        };
        let mut plain = plain.map_err(|error| self.source.unreadable(error))?;
        indexing::build(&self.source, &mut *plain, compression, &self.cache)
    }

    /// Writes the index and any checkpoints beside the shard, and returns their paths.
    pub fn export_index(&self) -> Result<Vec<PathBuf>> {
        let summary = Summary { witness: indexing::probe(&self.source)?, ..self.summary };
        let table = self.table()?;
        let mut paths = vec![self.source.export(indexing::SUFFIX, |file| {
            file.write_all(&summary.to_bytes())?;
            file.write_all(table)
        })?];
        if let Access::Compressed(checkpoints) = &self.access {
            paths.push(
                self.source
                    .export(in_place::SUFFIX, |file| file.write_all(checkpoints.as_bytes()))?,
            );
        }
        Ok(paths)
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
