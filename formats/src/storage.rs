//! Whole files and listings, by path or by URL.

use std::fs::{self, File};
use std::io;
use std::path::Path;

use crate::remote::{Clients, Object, is_url};

/// A file or a sub-folder in a listing.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Entry {
    /// From the folder that was listed.
    pub name: String,
    /// `None` for a folder.
    pub len: Option<u64>,
}

/// Local files and buckets. It keeps its connections.
#[derive(Default)]
pub struct Storage(Clients);

impl Storage {
    /// The object that `path` names, if it is a URL.
    pub(crate) fn object(&self, path: &Path) -> io::Result<Option<Object>> {
        is_url(path).then(|| self.0.object(&path.to_string_lossy())).transpose()
    }

    /// A file's contents.
    pub fn read(&self, path: &Path) -> io::Result<Vec<u8>> {
        match self.object(path)? {
            Some(object) => object.read(None).wait().map(Vec::from),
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
            Ok(Entry { name: entry.file_name().to_string_lossy().into(), len })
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
