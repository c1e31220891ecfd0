//! Where output goes: a folder in which files appear whole or not at all.

use std::fs::{self, File, TryLockError};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use infeed_engine::{Error, ErrorKind, Result};

use crate::{misuse, unreadable};

/// The hidden folder that also holds indexes and seek points.
pub const HIDDEN: &str = ".infeed";
const DRAFTS: &str = ".infeed/drafts";

/// An output folder, held by one process at a time. Names are relative, with `/` between parts.
pub struct Sink {
    root: PathBuf,
    is_new: bool,
    scratch: PathBuf,
    drafts: AtomicU64,
    /// `None` in a process that helps the one that holds the folder.
    lock: Option<File>,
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
        if root.to_string_lossy().contains("://") {
            return Err(misuse(format_args!(
                "{}: the output must be a local folder",
                root.display()
            )));
        }
        let is_new = !root.exists();
        let fail = |error| unwritable(root, &error);
        fs::create_dir_all(root).map_err(fail)?;
        let lock = File::open(root).map_err(fail)?;
        // Some network file systems have no locks, which is no reason to refuse them.
        if let Err(TryLockError::WouldBlock) = lock.try_lock() {
            let cause = "another infeed is writing here; wait for it, or choose another folder";
            return Err(misuse(format_args!("{}: {cause}", root.display())));
        }
        let (scratch, drafts) = (root.join(DRAFTS), AtomicU64::new(0));
        let sink = Self { root: root.to_owned(), is_new, scratch, drafts, lock: Some(lock) };
        sink.clear_drafts()?;
        fs::create_dir_all(&sink.scratch).map_err(fail)?;
        Ok(sink)
    }

    /// Writes into a folder that another process holds, perhaps on another machine.
    ///
    /// The drafts lie among the holder's, so nothing can be published once that has let go.
    pub fn join(root: &Path) -> Result<Self> {
        let scratch =
            tempfile::tempdir_in(root.join(DRAFTS)).map_err(|error| match error.kind() {
                io::ErrorKind::NotFound => not_shared(root),
                _ => unwritable(root, &error),
            })?;
        let (scratch, drafts) = (scratch.keep(), AtomicU64::new(0));
        Ok(Self { root: root.to_owned(), is_new: false, scratch, drafts, lock: None })
    }

    fn clear_drafts(&self) -> Result<()> {
        let _ = fs::remove_dir_all(&self.scratch);
        let mut names = self.list(HIDDEN)?.into_iter().filter(|name| name.starts_with(".tmp"));
        names.try_for_each(|name| self.remove(&format!("{HIDDEN}/{name}")))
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
        let name =
            |entry: io::Result<fs::DirEntry>| Ok(entry?.file_name().to_string_lossy().into());
        let mut names = match fs::read_dir(&path).and_then(|entries| entries.map(name).collect()) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
            names => names.map_err(|error| unreadable(&path, error))?,
        };
        names.sort();
        Ok(names)
    }

    pub fn read(&self, name: &str) -> Option<Vec<u8>> {
        fs::read(self.path(name)).ok()
    }

    pub fn len_of(&self, name: &str) -> Option<u64> {
        fs::metadata(self.path(name)).ok().map(|metadata| metadata.len())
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
        let synced = draft.flush().and_then(|()| draft.file.get_ref().sync_data());
        synced.and_then(|()| self.reveal(&draft)).map_err(|error| self.failed(&draft.name, &error))
    }

    /// Writes a small file, without waiting for the disk.
    pub fn put(&self, name: &str, bytes: &[u8]) -> Result<()> {
        let mut draft = self.create(name)?;
        let written = draft.write_all(bytes).and_then(|()| draft.flush());
        written.and_then(|()| self.reveal(&draft)).map_err(|error| self.failed(name, &error))
    }

    fn reveal(&self, draft: &Draft) -> io::Result<()> {
        let path = self.path(&draft.name);
        fs::rename(&draft.path, &path).or_else(|_| {
            fs::create_dir_all(path.parent().unwrap_or(&self.root))?;
            fs::rename(&draft.path, &path)
        })
    }

    pub fn remove(&self, name: &str) -> Result<()> {
        match fs::remove_file(self.path(name)) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => Err(self.failed(name, &error)),
            _ => Ok(()),
        }
    }

    pub fn failed(&self, name: &str, error: &io::Error) -> Error {
        unwritable(&self.path(name), error)
    }
}

impl Drop for Sink {
    fn drop(&mut self) {
        if self.lock.is_none() {
            let _ = fs::remove_dir_all(&self.scratch);
            return;
        }
        let _ = self.clear_drafts();
        // These two fail, as they should, unless the folders are empty.
        let _ = fs::remove_dir(self.path(HIDDEN));
        if self.is_new {
            let _ = fs::remove_dir(&self.root);
        }
    }
}

impl Draft {
    /// The bytes written so far.
    pub fn len(&self) -> u64 {
        self.len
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
