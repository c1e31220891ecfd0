//! The file that records are read from: a shard itself, or its inflated copy.

use std::fs::{self, File};
use std::io::{self, IoSliceMut, Read, Seek, SeekFrom};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::OnceLock;

use crate::error::Thousands;
use crate::os::{self, Mapping, Stamp};
use crate::stream::{FileStream, MemoryStream, Stream};

/// How records are read from local files. It changes speed, never data.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum IoMode {
    /// Positioned reads on network and FUSE mounts, and memory maps elsewhere.
    #[default]
    Auto,
    /// Memory maps, which copy nothing, wherever a file can be mapped.
    Mmap,
    /// Positioned reads, which cost a copy and are safe whatever happens to the file.
    Read,
}

/// A file that is opened only for moments, and that must stay what it was.
pub struct PlainFile {
    path: PathBuf,
    stamp: Stamp,
    /// Whether it is ours, in the cache, from where it may be evicted while in use.
    is_copy: bool,
    view: OnceLock<View>,
}

struct View {
    mapping: Option<Mapping>,
    is_remote: bool,
}

impl View {
    fn of(file: &File, len: u64) -> Self {
        Self { mapping: Mapping::new(file, len), is_remote: os::is_remote(file) }
    }
}

impl PlainFile {
    pub fn shard(path: PathBuf, stamp: Stamp) -> Self {
        Self { path, stamp, is_copy: false, view: OnceLock::new() }
    }

    /// A copy is mapped at once, which keeps its contents through eviction.
    pub fn copy(path: PathBuf, file: &File) -> io::Result<Self> {
        let stamp = Stamp::of(&file.metadata()?);
        Ok(Self { path, stamp, is_copy: true, view: View::of(file, stamp.len).into() })
    }

    pub fn len(&self) -> u64 {
        self.stamp.len
    }

    pub fn open(&self) -> io::Result<File> {
        let file = File::open(&self.path).map_err(explain_absence)?;
        self.compare(Stamp::of(&file.metadata()?))?;
        Ok(file)
    }

    /// The whole file, for scanning.
    pub fn stream(&self) -> io::Result<Box<dyn Stream + '_>> {
        match self.open() {
            Err(error) if self.outlives(&error) => {
                Ok(Box::new(MemoryStream(self.mapped(0..self.stamp.len as usize)?)))
            }
            file => Ok(FileStream::boxed(file?)?),
        }
    }

    /// Makes `range` resident: as a copy, or else (`None`) in [`mapped`](Self::mapped).
    pub fn load(&self, range: Range<usize>, mode: IoMode) -> io::Result<Option<Vec<u8>>> {
        let Some(file) = self.populate_or_open(range.clone(), mode)? else { return Ok(None) };
        let mut bytes = os::zeroed(range.len())?;
        file.read_exact_at(&mut bytes, range.start as u64)?;
        Ok(Some(bytes))
    }

    /// Like [`load`](Self::load) for pieces that follow each other; none come back if mapped.
    pub fn load_pieces(
        &self,
        start: usize,
        lens: impl Iterator<Item = usize>,
        mode: IoMode,
    ) -> io::Result<Vec<Vec<u8>>> {
        let lens: Vec<_> = lens.collect();
        let Some(mut file) =
            self.populate_or_open(start..start + lens.iter().sum::<usize>(), mode)?
        else {
            return Ok(Vec::new());
        };
        let mut pieces: Vec<_> = lens.into_iter().map(os::zeroed).collect::<io::Result<_>>()?;
        let mut slices: Vec<_> = pieces.iter_mut().map(|piece| IoSliceMut::new(piece)).collect();
        let mut unfilled = &mut slices[..];
        file.seek(SeekFrom::Start(start as u64))?;
        while !unfilled.is_empty() {
            match file.read_vectored(unfilled)? {
                0 => return Err(io::ErrorKind::UnexpectedEof.into()),
                len => IoSliceMut::advance_slices(&mut unfilled, len),
            }
        }
        Ok(pieces)
    }

    /// Makes `range` resident in the mapping, or else gives the file to read it from.
    fn populate_or_open(&self, range: Range<usize>, mode: IoMode) -> io::Result<Option<File>> {
        if let Some(mapping) = self.mapping_for(mode)? {
            match mapping.populate(range.clone()) {
                Ok(()) => return Ok(None),
                Err(error) if error.kind() == io::ErrorKind::InvalidInput => {
                    self.check()?;
                    mapping.touch(range);
                    return Ok(None);
                }
                // A read will say what is wrong.
                Err(_) => {}
            }
        }
        match self.open() {
            Err(error) if self.outlives(&error) => Ok(None),
            file => file.map(Some),
        }
    }

    fn mapping_for(&self, mode: IoMode) -> io::Result<Option<&Mapping>> {
        if mode == IoMode::Read {
            return Ok(None);
        }
        let view = match self.view.get() {
            Some(view) => view,
            None => {
                let view = View::of(&self.open()?, self.stamp.len);
                self.view.get_or_init(|| view)
            }
        };
        Ok(view.mapping.as_ref().filter(|_| mode == IoMode::Mmap || !view.is_remote))
    }

    fn mapping(&self) -> Option<&Mapping> {
        self.view.get()?.mapping.as_ref()
    }

    /// Bytes that [`load`](Self::load) left in the mapping, once it is seen to be safe to touch.
    pub fn mapped(&self, range: Range<usize>) -> io::Result<&[u8]> {
        self.check()?;
        Ok(&self.mapping().ok_or_else(|| io::Error::other("the shard is not mapped"))?[range])
    }

    /// Whether the file has been written to since it was opened.
    pub fn was_modified(&self) -> bool {
        let modified = |metadata| Stamp::of(&metadata).modified != self.stamp.modified;
        !self.is_copy && fs::metadata(&self.path).is_ok_and(modified)
    }

    fn check(&self) -> io::Result<()> {
        match fs::metadata(&self.path) {
            Ok(metadata) => self.compare(Stamp::of(&metadata)),
            Err(error) if self.outlives(&error) => Ok(()),
            Err(error) => Err(explain_absence(error)),
        }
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

pub const LEAVE_ALONE: &str = "leave shards alone while they are read, and open the dataset again";

fn explain_absence(error: io::Error) -> io::Error {
    match error.kind() {
        kind @ io::ErrorKind::NotFound => {
            io::Error::new(kind, format!("the shard vanished while in use; {LEAVE_ALONE}"))
        }
        _ => error,
    }
}
