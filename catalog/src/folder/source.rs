//! A listed folder, as a [`RecordSource`].

use std::borrow::Cow;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::{fs, io};

use infeed_formats::spliced::{Filler, Hole, Holes, Spliced};
use infeed_formats::{Example, Extent, Format, OpenOptions, RecordSource, Schema, Summary};
use infeed_runtime::warn;
use infeed_storage::{
    Access, Error, ErrorKind, IoMode, LEAVE_ALONE, Object, Result, StoredFile, is_url,
};

use super::index::{Header, Index};
use crate::blob::{Blob, Blobs};

pub struct Folder {
    file: StoredFile,
    records: Arc<Spliced>,
    files: Arc<Files>,
    header: Header,
    has_doubted: AtomicBool,
}

struct Files {
    blobs: Blobs,
    is_remote: bool,
    /// The listing in the cache.
    entry: PathBuf,
}

impl Holes for Files {
    fn access(&self, _: IoMode) -> Access {
        Access { is_remote: self.is_remote, ..Access::default() }
    }

    fn start(self: Arc<Self>, holes: &mut dyn Iterator<Item = Hole>) -> Filler {
        let blobs = holes
            .take_while(|_| self.is_remote)
            .filter_map(|hole| Blob::at(hole.address, hole.len));
        let request =
            |blob: Blob| is_url(self.blobs.path_of(&blob)).then(|| self.blobs.request(&blob));
        let mut downloads = blobs.map(request).collect::<Vec<_>>().into_iter();
        Box::new(move |hole, out| {
            let blob = Blob::at(hole.address, hole.len).ok_or(io::ErrorKind::InvalidData)?;
            let read = match downloads.next().flatten() {
                Some(download) => download().map(|pieces| out.extend(&pieces[0])),
                None => self.blobs.append(&blob, out),
            };
            read.map_err(|error| self.explain(&blob, error))
        })
    }
}

impl Files {
    fn explain(&self, blob: &Blob, error: io::Error) -> io::Error {
        let name = &blob.name;
        match error.kind() {
            io::ErrorKind::InvalidData => return error,
            // It could not be found when it was listed either.
            io::ErrorKind::NotFound if (blob.len, blob.stamp) == (0, 0) => {
                return io::Error::new(
                    io::ErrorKind::InvalidData,
                    "it is a link to a file that is not there",
                );
            }
            // A file that is edited in place leaves the times of its folders as they were.
            _ => drop(fs::remove_file(&self.entry)),
        }
        match error.kind() {
            io::ErrorKind::NotFound => {
                io::Error::other(format!("{name} vanished while in use; {LEAVE_ALONE}"))
            }
            kind => io::Error::new(kind, format!("{name}: {error}")),
        }
    }
}

impl Folder {
    pub fn new(path: &Path, Index { table, header, blobs, entry }: Index) -> Self {
        let files = Arc::new(Files { is_remote: blobs.is_remote(), blobs, entry });
        let records = Arc::new(Spliced::new(table, Arc::clone(&files) as _));
        let file = StoredFile::of(path, header.version, Arc::clone(&records) as _);
        Self { file, records, files, header, has_doubted: false.into() }
    }

    pub fn check(&self, options: &OpenOptions) -> Result<()> {
        options.check_record_len(self.summary().largest_record, || {
            self.name(self.records.table().largest())
        })
    }

    /// A record goes by its first file.
    fn name(&self, record: u64) -> String {
        let mut holes = self.records.table().parts(record).filter_map(|(_, hole)| hole);
        let first = holes.next().and_then(|hole| Blob::at(hole.address, hole.len));
        first.map_or_else(
            || format!("{}, record {record}", self.file.path().display()),
            |it| self.files.blobs.describe(&it),
        )
    }

    fn annotated<'a>(&self, record: u64, bytes: &'a [u8]) -> Result<Cow<'a, [u8]>, String> {
        let Some(annotations) = &self.header.annotations else { return Ok(bytes.into()) };
        let findings = annotations.examine(&Example::parse(bytes).map_err(|it| it.to_string())?)?;
        if let Some(doubt) = findings.doubt.filter(|_| !self.has_doubted.swap(true, Relaxed)) {
            warn(&format!("{}, and perhaps others: {doubt}", self.name(record)));
        }
        Ok(if findings.features.is_empty() {
            bytes.into()
        } else {
            [bytes, &findings.features.encode()].concat().into()
        })
    }
}

impl RecordSource for Folder {
    fn format(&self) -> Format {
        Format::Folder
    }

    fn file(&self) -> &StoredFile {
        &self.file
    }

    fn summary(&self) -> Summary {
        self.records.table().summary()
    }

    fn schema(&self) -> Option<&Schema> {
        Some(&self.header.schema)
    }

    fn object(&self) -> &Arc<dyn Object> {
        self.file.object()
    }

    fn extent(&self, record: u64) -> Result<Extent> {
        Ok(self.records.table().extent(record))
    }

    fn place(&self, record: u64) -> Option<String> {
        Some(self.name(record))
    }

    fn payload<'a>(&self, record: u64, bytes: &'a [u8]) -> Option<Cow<'a, [u8]>> {
        self.annotated(record, Some(bytes).filter(|bytes| !bytes.is_empty())?).ok()
    }

    /// A drawn mask cannot be had without its image.
    fn outline(&self, record: u64) -> Option<Vec<u8>> {
        self.header
            .annotations
            .as_ref()
            .is_none_or(|it| it.drawing.is_none())
            .then(|| self.records.outline(record))?
    }

    fn explain(&self, record: u64, _: &[u8]) -> Error {
        let (kind, cause) = match self.records.read_record(record) {
            Ok(bytes) => (
                ErrorKind::Damaged,
                self.annotated(record, &bytes).err().unwrap_or_else(|| "it is damaged".into()),
            ),
            Err(error) if error.kind() == io::ErrorKind::InvalidData => {
                (ErrorKind::Damaged, error.to_string())
            }
            Err(error) => (ErrorKind::Io, error.to_string()),
        };
        Error::new(kind, self.name(record), cause)
    }

    /// A listing holds the files' times, which no copy of the folder shares.
    fn export_index(&self) -> Result<Vec<PathBuf>> {
        Ok(Vec::new())
    }
}
