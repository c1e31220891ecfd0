//! Files, objects and listings, by path or by URL.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use infeed_runtime::sync::Mutex;

use crate::local::{self, Stamp};
use crate::remote::{Address, Client};
use crate::{Url, hide_query, is_url};

/// How many threads wait for a bucket at once where each makes one request after another.
pub const WAITING_THREADS: usize = 32;

/// A file or a sub-folder in a listing.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Entry {
    /// From the folder that was listed.
    pub name: String,
    /// `None` for a folder.
    pub len: Option<u64>,
    /// What [`StoredFile::version`](crate::StoredFile::version) would give, if a bucket's listing says.
    pub version: Option<u64>,
}

/// What tells one upload of an object from the next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Version {
    pub len: u64,
    pub tag: u64,
}

impl Version {
    pub fn listed(entry: &Entry) -> Option<Self> {
        Some(Self { len: entry.len?, tag: entry.version? })
    }
}

/// Local files and buckets. It keeps its connections.
#[derive(Default)]
pub struct Storage {
    /// By origin.
    clients: Mutex<HashMap<String, Arc<Client>>>,
    /// By device: asking a network mount what it is takes a request.
    network_mounts: Mutex<HashMap<u64, bool>>,
    /// By URL: what listings have said of objects that are about to be opened.
    listed: Mutex<HashMap<PathBuf, Version>>,
}

impl Storage {
    /// The object that `path` names, if it is a URL.
    pub(crate) fn object(&self, path: &Path) -> io::Result<Option<Address>> {
        let Some(url) = path.to_str().filter(|path| is_url(path)) else { return Ok(None) };
        let name = hide_query(url);
        let url = Url::parse(&name).map_err(io::Error::other)?;
        let mut clients = self.clients.lock();
        if !clients.contains_key(url.origin) {
            clients.insert(url.origin.into(), Client::shared(url.origin)?);
        }
        Address::new(Arc::clone(&clients[url.origin]), &name, url).map(Some)
    }

    pub(crate) fn is_on_network(&self, path: &Path, stamp: Stamp) -> bool {
        *self
            .network_mounts
            .lock()
            .entry(stamp.device)
            .or_insert_with(|| local::is_on_network(path))
    }

    /// What a folder of a bucket holds whose name begins with `start`, in sub-folders too if
    /// `is_deep`.
    pub fn list_objects(&self, folder: &str, start: &str, is_deep: bool) -> io::Result<Vec<Entry>> {
        self.object(folder.as_ref())?.ok_or(io::ErrorKind::InvalidInput)?.list(start, is_deep)
    }

    /// Lets [`StoredFile::open`](crate::StoredFile::open) trust these entries of a bucket's folder,
    /// once each, and so send no request for them.
    pub fn remember(&self, folder: &str, entries: &[Entry]) {
        let known =
            |entry: &Entry| Some((Path::new(folder).join(&entry.name), Version::listed(entry)?));
        self.listed.lock().extend(entries.iter().filter_map(known));
    }

    pub(crate) fn take_listed(&self, path: &Path) -> Option<Version> {
        self.listed.lock().remove(path)
    }

    /// A file's contents.
    pub fn read(&self, path: &Path) -> io::Result<Vec<u8>> {
        match self.object(path)? {
            Some(object) => object.read(None)(),
            None => fs::read(path),
        }
    }

    /// A file's length, or `None` if it is not there.
    pub fn len_of(&self, path: &Path) -> io::Result<Option<u64>> {
        let len = match self.object(path)? {
            Some(object) => object.version().map(|version| version.len),
            None => fs::metadata(path).map(|metadata| metadata.len()),
        };
        unless_absent(len)
    }

    /// What a folder holds, sorted; nothing if it is not there.
    pub fn list(&self, folder: &Path) -> io::Result<Vec<Entry>> {
        let entry = |entry: io::Result<fs::DirEntry>| {
            let entry = entry?;
            let len = entry.metadata().ok().filter(|it| !it.is_dir()).map(|it| it.len());
            Ok(Entry { name: entry.file_name().to_string_lossy().into(), len, version: None })
        };
        let mut entries = match self.object(folder)? {
            Some(object) => object.list("", false)?,
            None => unless_absent(fs::read_dir(folder).and_then(|it| it.map(entry).collect()))?
                .unwrap_or_default(),
        };
        entries.sort();
        Ok(entries)
    }

    /// Moves the local file `from` to `to`, where it appears whole or not at all.
    pub fn move_file(&self, from: &Path, to: &Path) -> io::Result<()> {
        match self.object(to)? {
            Some(object) => object.upload(&File::open(from)?).and_then(|()| fs::remove_file(from)),
            None => fs::rename(from, to).or_else(|_| {
                fs::create_dir_all(to.parent().unwrap_or(to))?;
                fs::rename(from, to)
            }),
        }
    }

    /// Removes a file, if it is there.
    pub fn remove(&self, path: &Path) -> io::Result<()> {
        let removed = match self.object(path)? {
            Some(object) => object.remove(),
            None => fs::remove_file(path),
        };
        unless_absent(removed).map(drop)
    }
}

fn unless_absent<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        result => result.map(Some),
    }
}
