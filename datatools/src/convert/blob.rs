//! Files that are known by where they lie, and are read only when their shard is written.

use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use flate2::Crc;
use flate2::read::DeflateDecoder;
use infeed_engine::Result;
use infeed_formats::OpenOptions;
use infeed_runtime::Thousands;

use crate::sink::unwritable;
use crate::{bad_data, unreadable};

/// A file in a folder, an archive or a table.
#[derive(Clone, Debug)]
pub struct Blob {
    /// Its path within the input, with `/` between the parts.
    pub name: Box<str>,
    pub len: u64,
    /// Changes when the contents do: a time or a checksum.
    pub stamp: u64,
    /// Its folder or archive, among those of the [`Storage`].
    pub source: u32,
    pub place: Place,
}

#[derive(Clone, Copy, Debug)]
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

/// What blobs are read from.
pub struct Storage {
    /// Each folder or archive, and what messages put before the names of its blobs.
    sources: Vec<(PathBuf, PathBuf)>,
    scratch: PathBuf,
    /// Holds the contents of inputs that can only be read from start to end, so that they can be
    /// shuffled. It has no name, and so goes when the process does.
    spool: Option<File>,
}

impl Storage {
    pub fn new(scratch: PathBuf) -> Self {
        Self { sources: Vec::new(), scratch, spool: None }
    }

    pub fn add_source(&mut self, path: &Path) -> u32 {
        self.sources.push((path.to_owned(), path.to_owned()));
        self.sources.len() as u32 - 1
    }

    /// Notes that an archive's blobs are named from one of its folders.
    pub fn narrow(&mut self, source: u32, folder: &str) {
        self.sources[source as usize].1.push(folder);
    }

    /// Sets `bytes` aside as a blob.
    pub fn spool(&mut self, source: u32, name: &str, bytes: &[u8]) -> Result<Blob> {
        let mut write = || {
            let mut file = match &self.spool {
                Some(file) => file,
                None => &*self.spool.insert(tempfile::tempfile_in(&self.scratch)?),
            };
            let offset = file.stream_position()?;
            io::Write::write_all(&mut file, bytes).map(|()| offset)
        };
        let place = Place::Spooled(write().map_err(|error| unwritable(&self.scratch, &error))?);
        let stamp = xxhash_rust::xxh3::xxh3_64(bytes);
        Ok(Blob { name: name.into(), len: bytes.len() as u64, stamp, source, place })
    }

    /// The blob's name for messages.
    pub fn describe(&self, blob: &Blob) -> String {
        let (_, source) = &self.sources[blob.source as usize];
        match blob.place {
            Place::Whole => source.display().to_string(),
            _ => source.join(&*blob.name).display().to_string(),
        }
    }

    /// A file that is gone, forbidden or damaged is bad data; a failing disk is not.
    pub fn read(&self, blob: &Blob) -> Result<Vec<u8>> {
        use io::ErrorKind::{NotFound, PermissionDenied};
        check_len(blob.len).and_then(|()| self.try_read(blob)).map_err(|error| {
            if error.raw_os_error().is_none() || matches!(error.kind(), NotFound | PermissionDenied)
            {
                bad_data(self.describe(blob), format_args!("cannot be read: {error}"))
            } else {
                unreadable(self.describe(blob).as_ref(), error)
            }
        })
    }

    fn try_read(&self, blob: &Blob) -> io::Result<Vec<u8>> {
        let (source, _) = &self.sources[blob.source as usize];
        let span = |file: &File, offset| {
            let mut bytes = vec![0; blob.len as usize];
            file.read_exact_at(&mut bytes, offset).map(|()| bytes)
        };
        match blob.place {
            Place::Under => fs::read(source.join(&*blob.name)),
            Place::Whole => fs::read(source),
            Place::Span(offset) => span(&File::open(source)?, offset),
            Place::Spooled(offset) => span(self.spool.as_ref().expect("it was spooled"), offset),
            Place::Zipped { offset, is_deflated } => {
                let (mut file, mut bytes) = (File::open(source)?, Vec::new());
                if is_deflated {
                    file.seek(SeekFrom::Start(offset))?;
                    DeflateDecoder::new(file).take(blob.len).read_to_end(&mut bytes)?;
                } else {
                    bytes = span(&file, offset)?;
                }
                let mut crc = Crc::new();
                crc.update(&bytes);
                if u64::from(crc.sum()) != blob.stamp {
                    return Err(io::Error::other("the archive is damaged here (bad CRC)"));
                }
                Ok(bytes)
            }
        }
    }
}

/// Refuses what no pipeline would read, before memory is taken for it.
pub fn check_len(len: u64) -> io::Result<()> {
    if len <= OpenOptions::DEFAULT_MAX_RECORD_BYTES {
        return Ok(());
    }
    Err(io::Error::other(format!("it has {} bytes, and a record may have 1 GiB", Thousands(len))))
}
