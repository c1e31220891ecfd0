//! Plain copies of compressed files, kept in the cache.

use std::fs::File;
use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::SystemTime;

use infeed_runtime::{Progress, Thousands, check_cancelled, warn};

use super::lock::{Claim, PATIENCE, PartialCopy};
use super::stream::Inflating;
use super::{Compression, is_bad_stream, too_large};
use crate::local::LocalFile;
use crate::{Cache, Error, ErrorKind, Kind, Object, Result, StoredFile, counted};

/// Makes the copies that one dataset needs.
pub struct InflatedCopies<'a> {
    cache: &'a Cache,
    progress: &'a Progress,
    max_inflated_bytes: u64,
    tolerate_damage: bool,
    /// Of all the dataset's copies so far.
    bytes: AtomicU64,
}

impl<'a> InflatedCopies<'a> {
    /// With `tolerate_damage`, a stream that breaks off is copied as far as it goes.
    pub fn new(
        dataset: &[StoredFile],
        cache: &'a Cache,
        progress: &'a Progress,
        max_inflated_bytes: u64,
        tolerate_damage: bool,
    ) -> Self {
        // Named now, so that making the first copy cannot evict the last.
        dataset.iter().for_each(|file| drop(entry(file, cache)));
        Self { cache, progress, max_inflated_bytes, tolerate_damage, bytes: AtomicU64::new(0) }
    }

    /// Finds or makes the plain copy of `source`, whose length is `expected` if that is known. A
    /// bucket downloads `ahead` MiB before the inflater.
    pub fn copy_of(
        &self,
        source: &StoredFile,
        compression: Compression,
        expected: Option<u64>,
        ahead: usize,
    ) -> Result<Arc<dyn Object>> {
        self.copy_by(source, expected, |copy| self.inflate(source, compression, ahead, copy))
    }

    /// Like [`copy_of`](Self::copy_of), for a file that `fill` knows how to make plain.
    pub fn copy_by(
        &self,
        source: &StoredFile,
        expected: Option<u64>,
        fill: impl Fn(&mut dyn Write) -> Result<()>,
    ) -> Result<Arc<dyn Object>> {
        let path = entry(source, self.cache);
        let as_object = |file: &File| match LocalFile::copy(path.clone(), file) {
            Ok(copy) => Ok(Arc::new(copy) as Arc<dyn Object>),
            Err(error) => Err(source.unreadable(error)),
        };
        let finished = || {
            let copy = File::open(&path).ok()?;
            let len = copy.metadata().ok()?.len();
            expected.is_none_or(|expected| expected == len).then_some((copy, len))
        };
        loop {
            if let Some((copy, len)) = finished() {
                self.admit(source, len, len)?;
                // Eviction goes by this time, since many mounts keep no access times.
                let _ = copy.set_modified(SystemTime::now());
                self.progress.advance(source.size());
                return as_object(&copy);
            }
            let unwritable = |error| self.unwritable(source, error);
            let show_progress = || self.progress.advance(0);
            let claim =
                PartialCopy::claim(&path.with_extension("partial"), PATIENCE, show_progress);
            match claim.map_err(unwritable)? {
                Claim::Ours(partial) if finished().is_none() => {
                    let file = &partial.file;
                    let mut copy = Admitted { copies: self, source, file, len: 0, failure: None };
                    partial.while_alive(PATIENCE, || {
                        let outcome = fill(&mut copy);
                        copy.failure.map_or(outcome, Err)?;
                        partial.publish(&path).map_err(unwritable)
                    })?;
                    return as_object(&partial.file);
                }
                Claim::Stalled => warn(&format!(
                    "{}: another process that was inflating it has been silent for {} s and \
                     may be suspended; inflating it here",
                    source.path().display(),
                    PATIENCE.as_secs()
                )),
                _ => {}
            }
        }
    }

    /// Removes a copy that has turned out to be damaged.
    pub fn discard(&self, source: &StoredFile) {
        let _ = std::fs::remove_file(entry(source, self.cache));
    }

    fn inflate(
        &self,
        source: &StoredFile,
        compression: Compression,
        ahead: usize,
        copy: &mut dyn Write,
    ) -> Result<()> {
        let unreadable = |error| source.unreadable(error);
        let stored = || source.object().stream(ahead);
        let mut write =
            |bytes: &[u8]| copy.write_all(bytes).map_err(|e| self.unwritable(source, e));
        let mut stream = counted(stored().map_err(unreadable)?, self.progress);
        let mut reader = compression.reader(&mut *stream);
        let mut chunk = vec![0; 256 << 10];
        let mut total = 0;
        loop {
            check_cancelled().map_err(unreadable)?;
            match reader.read(&mut chunk) {
                Ok(0) => return Ok(()),
                Ok(len) => {
                    total += len as u64;
                    write(&chunk[..len])?;
                }
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) if !is_bad_stream(&error) => return Err(unreadable(error)),
                Err(_) if self.tolerate_damage => {
                    // The failed read has dropped what it inflated before it met the damage.
                    let again = Inflating::new(stored().map_err(unreadable)?, compression);
                    let rest = again.salvage(total, chunk.len()).map_err(unreadable)?;
                    return write(&rest);
                }
                Err(error) => {
                    let cause = format_args!(
                        "the {compression} stream is truncated or damaged after {} inflated bytes \
                         ({error}); copy the shard again, or use on_error=\"mask\" to read the \
                         records before that",
                        Thousands(total)
                    );
                    return Err(Error::new(ErrorKind::Invalid, source.path().display(), cause));
                }
            }
        }
    }

    /// Counts `more` bytes of a copy, which has `total` with them, against both limits.
    fn admit(&self, source: &StoredFile, total: u64, more: u64) -> Result<()> {
        let refuse = |cause| Err(Error::new(ErrorKind::Limit, source.path().display(), cause));
        if total > self.max_inflated_bytes {
            return Err(too_large(source, self.max_inflated_bytes));
        }
        let bytes = self.bytes.fetch_add(more, Relaxed) + more;
        match self.cache.limit() {
            Ok(limit) if bytes <= limit => Ok(()),
            Ok(limit) => refuse(format!(
                "the dataset inflates to more than the {} bytes that the cache in {} may hold; \
                 raise INFEED_CACHE_LIMIT, or use block shuffle or uncompressed shards, which need \
                 no copy",
                Thousands(limit),
                self.cache.path().display()
            )),
            Err(text) => refuse(format!(
                "cannot be inflated, because INFEED_CACHE_LIMIT is {text:?}; set it to a size \
                 such as 200GiB"
            )),
        }
    }

    fn unwritable(&self, source: &StoredFile, error: io::Error) -> Error {
        let cause = format_args!(
            "cannot be inflated into the cache in {}: {error}; set INFEED_CACHE to a writable \
             folder with free space, or store the shard uncompressed",
            self.cache.path().display()
        );
        Error::new(ErrorKind::Io, source.path().display(), cause)
    }
}

/// Writes a copy within the limits. It keeps why it failed, which an `io::Error` cannot say.
struct Admitted<'a> {
    copies: &'a InflatedCopies<'a>,
    source: &'a StoredFile,
    file: &'a File,
    len: u64,
    failure: Option<Error>,
}

impl Write for Admitted<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let (copies, source, more) = (self.copies, self.source, bytes.len() as u64);
        self.len += more;
        let written = copies.admit(source, self.len, more).and_then(|()| {
            copies.cache.make_room(more);
            self.file.write_all(bytes).map_err(|error| copies.unwritable(source, error))
        });
        match written {
            Ok(()) => Ok(bytes.len()),
            Err(error) => Err(io::Error::other(self.failure.get_or_insert(error).to_string())),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn entry(file: &StoredFile, cache: &Cache) -> PathBuf {
    cache.entry(Kind::Inflated, file.key(file.version()))
}
