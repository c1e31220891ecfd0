//! One indexed file, as a [`RecordSource`].

use std::borrow::Cow;
use std::io::Write;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use infeed_runtime::Thousands;
use infeed_storage::{
    Cache, Compression, Error, ErrorKind, InPlace, LEAVE_ALONE, Object, Result, StoredFile,
};

use super::framing::Framing;
use super::index::{Summary, Table};
use super::indexing::{self, Index};
use crate::place::name_record;
use crate::span::{Content, Flaw, Span};
use crate::{Extent, Format, OpenOptions, RecordSource};

/// The MiB downloaded ahead when a remote shard must be scanned again.
const RESCAN_MIB_AHEAD: usize = 4;

/// An indexed shard. It holds no descriptor, and a plain one is not mapped until it is read.
pub struct Shard {
    file: StoredFile,
    /// The records: the file itself, its inflated copy or `in_place`.
    plain: Arc<dyn Object>,
    in_place: Option<Arc<InPlace>>,
    summary: Summary,
    cache: Cache,
    index_path: PathBuf,
    table: OnceLock<Table>,
    /// Whether a scan has shown that the table cannot be had, which spares each record another.
    is_stale: AtomicBool,
}

impl Shard {
    /// Checks the shard against the limits.
    pub fn new(
        file: &StoredFile,
        plain: Arc<dyn Object>,
        in_place: Option<Arc<InPlace>>,
        index: Index,
        options: &OpenOptions,
    ) -> Result<Self> {
        let shard = Self {
            file: file.clone(),
            plain,
            in_place,
            summary: index.summary,
            cache: options.cache.clone(),
            index_path: index.path,
            table: index.table.map_or_else(OnceLock::new, OnceLock::from),
            is_stale: AtomicBool::new(false),
        };
        if !Arc::ptr_eq(&shard.plain, file.object()) || file.is_remote() {
            // Later, rebuilding a lost index would be slow, or its copy gone too.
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
        options.check_record_len(largest_len, || {
            name_record(
                self.file.path(),
                largest_record,
                self.span(largest_record).ok().map(|it| it.start),
            )
        })
    }

    fn span(&self, record: u64) -> Result<Span> {
        Ok(self.table()?.span(self.summary.framing, record))
    }

    fn table(&self) -> Result<&Table> {
        if let Some(table) = self.table.get() {
            return Ok(table);
        }
        let stale = || Error::new(ErrorKind::Io, self.file.path().display(), STALE);
        if self.is_stale.load(Relaxed) {
            return Err(stale());
        }
        // Threads race to load it rather than wait, so a fork never inherits a wait for I/O.
        let table = match Table::load(&self.index_path, &self.summary) {
            Some(table) => table,
            None => match self.reindex()? {
                Some(Index { summary, table: Some(table), .. })
                    if summary
                        == (Summary { shard_version: summary.shard_version, ..self.summary }) =>
                {
                    table
                }
                _ => {
                    self.is_stale.store(true, Relaxed);
                    return Err(stale());
                }
            },
        };
        Ok(self.table.get_or_init(|| table))
    }

    /// Scans the shard again, and leaves the new index in the cache.
    fn reindex(&self) -> Result<Option<Index>> {
        let mut plain =
            self.plain.stream(RESCAN_MIB_AHEAD).map_err(|it| self.file.unreadable(it))?;
        let form = (self.summary.framing, self.summary.compression);
        indexing::build(&self.file, &mut *plain, form, &self.cache)
    }

    fn describe_loss(&self, span: Span) -> String {
        let bytes = Thousands(span.end - span.start);
        match span.content {
            Content::Truncated if self.summary.compression != Compression::None => {
                "the shard is truncated or its compressed stream breaks off, so all from here on \
                 is lost"
                    .to_owned()
            }
            Content::Truncated => match self.summary.framing.format() {
                Format::Arrayrecord => {
                    "the file ends before its footer, so it is truncated, or is a plain Riegeli file"
                        .to_owned()
                }
                _ => format!(
                    "the shard is truncated within this record, whose {bytes} bytes are lost"
                ),
            },
            _ if self.summary.framing == Framing::Tfrecord => {
                format!("the length field is damaged (bad CRC), so {bytes} bytes are lost")
            }
            _ => format!("a header is damaged or overwritten with zeros, so {bytes} bytes are lost"),
        }
    }

    /// An offset in our copy of a file would mean nothing in the file.
    fn offset_of(&self, span: Span) -> Option<u64> {
        (self.summary.framing != Framing::Regrouped).then_some(span.start)
    }

    fn error(&self, kind: ErrorKind, record: u64, span: Span, cause: &str) -> Error {
        Error::new(kind, name_record(self.file.path(), record, self.offset_of(span)), cause)
    }
}

impl RecordSource for Shard {
    fn format(&self) -> Format {
        self.summary.framing.format()
    }

    fn file(&self) -> &StoredFile {
        &self.file
    }

    fn summary(&self) -> crate::Summary {
        let Summary { records, fingerprint, largest_len, lost_bytes, compression, .. } =
            self.summary;
        crate::Summary {
            records,
            fingerprint,
            largest_record: largest_len,
            lost_bytes,
            compression,
        }
    }

    fn object(&self) -> &Arc<dyn Object> {
        &self.plain
    }

    fn extent(&self, record: u64) -> Result<Extent> {
        let span = self.span(record)?;
        let end = if let Content::Record(_) = span.content { span.end } else { span.start };
        // A mapped index can be cut short under us, and then holds zeros.
        let range = span.start..end.max(span.start);
        let range = range.start.min(self.plain.size())..range.end.min(self.plain.size());
        Ok(Extent { range, len: span.len, checksum: span.checksum() })
    }

    fn payload<'a>(&self, record: u64, bytes: &'a [u8]) -> Option<Cow<'a, [u8]>> {
        let span = self.table.get()?.span(self.summary.framing, record);
        let Content::Record(_) = span.content else { return None };
        self.summary.framing.payload(span, bytes).ok()
    }

    fn explain(&self, record: u64, bytes: &[u8]) -> Error {
        let span = match self.span(record) {
            Ok(span) => span,
            Err(error) => return error,
        };
        let error = |kind, cause: &str| self.error(kind, record, span, cause);
        if !matches!(span.content, Content::Record(_)) {
            return error(ErrorKind::Damaged, &self.describe_loss(span));
        }
        if self.plain.was_modified() {
            return error(
                ErrorKind::Io,
                &format!("the shard was rewritten while in use; {LEAVE_ALONE}"),
            );
        }
        match self.summary.framing.payload(span, bytes) {
            Err(Flaw::Damaged(cause)) => error(ErrorKind::Damaged, &cause),
            // With a new index, opening again will work.
            _ => self.reindex().err().unwrap_or_else(|| error(ErrorKind::Io, STALE)),
        }
    }

    fn export_index(&self) -> Result<Vec<PathBuf>> {
        let summary = Summary { shard_version: indexing::probe(&self.file)?, ..self.summary };
        let table = self.table()?;
        let index = self.file.export(indexing::SUFFIX, |file| {
            file.write_all(&summary.to_bytes())?;
            file.write_all(table)
        });
        [index].into_iter().chain(self.in_place.as_deref().map(InPlace::export)).collect()
    }
}

/// What to say when a shard turns out not to be the one that was indexed.
const STALE: &str = "the shard has changed since it was indexed; open the dataset again";
