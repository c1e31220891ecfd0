//! A file of slots that many threads and processes fill as they go, and read with no system call.

use std::fs::File;
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::PathBuf;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::SystemTime;

use super::{Cache, Kind};
use crate::local::{Mapping, is_on_network};

/// A file whose bytes are zeros until they are written. Readers must verify what they get, since
/// another process may be writing it.
pub struct SparseFile {
    path: PathBuf,
    /// The cache that it is an entry of, and its full length; `None` if it is only read.
    entry: Option<(Cache, u64)>,
    /// Whether a reader has looked for the file. One that is not there is next seen by a writer.
    was_sought: AtomicBool,
    view: OnceLock<View>,
    /// Set once the file at `path` is no longer what the view shows.
    is_stale: AtomicBool,
    is_refused: AtomicBool,
}

struct View {
    mapping: Option<Mapping>,
    inode_and_len: (u64, u64),
}

impl SparseFile {
    /// An entry of `len` bytes in the cache. It is made at the first write, if there is room.
    pub fn in_cache(cache: &Cache, kind: Kind, key: u64, len: u64) -> Self {
        Self { entry: Some((cache.clone(), len)), ..Self::read_only(cache.entry(kind, key)) }
    }

    /// A file elsewhere, which may be missing or short.
    pub fn read_only(path: PathBuf) -> Self {
        let [was_sought, is_stale, is_refused] = <[AtomicBool; 3]>::default();
        Self { path, entry: None, was_sought, view: OnceLock::new(), is_stale, is_refused }
    }

    /// Whether the file was there when it was last looked for.
    pub fn exists(&self) -> bool {
        if !self.was_sought.load(Relaxed) {
            let _ = self.open_for_reading().and_then(|file| self.adopt(&file, 0));
            self.was_sought.store(true, Relaxed);
        }
        self.view.get().is_some()
    }

    /// Fills `buffer` from `offset` on, and says whether the file had that much.
    pub fn read(&self, buffer: &mut [u8], offset: u64) -> bool {
        let Some(view) = self.exists().then(|| self.view.get()).flatten() else { return false };
        match view.mapping.as_ref().filter(|it| it.is_intact() && !self.is_stale.load(Relaxed)) {
            Some(mapping) => {
                let bytes = mapping.get(offset as usize..offset as usize + buffer.len());
                bytes.map(|bytes| buffer.copy_from_slice(bytes)).is_some()
            }
            None => File::open(&self.path).and_then(|it| it.read_exact_at(buffer, offset)).is_ok(),
        }
    }

    /// Writes each part at its offset, and says whether the cache took them.
    pub fn write(&self, parts: &[(u64, Vec<u8>)]) -> bool {
        let Some((cache, len)) = self.entry.as_ref().filter(|_| !self.is_refused.load(Relaxed))
        else {
            return false;
        };
        let write = || {
            let whole = File::options().read(true).write(true).open(&self.path).ok();
            let whole = whole.filter(|file| self.adopt(file, *len).is_ok_and(|is_whole| is_whole));
            let file = match whole {
                Some(file) => file,
                None => {
                    let Some(file) = cache.reserve(&self.path, *len)? else {
                        cache.warn_full();
                        return Ok(false);
                    };
                    self.adopt(&file, *len)?;
                    file
                }
            };
            parts.iter().try_for_each(|(offset, bytes)| file.write_all_at(bytes, *offset))?;
            Ok(true)
        };
        let is_written = write().inspect_err(|error| cache.warn_unwritable(error)).unwrap_or(false);
        self.is_refused.fetch_or(!is_written, Relaxed);
        is_written
    }

    fn open_for_reading(&self) -> io::Result<File> {
        let file = File::open(&self.path)?;
        if self.entry.is_some() {
            let _ = file.set_modified(SystemTime::now());
        }
        Ok(file)
    }

    /// Maps `file`, or else notes whether it differs from what was mapped before. Returns `false`,
    /// and does neither, if it is shorter than `len`.
    fn adopt(&self, file: &File, len: u64) -> io::Result<bool> {
        let metadata = file.metadata()?;
        if metadata.len() < len {
            return Ok(false);
        }
        let inode_and_len = (metadata.ino(), metadata.len());
        if self.view.get().is_none() {
            let mapping = (!is_on_network(&self.path)).then(|| Mapping::new(file, metadata.len()));
            let _ = self.view.set(View { mapping: mapping.flatten(), inode_and_len });
        }
        if self.view.get().is_some_and(|view| view.inode_and_len != inode_and_len) {
            self.is_stale.store(true, Relaxed);
        }
        Ok(true)
    }
}
