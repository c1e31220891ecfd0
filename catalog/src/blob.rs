//! Files that are known by where they lie, and are read only when their sample is wanted.

use std::ffi::OsString;
use std::fs::{self, File, Metadata};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{self, Path, PathBuf};
use std::sync::Arc;

use flate2::Crc;
use flate2::read::DeflateDecoder;
use infeed_formats::OpenOptions;
use infeed_runtime::Thousands;
use infeed_storage::{
    Entry, Error, ErrorKind, LEAVE_ALONE, Pending, Piece, Result, Storage, StoredFile, is_url,
};
use serde::{Deserialize, Serialize};

use crate::error::bad_data;

/// A file in a folder or an archive.
#[derive(Clone, Debug)]
pub struct Blob {
    /// Its path within the input, with `/` between the parts.
    pub name: Box<str>,
    pub len: u64,
    /// Changes when the contents do: a time or a checksum.
    pub stamp: u64,
    /// Its folder or archive, among those of the [`Blobs`].
    pub source: u32,
    pub place: Place,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    /// At its name, under the source.
    Under,
    /// It is the source.
    Whole,
    /// At an offset in the source.
    Span(u64),
    /// At an offset in a zip file, with its CRC as the stamp.
    Zipped { offset: u64, is_deflated: bool },
    /// At an offset in the spool.
    Spooled(u64),
}

impl Blob {
    /// All but its length.
    pub fn address(&self) -> Vec<u8> {
        let (kind, offset) = match self.place {
            Place::Under => (0, 0),
            Place::Whole => (1, 0),
            Place::Span(offset) => (2, offset),
            Place::Zipped { offset, is_deflated } => (3 + u64::from(is_deflated), offset),
            Place::Spooled(offset) => (5, offset),
        };
        let words = [kind << 32 | u64::from(self.source), offset, self.stamp].map(u64::to_le_bytes);
        [words.as_flattened(), self.name.as_bytes()].concat()
    }

    pub fn at(address: &[u8], len: u64) -> Option<Self> {
        let (words, name) = address.split_at_checked(24)?;
        let [first, offset, stamp] =
            [0, 1, 2].map(|at| u64::from_le_bytes(words.as_chunks().0[at]));
        let place = match first >> 32 {
            0 => Place::Under,
            1 => Place::Whole,
            2 => Place::Span(offset),
            kind @ (3 | 4) => Place::Zipped { offset, is_deflated: kind == 4 },
            _ => Place::Spooled(offset),
        };
        Some(Self {
            name: str::from_utf8(name).ok()?.into(),
            len,
            stamp,
            source: first as u32,
            place,
        })
    }
}

/// A folder or an archive.
#[derive(Clone, Serialize, Deserialize)]
pub struct Source {
    /// The same from any working directory.
    absolute: OsString,
    /// What messages put before the names of its blobs.
    shown: OsString,
    /// An archive's, when it was listed.
    pub stamp: u64,
}

/// What blobs are read from.
#[derive(Default)]
pub struct Blobs {
    pub sources: Vec<Source>,
    pub storage: Storage,
    scratch: PathBuf,
    /// Holds the contents of inputs that can only be read from start to end, so that they can be
    /// shuffled. It has no name, and so goes when the process does.
    spool: Option<File>,
}

/// A file's or a folder's time of change.
pub fn stamp_of(metadata: &Metadata) -> u64 {
    (metadata.mtime() as u64) << 30 ^ metadata.mtime_nsec() as u64
}

impl Blobs {
    pub fn new(scratch: PathBuf) -> Self {
        Self { scratch, ..Self::default() }
    }

    pub fn add_source(&mut self, path: &Path) -> u32 {
        let absolute = path::absolute(path).ok().filter(|_| !is_url(path));
        let stamp = fs::metadata(path).ok().filter(Metadata::is_file).map_or(0, |it| stamp_of(&it));
        let absolute = absolute.unwrap_or_else(|| path.into()).into();
        self.sources.push(Source { absolute, shown: path.into(), stamp });
        self.sources.len() as u32 - 1
    }

    /// Notes that an archive's blobs are named from one of its folders.
    pub fn narrow(&mut self, source: u32, folder: &str) {
        let shown = &mut self.sources[source as usize].shown;
        *shown = Path::new(shown).join(folder).into();
    }

    /// Each source's path, with no links in it.
    pub fn real_paths(&self) -> impl Iterator<Item = PathBuf> {
        self.sources
            .iter()
            .map(|source| Path::new(&source.absolute).canonicalize().unwrap_or_default())
    }

    pub fn has_spool(&self) -> bool {
        self.spool.is_some()
    }

    pub fn is_remote(&self) -> bool {
        self.sources.iter().any(|source| is_url(Path::new(&source.absolute)))
    }

    /// Sets `bytes` aside as a blob.
    pub fn spool(&mut self, source: u32, name: &str, bytes: &[u8]) -> Result<Blob> {
        let mut write = || {
            let mut file = match &self.spool {
                Some(file) => file,
                None => {
                    fs::create_dir_all(&self.scratch)?;
                    &*self.spool.insert(tempfile::tempfile_in(&self.scratch)?)
                }
            };
            let offset = file.stream_position()?;
            file.write_all(bytes).map(|()| offset)
        };
        let offset = write().map_err(|error| {
            let cause = format_args!("cannot be written: {error}; a compressed archive is unpacked here, so it needs free space");
            Error::new(ErrorKind::Io, self.scratch.display(), cause)
        })?;
        let stamp = xxhash_rust::xxh3::xxh3_64(bytes);
        Ok(Blob {
            name: name.into(),
            len: bytes.len() as u64,
            stamp,
            source,
            place: Place::Spooled(offset),
        })
    }

    /// The blob's name for messages.
    pub fn describe(&self, blob: &Blob) -> String {
        let source = Path::new(&self.sources[blob.source as usize].shown);
        match blob.place {
            Place::Whole => source.display().to_string(),
            _ => source.join(&*blob.name).display().to_string(),
        }
    }

    /// Where a loose file is, from any working directory.
    pub fn path_of(&self, blob: &Blob) -> PathBuf {
        let source = Path::new(&self.sources[blob.source as usize].absolute);
        if blob.place == Place::Under { source.join(&*blob.name) } else { source.into() }
    }

    /// A file that is gone, forbidden or damaged is bad data; a failing disk is not.
    pub fn read(&self, blob: &Blob) -> Result<Vec<u8>> {
        use io::ErrorKind::{InvalidData, NotFound, PermissionDenied};
        let mut bytes = Vec::new();
        match check_len(blob.len).and_then(|()| self.append(blob, &mut bytes)) {
            Ok(()) => Ok(bytes),
            Err(error) if matches!(error.kind(), InvalidData | NotFound | PermissionDenied) => {
                Err(bad_data(self.describe(blob), format_args!("cannot be read: {error}")))
            }
            Err(error) => Err(Error::unreadable(self.describe(blob).as_ref(), error)),
        }
    }

    /// Starts to download a blob in a bucket, as it was when it was listed.
    pub fn request(&self, blob: &Blob) -> Pending {
        let entry = Entry {
            name: blob.name.to_string(),
            len: Some(blob.len),
            version: Some(blob.stamp).filter(|&it| it != 0),
        };
        match StoredFile::listed(
            self.sources[blob.source as usize].absolute.as_ref(),
            &entry,
            &self.storage,
        ) {
            Ok(file) => {
                Arc::clone(file.object()).read(vec![Piece { number: 0, range: 0..file.size() }])
            }
            Err(error) => Box::new(move || Err(io::Error::other(error.cause()))),
        }
    }

    /// Adds a blob's bytes to `out`. An error of the kind `InvalidData` says that they are damaged.
    pub fn append(&self, blob: &Blob, out: &mut Vec<u8>) -> io::Result<()> {
        let (path, start) = (self.path_of(blob), out.len());
        let changed =
            || io::Error::other(format!("the file has changed since it was listed; {LEAVE_ALONE}"));
        let open = |stamp| {
            let file = File::open(&path)?;
            if stamp_of(&file.metadata()?) == stamp { Ok(file) } else { Err(changed()) }
        };
        let open_archive = |offset| {
            let mut file = open(self.sources[blob.source as usize].stamp)?;
            file.seek(SeekFrom::Start(offset)).map(|_| file)
        };
        let damaged = |cause: &str| {
            io::Error::new(
                io::ErrorKind::InvalidData,
                format!("the archive is damaged here ({cause})"),
            )
        };
        out.try_reserve_exact(blob.len as usize)?;
        match blob.place {
            Place::Under if is_url(&path) => out.extend(self.request(blob)()?.concat()),
            Place::Under | Place::Whole => {
                let file = open(blob.stamp)?;
                // One call gets all of most files, where `read_to_end` starts with small reads.
                let read = match blob.len {
                    0 => 0,
                    _ => rustix::io::read(&file, rustix::buffer::spare_capacity(out)).unwrap_or(0),
                };
                file.take(blob.len.saturating_sub(read as u64)).read_to_end(out)?;
            }
            Place::Span(offset) | Place::Zipped { offset, is_deflated: false } => {
                open_archive(offset)?.take(blob.len).read_to_end(out)?;
            }
            Place::Zipped { offset, .. } => {
                let read =
                    DeflateDecoder::new(open_archive(offset)?).take(blob.len).read_to_end(out);
                read.map_err(|it| {
                    if it.raw_os_error().is_some() { it } else { damaged(&it.to_string()) }
                })?;
            }
            Place::Spooled(offset) => {
                out.resize(start + blob.len as usize, 0);
                self.spool
                    .as_ref()
                    .ok_or_else(changed)?
                    .read_exact_at(&mut out[start..], offset)?;
            }
        }
        if let Place::Zipped { .. } = blob.place {
            let mut crc = Crc::new();
            crc.update(&out[start..]);
            (u64::from(crc.sum()) == blob.stamp).then_some(()).ok_or_else(|| damaged("bad CRC"))?;
        }
        if (out.len() - start) as u64 == blob.len { Ok(()) } else { Err(changed()) }
    }
}

/// Refuses what no pipeline would read, before memory is taken for it.
pub fn check_len(len: u64) -> io::Result<()> {
    if len <= OpenOptions::DEFAULT_MAX_RECORD_BYTES {
        return Ok(());
    }
    let cause = format!("it has {} bytes, and a record may have 1 GiB", Thousands(len));
    Err(io::Error::new(io::ErrorKind::InvalidData, cause))
}
