//! Where output goes: a folder, here or in a bucket, in which files appear whole or not at all.

use std::fs::{self, File, TryLockError};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use infeed_engine::{Error, ErrorKind, Result};
use infeed_storage::{Cache, LockFile, Storage, check_for_credentials, is_url};
use xxhash_rust::xxh3::xxh3_64;

use crate::{misuse, unreadable};

/// The hidden folder that also holds indexes and seek points.
pub const HIDDEN: &str = ".infeed";
const DRAFTS: &str = ".infeed/drafts";

/// An output folder, held by one process at a time. Names are relative, with `/` between parts.
pub struct Sink {
    root: PathBuf,
    storage: Storage,
    /// The local folder that is locked and holds the drafts: `root`, unless that is in a bucket.
    home: PathBuf,
    is_new: bool,
    scratch: PathBuf,
    drafts: AtomicU64,
    /// `None` in a process that helps the one that holds the folder.
    lock: Option<LockFile>,
}

/// A file that is being written out of sight.
pub struct Draft {
    name: String,
    path: PathBuf,
    file: BufWriter<File>,
    len: u64,
}

impl Sink {
    /// Creates the folder if need be, and clears away what a killed run left half written.
    pub fn open(root: &Path) -> Result<Self> {
        let home = home_of(root)?;
        let is_new = !home.exists();
        let fail = |error| unwritable(&home, &error);
        fs::create_dir_all(&home).map_err(fail)?;
        let lock = LockFile(File::open(&home).map_err(fail)?);
        // Some network file systems have no locks, which is no reason to refuse them.
        if let Err(TryLockError::WouldBlock) = lock.try_lock() {
            let cause = "another infeed is writing here; wait for it, or choose another folder";
            return Err(misuse(format_args!("{}: {cause}", root.display())));
        }
        let scratch = home.join(DRAFTS);
        let mut sink = Self::new(root, home.clone(), scratch);
        (sink.is_new, sink.lock) = (is_new, Some(lock));
        sink.clear_drafts();
        fs::create_dir_all(&sink.scratch).map_err(fail)?;
        Ok(sink)
    }

    /// Writes into a folder that another process holds, perhaps on another machine.
    ///
    /// On a shared disk the drafts lie among the holder's, so nothing can be published once that
    /// has let go.
    pub fn join(root: &Path) -> Result<Self> {
        let home = home_of(root)?;
        if is_url(root) {
            fs::create_dir_all(home.join(DRAFTS)).map_err(|error| unwritable(&home, &error))?;
        }
        let scratch =
            tempfile::tempdir_in(home.join(DRAFTS)).map_err(|error| match error.kind() {
                io::ErrorKind::NotFound => not_shared(root),
                _ => unwritable(&home, &error),
            })?;
        Ok(Self::new(root, home, scratch.keep()))
    }

    fn new(root: &Path, home: PathBuf, scratch: PathBuf) -> Self {
        let (root, storage, drafts) = (root.to_owned(), Storage::default(), AtomicU64::new(0));
        Self { root, storage, home, is_new: false, scratch, drafts, lock: None }
    }

    fn clear_drafts(&self) {
        let _ = fs::remove_dir_all(&self.scratch);
    }

    pub fn path(&self, name: &str) -> PathBuf {
        if name.is_empty() { self.root.clone() } else { self.root.join(name) }
    }

    /// A folder for files that last no longer than this run.
    pub fn scratch(&self) -> PathBuf {
        self.scratch.clone()
    }

    /// The names in a folder, sorted; none if it is not there.
    pub fn list(&self, folder: &str) -> Result<Vec<String>> {
        let path = self.path(folder);
        let entries = self.storage.list(&path).map_err(|error| unreadable(&path, error))?;
        Ok(entries.into_iter().map(|entry| entry.name).collect())
    }

    pub fn read(&self, name: &str) -> Option<Vec<u8>> {
        self.storage.read(&self.path(name)).ok()
    }

    pub fn len_of(&self, name: &str) -> Option<u64> {
        self.storage.len_of(&self.path(name)).ok()?
    }

    pub fn create(&self, name: &str) -> Result<Draft> {
        let path = self.scratch().join(self.drafts.fetch_add(1, Relaxed).to_string());
        let file = File::create(&path).map_err(|error| self.failed(name, &error))?;
        Ok(Draft {
            name: name.into(),
            path,
            file: BufWriter::with_capacity(64 << 10, file),
            len: 0,
        })
    }

    /// Gives a draft its name, once it would survive a power cut.
    pub fn publish(&self, mut draft: Draft) -> Result<()> {
        draft.flush().map_err(|error| self.failed(&draft.name, &error))?;
        if !is_url(&self.root) {
            draft.file.get_ref().sync_data().map_err(|error| self.failed(&draft.name, &error))?;
        }
        self.adopt(&draft.path, &draft.name)
    }

    /// Writes a small file, without waiting for the disk.
    pub fn put(&self, name: &str, bytes: &[u8]) -> Result<()> {
        let mut draft = self.create(name)?;
        draft
            .write_all(bytes)
            .and_then(|()| draft.flush())
            .map_err(|error| self.failed(name, &error))?;
        self.adopt(&draft.path, name)
    }

    /// Moves a file from the scratch folder to its place.
    pub fn adopt(&self, file: &Path, name: &str) -> Result<()> {
        self.storage.move_file(file, &self.path(name)).map_err(|error| self.failed(name, &error))
    }

    pub fn remove(&self, name: &str) -> Result<()> {
        self.storage.remove(&self.path(name)).map_err(|error| self.failed(name, &error))
    }

    pub fn failed(&self, name: &str, error: &io::Error) -> Error {
        let path = self.path(name);
        match error.raw_os_error() {
            Some(_) if is_url(&path) => unwritable(&self.home, error),
            // A bucket's errors bring their own way out.
            None if is_url(&path) => Error::new(
                ErrorKind::Io,
                format_args!("{}: cannot be written: {error}", path.display()),
            ),
            _ => unwritable(&path, error),
        }
    }
}

fn home_of(root: &Path) -> Result<PathBuf> {
    let text = root.to_string_lossy();
    if !is_url(root) {
        return Ok(root.to_owned());
    }
    check_for_credentials(&text).map_err(misuse)?;
    let key = xxh3_64(text.trim_end_matches('/').as_bytes());
    Ok(Cache::from_env().path().join(format!("uploads/{key:016x}")))
}

impl Drop for Sink {
    fn drop(&mut self) {
        self.clear_drafts();
        if self.lock.is_none() {
            return;
        }
        // These two fail, as they should, unless the folders are empty.
        let _ = fs::remove_dir(self.home.join(HIDDEN));
        if self.is_new {
            let _ = fs::remove_dir(&self.home);
        }
    }
}

impl Draft {
    /// The bytes written so far.
    pub fn len(&self) -> u64 {
        self.len
    }

    /// Where it can be read for now, with all that was written.
    pub fn flushed(&mut self) -> io::Result<PathBuf> {
        self.flush().map(|()| self.path.clone())
    }
}

impl Write for Draft {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file.write(bytes).inspect(|&written| self.len += written as u64)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
    }
}

pub fn not_shared(root: &Path) -> Error {
    misuse(format_args!(
        "{}: the workers do not see the same output as the program that started them; write to \
         storage that every node has under this name",
        root.display()
    ))
}

pub fn unwritable(path: &Path, error: &io::Error) -> Error {
    use io::ErrorKind::{FileTooLarge, QuotaExceeded, StorageFull};
    let way_out = match error.kind() {
        StorageFull | QuotaExceeded => {
            "the disk is full: free some space and run the command again"
        }
        FileTooLarge => "use smaller shards, or raise the limit on file sizes",
        _ => "choose a folder that can be written to",
    };
    let message = format_args!("{}: cannot be written: {error}; {way_out}", path.display());
    Error::new(ErrorKind::Io, message)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_folder_is_free_again_though_a_child_process_still_has_it_open() {
        let folder = tempfile::tempdir().unwrap();
        let sink = Sink::open(folder.path()).unwrap();
        // A fork copies descriptors in the same way.
        let _inherited = sink.lock.as_ref().unwrap().try_clone().unwrap();
        let refusal = Sink::open(folder.path()).err().unwrap().to_string();
        assert!(refusal.contains("another infeed is writing here"), "{refusal}");
        drop(sink);
        Sink::open(folder.path()).unwrap();
    }
}
