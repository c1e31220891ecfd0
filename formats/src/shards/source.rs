//! A user's shard as it was when the dataset was opened: a file or an object.

use std::fs;
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{self, Path, PathBuf};

use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::plain::PlainFile;
use crate::cache;
use crate::error::{Error, ErrorKind, Result};
use crate::os::Stamp;
use crate::remote::{Download, Object, ObjectStream, Version};
use crate::storage::Storage;
use crate::stream::{FileStream, Stream};

#[derive(Clone)]
pub struct Source {
    /// For messages.
    pub path: PathBuf,
    /// The same from any working directory.
    pub absolute: PathBuf,
    pub home: Home,
}

#[derive(Clone)]
pub enum Home {
    File(Stamp),
    Object(Object, Version),
}

impl Source {
    pub fn new(path: &Path, storage: &Storage) -> Result<Self> {
        let unreadable = |error| Error::unreadable(path, error);
        if let Some(object) = storage.object(path).map_err(unreadable)? {
            let home = Home::Object(object.clone(), object.version().map_err(unreadable)?);
            return Ok(Self { path: path.to_owned(), absolute: path.to_owned(), home });
        }
        let metadata = fs::metadata(path).map_err(unreadable)?;
        if !metadata.is_file() {
            let cause = "not a regular file; records are read in any order, so save them to one";
            return Err(Error::new(ErrorKind::Invalid, path.display(), cause));
        }
        let absolute = path::absolute(path).map_err(unreadable)?;
        Ok(Self { path: path.to_owned(), absolute, home: Home::File(Stamp::of(&metadata)) })
    }

    pub fn len(&self) -> u64 {
        match &self.home {
            Home::File(stamp) => stamp.len,
            Home::Object(_, version) => version.len,
        }
    }

    /// A digest that changes when the shard is written again.
    pub fn version(&self) -> u64 {
        match &self.home {
            Home::File(stamp) => stamp.version(),
            Home::Object(_, version) => version.tag,
        }
    }

    /// A key for the cache: a digest of where the shard is, and of `seed`.
    pub fn key(&self, seed: u64) -> u64 {
        xxh3_64_with_seed(self.absolute.as_os_str().as_bytes(), seed)
    }

    /// The stored bytes, of which an object has `pieces_ahead` MiB downloaded ahead of the reader.
    pub fn open(&self, pieces_ahead: usize) -> io::Result<Box<dyn Stream>> {
        Ok(match self.home.clone() {
            Home::File(stamp) => {
                FileStream::boxed(PlainFile::shard(self.absolute.clone(), stamp).open()?)?
            }
            Home::Object(object, version) if pieces_ahead == 0 => {
                Box::new(ObjectStream(object, version))
            }
            Home::Object(object, version) => Box::new(Download::new(object, version, pieces_ahead)),
        })
    }

    /// Where the file that belongs to this shard and ends in `suffix` is exported to.
    pub fn beside(&self, suffix: &str) -> PathBuf {
        cache::beside(&self.absolute, suffix)
    }

    /// Lets `fill` write that file, and returns its path.
    pub fn export(
        &self,
        suffix: &str,
        fill: impl FnOnce(&mut fs::File) -> io::Result<()>,
    ) -> Result<PathBuf> {
        let path = self.beside(suffix);
        let written = match &self.home {
            Home::File(_) => cache::replace(&path, fill),
            Home::Object(object, _) => tempfile::tempfile().and_then(|mut file| {
                fill(&mut file).and_then(|()| file.flush())?;
                object.beside(suffix).upload(&file)
            }),
        };
        written.map_err(|error| {
            let cause =
                format_args!("cannot be written: {error}; the shards' folder must be writable");
            Error::new(ErrorKind::Io, path.display(), cause)
        })?;
        Ok(path)
    }

    pub fn unreadable(&self, error: io::Error) -> Error {
        Error::unreadable(&self.path, error)
    }
}
