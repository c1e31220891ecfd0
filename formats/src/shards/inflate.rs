//! Plain copies of compressed shards, kept in the cache under a cap on their total size.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::time::SystemTime;

use super::OpenOptions;
use super::source::Source;
use crate::error::{Error, ErrorKind, Result, Thousands};
use crate::stream::Stream;
use crate::tfrecord::Compression;
use crate::tfrecord::inflating::Inflating;
use crate::tfrecord::sniff::is_bad_stream;

const KIND: &str = "inflated-v1";

/// Opens a shard's stored bytes.
type Stored<'a> = dyn Fn() -> io::Result<Box<dyn Stream + 'a>> + 'a;

/// Makes the copies that one dataset needs.
pub struct Inflater<'a> {
    options: &'a OpenOptions,
    dataset: &'a [Source],
    ledger: Mutex<Ledger>,
}

#[derive(Default)]
struct Ledger {
    own_bytes: u64,
    /// Listed when room is first needed.
    others: Option<OtherCopies>,
}

/// Other datasets' copies with their sizes, the least recently used last.
struct OtherCopies {
    copies: Vec<(PathBuf, u64)>,
    bytes: u64,
}

impl<'a> Inflater<'a> {
    pub fn new(options: &'a OpenOptions, dataset: &'a [Source]) -> Self {
        Self { options, dataset, ledger: Mutex::default() }
    }

    /// Finds or makes the plain copy of `source`, whose length is `expected` if that is known.
    pub fn copy_of(
        &self,
        source: &Source,
        stored: &Stored,
        compression: Compression,
        expected: Option<u64>,
    ) -> Result<(PathBuf, File)> {
        let path = self.path_of(source);
        let partial_path = path.with_extension("partial");
        loop {
            if let Ok(copy) = File::open(&path)
                && let Ok(metadata) = copy.metadata()
                && expected.is_none_or(|len| len == metadata.len())
            {
                self.admit(source, metadata.len(), metadata.len())?;
                // Eviction goes by this time, since many mounts keep no access times.
                let _ = copy.set_modified(SystemTime::now());
                return Ok((path, copy));
            }
            let claimed = claim(&partial_path).map_err(|error| self.unwritable(source, error))?;
            let Some(partial) = claimed else { continue };
            let result = self.inflate(source, stored, compression, &partial).and_then(|()| {
                publish(&partial, &partial_path, &path)
                    .map_err(|error| self.unwritable(source, error))
            });
            if result.is_err() && is_at(&partial, &partial_path) {
                let _ = fs::remove_file(&partial_path);
            }
            // Closing would not do: a mapping or a forked child keeps the lock alive.
            let _ = partial.unlock();
            return result.map(|()| (path, partial));
        }
    }

    fn path_of(&self, source: &Source) -> PathBuf {
        self.options.cache.entry(KIND, source.key(source.version()))
    }

    fn inflate(
        &self,
        source: &Source,
        stored: &Stored,
        compression: Compression,
        mut copy: &File,
    ) -> Result<()> {
        let unreadable = |error| Error::unreadable(&source.path, error);
        let mut write =
            |bytes: &[u8]| copy.write_all(bytes).map_err(|e| self.unwritable(source, e));
        let mut stream = stored().map_err(unreadable)?;
        let mut reader = compression.reader(&mut *stream);
        let mut chunk = vec![0; 256 << 10];
        let mut total = 0;
        loop {
            crate::Interrupt::check().map_err(unreadable)?;
            match reader.read(&mut chunk) {
                Ok(0) => return Ok(()),
                Ok(len) => {
                    total += len as u64;
                    self.admit(source, total, len as u64)?;
                    self.make_room();
                    write(&chunk[..len])?;
                }
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) if !is_bad_stream(&error) => return Err(unreadable(error)),
                Err(_) if self.options.tolerate_damage => {
                    // The failed read has dropped what it inflated before it met the damage.
                    let again = Inflating::new(stored().map_err(unreadable)?, compression);
                    let rest = again.salvage(total, chunk.len()).map_err(unreadable)?;
                    self.admit(source, total + rest.len() as u64, rest.len() as u64)?;
                    return write(&rest);
                }
                Err(error) => {
                    let cause = format_args!(
                        "the {compression} stream is truncated or damaged after {} inflated bytes \
                         ({error}); copy the shard again, or use on_error=\"mask\" to read the \
                         records before that",
                        Thousands(total)
                    );
                    return Err(Error::new(ErrorKind::Invalid, source.path.display(), cause));
                }
            }
        }
    }

    /// Counts `more` bytes of a copy, which has `total` with them, against both limits.
    fn admit(&self, source: &Source, total: u64, more: u64) -> Result<()> {
        let refuse = |cause| Err(Error::new(ErrorKind::Limit, source.path.display(), cause));
        if total > self.options.max_inflated_bytes {
            return Err(too_large(source, self.options.max_inflated_bytes));
        }
        let mut ledger = self.ledger.lock().unwrap_or_else(PoisonError::into_inner);
        ledger.own_bytes += more;
        match self.options.cache.inflated_limit() {
            Ok(limit) if ledger.own_bytes <= limit => Ok(()),
            Ok(limit) => refuse(format!(
                "the dataset inflates to more than the {} bytes that the cache in {} may hold; \
                 raise INFEED_CACHE_LIMIT, or use block shuffle or uncompressed shards, which need \
                 no copy",
                Thousands(limit),
                self.options.cache.path().display()
            )),
            Err(text) => refuse(format!(
                "cannot be inflated, because INFEED_CACHE_LIMIT is {text:?}; set it to a size \
                 such as 200GiB"
            )),
        }
    }

    /// Evicts other datasets' copies until the cache is within its cap. Whoever is reading one
    /// keeps it through their mapping.
    fn make_room(&self) {
        let limit = self.options.cache.inflated_limit().unwrap_or(u64::MAX);
        let Ledger { own_bytes, others } =
            &mut *self.ledger.lock().unwrap_or_else(PoisonError::into_inner);
        let others = others.get_or_insert_with(|| self.list_others());
        while *own_bytes + others.bytes > limit
            && let Some((path, len)) = others.copies.pop()
        {
            let _ = fs::remove_file(path);
            others.bytes -= len;
        }
    }

    fn list_others(&self) -> OtherCopies {
        let own: HashSet<_> = self.dataset.iter().map(|source| self.path_of(source)).collect();
        let entries = fs::read_dir(self.options.cache.path().join(KIND)).into_iter().flatten();
        let mut copies: Vec<_> = entries
            .filter_map(|entry| Some(entry.ok()?.path()))
            .filter(|path| !own.contains(&path.with_extension("")) && !is_being_written(path))
            .filter_map(|path| Some((fs::metadata(&path).ok()?, path)))
            .collect();
        copies.sort_by_key(|(metadata, _)| std::cmp::Reverse(metadata.modified().ok()));
        let copies: Vec<_> = copies.into_iter().map(|(meta, path)| (path, meta.len())).collect();
        OtherCopies { bytes: copies.iter().map(|(_, len)| len).sum(), copies }
    }

    fn unwritable(&self, source: &Source, error: io::Error) -> Error {
        let cause = format_args!(
            "cannot be inflated into the cache in {}: {error}; set INFEED_CACHE to a writable \
             folder with free space, or store the shard uncompressed",
            self.options.cache.path().display()
        );
        Error::new(ErrorKind::Io, source.path.display(), cause)
    }
}

pub fn too_large(source: &Source, limit: u64) -> Error {
    let cause = format_args!(
        "inflates to more than max_inflated_bytes ({}); raise that limit if the shard is meant to \
         be so large",
        Thousands(limit)
    );
    Error::new(ErrorKind::Limit, source.path.display(), cause)
}

/// Locks and empties the file that a copy is written to, so that the ranks of a job inflate each
/// shard once between them. `None` if another process had it, and has now finished or given up.
fn claim(path: &Path) -> io::Result<Option<File>> {
    let open = || File::options().read(true).write(true).create(true).truncate(false).open(path);
    let file = crate::cache::create_in(path.parent().unwrap_or(path), open)?;
    file.lock()?;
    if !is_at(&file, path) {
        file.unlock()?;
        return Ok(None);
    }
    file.set_len(0)?;
    Ok(Some(file))
}

/// Gives a finished copy its name. If the cache was deleted meanwhile, the open file still serves,
/// and what is now at `partial_path` is another process's unfinished copy.
fn publish(copy: &File, partial_path: &Path, path: &Path) -> io::Result<()> {
    copy.sync_data()?;
    match is_at(copy, partial_path).then(|| fs::rename(partial_path, path)) {
        Some(Err(error)) if error.kind() != io::ErrorKind::NotFound => Err(error),
        _ => Ok(()),
    }
}

fn is_at(file: &File, path: &Path) -> bool {
    matches!((file.metadata(), fs::metadata(path)), (Ok(it), Ok(there)) if it.ino() == there.ino())
}

fn is_being_written(path: &Path) -> bool {
    path.extension().is_some() && File::open(path).is_ok_and(|file| file.try_lock_shared().is_err())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rivals_unfinished_copy_is_not_published_after_the_cache_was_deleted() {
        let cache = tempfile::tempdir().unwrap();
        let (partial, whole) = (cache.path().join("a.partial"), cache.path().join("a"));
        let ours = claim(&partial).unwrap().unwrap();
        fs::remove_dir_all(cache.path()).unwrap();
        let rivals = claim(&partial).unwrap().unwrap();
        publish(&ours, &partial, &whole).unwrap();
        assert!(!whole.exists());
        publish(&rivals, &partial, &whole).unwrap();
        assert!(is_at(&rivals, &whole));
    }
}
