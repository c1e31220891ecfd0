//! A user's file as it was when it was opened, and the files that we keep beside it.

use std::fs::{self, File};
use std::io::{self, Write};
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::{self, Path, PathBuf};
use std::sync::Arc;

use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::local::{LocalFile, Stamp};
use crate::remote::Address;
use crate::storage::Version;
use crate::url::check_for_credentials;
use crate::url::query::hide_query;
use crate::{Entry, Error, ErrorKind, Object, Pending, Result, Storage, Stream, cache};

/// A local file, or an object in a bucket or on a web server.
#[derive(Clone)]
pub struct StoredFile {
    path: PathBuf,
    /// The same from any working directory.
    absolute: PathBuf,
    version: u64,
    object: Arc<dyn Object>,
    /// `None` for a local file.
    address: Option<Address>,
}

impl StoredFile {
    /// Finds what is at a path or a URL now. Nothing is read.
    pub fn open(path: &Path, storage: &Storage) -> Result<Self> {
        let name = path.to_str().map(hide_query);
        check_for_credentials(name.as_deref().unwrap_or_default())
            .map_err(|cause| Error::new(ErrorKind::Path, "a source", cause))?;
        let path = name.as_ref().map_or(path, Path::new);
        let unreadable = |error| Error::unreadable(path, error);
        if let Some(address) = storage.object(path).map_err(unreadable)? {
            return Self::remote(path, address, storage.take_listed(path));
        }
        let metadata = fs::metadata(path).map_err(unreadable)?;
        if !metadata.is_file() {
            let cause = "not a regular file; records are read in any order, so save them to one";
            return Err(Error::new(ErrorKind::Invalid, path.display(), cause));
        }
        let (absolute, stamp) = (path::absolute(path).map_err(unreadable)?, Stamp::of(&metadata));
        let file = LocalFile::new(absolute.clone(), stamp, storage.is_on_network(path, stamp));
        let (path, object) = (path.to_owned(), Arc::new(file));
        Ok(Self { path, absolute, version: stamp.version(), object, address: None })
    }

    /// Something that stands in for one file, such as a folder.
    pub fn of(path: &Path, version: u64, object: Arc<dyn Object>) -> Self {
        let absolute = path::absolute(path).ok().filter(|_| !crate::is_url(path));
        let absolute = absolute.unwrap_or_else(|| path.to_owned());
        Self { path: path.to_owned(), absolute, version, object, address: None }
    }

    /// An entry of a listing of `folder`. No request is sent if the listing gave its version.
    pub fn listed(folder: &Path, entry: &Entry, storage: &Storage) -> Result<Self> {
        let path = folder.join(&entry.name);
        let unreadable = |error| Error::unreadable(&path, error);
        let Some(folder) = storage.object(folder).map_err(unreadable)? else {
            return Self::open(&path, storage);
        };
        Self::remote(&path, folder.child(&entry.name).map_err(unreadable)?, Version::listed(entry))
    }

    fn remote(path: &Path, address: Address, version: Option<Version>) -> Result<Self> {
        let version = version.map_or_else(|| address.version(), Ok);
        let version = version.map_err(|error| Error::unreadable(path, error))?;
        Ok(Self {
            path: path.to_owned(),
            absolute: path.to_owned(),
            version: version.tag,
            object: address.open(version),
            address: Some(address),
        })
    }

    /// As the user named it, but for a URL's query.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Its bytes.
    pub fn object(&self) -> &Arc<dyn Object> {
        &self.object
    }

    /// The number of bytes.
    pub fn size(&self) -> u64 {
        self.object.size()
    }

    /// Whether it has a URL.
    pub fn is_remote(&self) -> bool {
        self.address.is_some()
    }

    /// A digest that changes when the file is written again.
    pub fn version(&self) -> u64 {
        self.version
    }

    /// A key for the cache: a digest of where the file is, and of `seed`.
    pub fn key(&self, seed: u64) -> u64 {
        xxh3_64_with_seed(self.absolute.as_os_str().as_bytes(), seed)
    }

    /// A failure to read it.
    pub fn unreadable(&self, error: io::Error) -> Error {
        Error::unreadable(&self.path, error)
    }

    /// Where the file that belongs to this one and ends in `suffix` is exported to.
    pub fn beside(&self, suffix: &str) -> PathBuf {
        cache::beside(&self.absolute, suffix)
    }

    /// Starts to download all of that file, or as much of a range as it has; `None` if it is local.
    pub fn request_beside(
        &self,
        suffix: &str,
        range: Option<Range<u64>>,
    ) -> Option<Pending<Vec<u8>>> {
        let pending = self.address.as_ref()?.beside(suffix).read(range);
        Some(Box::new(|| match pending() {
            // The range lies beyond its end.
            Err(error) if error.kind() == io::ErrorKind::StaleNetworkFileHandle => Ok(Vec::new()),
            bytes => bytes,
        }))
    }

    /// That file's bytes, from front to back, if it lies in a bucket.
    pub(crate) fn download_beside(&self, suffix: &str) -> Option<Box<dyn Stream>> {
        let address = self.address.as_ref()?.beside(suffix);
        Some(address.download(address.version().ok()?))
    }

    /// What [`export_blob`](Self::export_blob) wrote under this key, if it is there and intact.
    pub fn blob_beside(&self, suffix: &str, key: u64) -> Option<Vec<u8>> {
        let blob = match self.request_beside(suffix, None) {
            Some(download) => download(),
            None => fs::read(self.beside(suffix)),
        };
        cache::blob_body(key, blob.ok()?)
    }

    /// Writes that file in the form of the cache's entries, and returns its path.
    pub fn export_blob(&self, suffix: &str, key: u64, bytes: &[u8]) -> Result<PathBuf> {
        let parts = [bytes, &cache::blob_trailer(key, bytes)];
        self.export(suffix, |file| parts.iter().try_for_each(|part| file.write_all(part)))
    }

    /// Lets `fill` write that file, and returns its path.
    pub fn export(
        &self,
        suffix: &str,
        fill: impl FnOnce(&mut File) -> io::Result<()>,
    ) -> Result<PathBuf> {
        let path = self.beside(suffix);
        let written = match &self.address {
            None => cache::replace(&path, fill),
            Some(address) => tempfile::tempfile().and_then(|mut file| {
                fill(&mut file).and_then(|()| file.flush())?;
                address.beside(suffix).upload(&file)
            }),
        };
        written.map_err(|error| {
            let cause =
                format_args!("cannot be written: {error}; the shards' folder must be writable");
            Error::new(ErrorKind::Io, path.display(), cause)
        })?;
        Ok(path)
    }
}
