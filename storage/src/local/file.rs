//! A local file as an [`Object`]: a shard itself, or its inflated copy.

use std::fs::{self, File};
use std::io::{self, IoSliceMut, Read, Seek, SeekFrom};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use infeed_runtime::{Backoff, Thousands};

use super::{Mapping, Stamp, is_on_network};
use crate::memory::room_for;
use crate::stream::{FileStream, MemoryStream, Stream};
use crate::{Access, IoMode, LEAVE_ALONE, Object, Pending, Piece};

/// A mapping keeps the bytes of a file that is deleted or replaced, so there is no hurry to notice.
const CHECK_EVERY: u64 = 64;

/// A file that is opened only for moments, and that must stay what it was.
pub struct LocalFile {
    path: PathBuf,
    stamp: Stamp,
    is_on_network: bool,
    /// Whether it is ours, in the cache, from where it may be evicted while in use.
    is_copy: bool,
    mapping: OnceLock<Option<Arc<Mapping>>>,
    pieces_mapped: AtomicU64,
}

impl LocalFile {
    /// A user's file. It is not mapped until it is read.
    pub fn new(path: PathBuf, stamp: Stamp, is_on_network: bool) -> Self {
        let (mapping, pieces_mapped) = (OnceLock::new(), AtomicU64::new(1));
        Self { path, stamp, is_on_network, is_copy: false, mapping, pieces_mapped }
    }

    /// A copy is mapped at once, which keeps its contents through eviction.
    pub fn copy(path: PathBuf, file: &File) -> io::Result<Self> {
        let (stamp, is_on_network) = (Stamp::of(&file.metadata()?), is_on_network(&path));
        let mapping = Mapping::new(file, stamp.len).map(Arc::new).into();
        Ok(Self { is_copy: true, mapping, ..Self::new(path, stamp, is_on_network) })
    }

    fn open(&self) -> io::Result<File> {
        let file = File::open(&self.path).map_err(explain_absence)?;
        self.compare(Stamp::of(&file.metadata()?))?;
        Ok(file)
    }

    /// Fills each piece's buffer.
    fn copy_out(&self, pieces: &[Piece], buffers: &mut [Vec<u8>]) -> io::Result<()> {
        buffers.iter_mut().zip(pieces).for_each(|(buffer, piece)| buffer.resize(piece.len(), 0));
        let mut file = match (self.open(), self.mapping()) {
            (Err(error), Some(mapping)) if self.outlives(&error) => {
                for (buffer, piece) in buffers.iter_mut().zip(pieces) {
                    buffer.copy_from_slice(&mapping[piece.range.start as usize..][..piece.len()]);
                }
                return Ok(());
            }
            (file, _) => file?,
        };
        if let [only] = buffers {
            return file.read_exact_at(only, pieces[0].range.start);
        }
        let filled = buffers.iter_mut().filter(|buffer| !buffer.is_empty());
        let mut slices: Vec<_> = filled.map(|buffer| IoSliceMut::new(buffer)).collect();
        let mut unfilled = &mut slices[..];
        file.seek(SeekFrom::Start(pieces[0].range.start))?;
        while !unfilled.is_empty() {
            match file.read_vectored(unfilled)? {
                0 => return Err(io::ErrorKind::UnexpectedEof.into()),
                len => IoSliceMut::advance_slices(&mut unfilled, len),
            }
        }
        Ok(())
    }

    fn mapping(&self) -> Option<&Arc<Mapping>> {
        self.mapping.get()?.as_ref()
    }

    /// Whether `error` only says that a copy was evicted, which its mapping survives.
    fn outlives(&self, error: &io::Error) -> bool {
        self.is_copy && error.kind() == io::ErrorKind::NotFound && self.mapping().is_some()
    }

    fn compare(&self, now: Stamp) -> io::Result<()> {
        let then = self.stamp;
        // Some FUSE mounts renumber files, so a new inode alone proves nothing.
        let is_another =
            (now.device, now.inode) != (then.device, then.inode) && now.version() != then.version();
        let change = if is_another && !self.is_copy {
            "was replaced".to_owned()
        } else if now.len < then.len {
            format!("shrank from {} to {} bytes", Thousands(then.len), Thousands(now.len))
        } else {
            return Ok(());
        };
        Err(io::Error::other(format!("the shard {change} while in use; {LEAVE_ALONE}")))
    }
}

impl Object for LocalFile {
    fn size(&self) -> u64 {
        self.stamp.len
    }

    fn access(&self, mode: IoMode) -> Access {
        let is_mapped = mode == IoMode::Mmap || (mode == IoMode::Auto && !self.is_on_network);
        Access { is_mapped, ..Access::default() }
    }

    fn read(self: Arc<Self>, pieces: Vec<Piece>) -> Pending {
        // Allocated by the one thread that starts reads, since each thread's heap keeps its own peak.
        let buffers = pieces.iter().map(|it| room_for(it.len())).collect::<io::Result<Vec<_>>>();
        Box::new(move || {
            let mut buffers = buffers?;
            with_retries(|| self.copy_out(&pieces, &mut buffers)).map(|()| buffers)
        })
    }

    fn stream(&self, _: usize) -> io::Result<Box<dyn Stream + '_>> {
        match (self.open(), self.mapping()) {
            (Err(error), Some(mapping)) if self.outlives(&error) => {
                Ok(Box::new(MemoryStream(mapping)))
            }
            (file, _) => Ok(FileStream::boxed(file?)?),
        }
    }

    fn map(&self) -> io::Result<Option<&Arc<Mapping>>> {
        if self.mapping.get().is_none() {
            // Threads race to map it rather than wait, so a fork never inherits a wait for I/O.
            let file = with_retries(|| self.open())?;
            let _ = self.mapping.set(Mapping::new(&file, self.stamp.len).map(Arc::new));
        } else if !self.is_copy
            && self.pieces_mapped.fetch_add(1, Relaxed).is_multiple_of(CHECK_EVERY)
        {
            let check =
                || self.compare(Stamp::of(&fs::metadata(&self.path).map_err(explain_absence)?));
            // A change must fail the next piece too, and not only every so many.
            with_retries(check).inspect_err(|_| self.pieces_mapped.store(0, Relaxed))?;
        }
        Ok(self.mapping().filter(|mapping| mapping.is_intact()))
    }

    fn was_modified(&self) -> bool {
        let modified = |metadata| Stamp::of(&metadata).modified != self.stamp.modified;
        !self.is_copy && fs::metadata(&self.path).is_ok_and(modified)
    }
}

/// Repeats what the operating system failed at. What we concluded ourselves is final.
pub fn with_retries<T>(attempt: impl FnMut() -> io::Result<T>) -> io::Result<T> {
    Backoff::retry(|error: &io::Error| error.raw_os_error().is_some(), attempt)
}

fn explain_absence(error: io::Error) -> io::Error {
    match error.kind() {
        kind @ io::ErrorKind::NotFound => {
            io::Error::new(kind, format!("the shard vanished while in use; {LEAVE_ALONE}"))
        }
        _ => error,
    }
}
