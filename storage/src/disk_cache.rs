//! The disk cache: a wrapper that keeps the pieces of a remote object as they are downloaded.
//!
//! Each object has a sparse file: a mark of one byte for each piece, which is 0 until the piece is
//! there, then the object. Nothing of the running dataset is evicted, which shuffled epochs would
//! only fetch again.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::Arc;

use xxhash_rust::xxh3::xxh3_64;

use crate::memory::zeroed;
use crate::{Access, Cache, IoMode, Kind, Object, Pending, Piece, Stream};

/// The mark of a piece that was kept with no checksum, as version 0.1 did.
const UNCHECKED: u8 = 1;

/// Says whether some bytes are the piece with this number. Only a record format can know.
pub type Verifier = Box<dyn Fn(u64, &[u8]) -> bool + Send + Sync>;

/// An object that is read from the cache folder where possible.
pub struct DiskCached {
    inner: Arc<dyn Object>,
    pieces: u64,
    verify: Verifier,
    path: PathBuf,
    cache: Cache,
}

impl DiskCached {
    /// Wraps an object of so many pieces, whose version `key` names. It keeps nothing until it is
    /// [admitted](Self::admit).
    pub fn new(
        inner: Arc<dyn Object>,
        pieces: u64,
        verify: Verifier,
        cache: &Cache,
        key: u64,
    ) -> Self {
        Self { inner, pieces, verify, path: cache.entry(Kind::Download, key), cache: cache.clone() }
    }

    /// Gives room to as many whole objects as fit within `limit` bytes, and says which they are.
    pub fn admit(objects: &[Self], limit: u64) -> Vec<bool> {
        let Some(Self { cache, .. }) = objects.first() else { return Vec::new() };
        let wanted: Vec<_> =
            objects.iter().map(|it| (it.path.clone(), it.pieces + it.size())).collect();
        cache.reserve_downloads(&wanted, limit).unwrap_or_else(|error| {
            cache.warn_unwritable(&error);
            vec![false; objects.len()]
        })
    }

    fn holds(&self, pieces: &[Piece]) -> bool {
        File::open(&self.path).is_ok_and(|file| pieces.iter().all(|it| mark_in(&file, it) != 0))
    }

    /// The pieces, if all are there and intact.
    fn load(&self, pieces: &[Piece]) -> Option<Vec<Vec<u8>>> {
        let file = File::open(&self.path).ok()?;
        let load = |piece: &Piece| {
            let mut bytes = zeroed(piece.len()).ok()?;
            file.read_exact_at(&mut bytes, self.pieces + piece.range.start).ok()?;
            let is_as_kept = [UNCHECKED, mark_of(&bytes)].contains(&mark_in(&file, piece));
            (is_as_kept && (self.verify)(piece.number, &bytes)).then_some(bytes)
        };
        pieces.iter().map(load).collect()
    }

    fn keep(&self, pieces: &[Piece], buffers: &[Vec<u8>]) {
        // A file that was evicted stays away.
        let Ok(file) = File::options().write(true).open(&self.path) else { return };
        let written = pieces.iter().zip(buffers).try_for_each(|(piece, bytes)| {
            file.write_all_at(bytes, self.pieces + piece.range.start)?;
            file.write_all_at(&[mark_of(bytes)], piece.number)
        });
        if let Err(error) = written {
            self.cache.warn_unwritable(&error);
        }
    }
}

impl Object for DiskCached {
    fn size(&self) -> u64 {
        self.inner.size()
    }

    fn access(&self, mode: IoMode) -> Access {
        Access { is_mapped: false, ..self.inner.access(mode) }
    }

    fn read(self: Arc<Self>, pieces: Vec<Piece>) -> Pending {
        let download = (!self.holds(&pieces)).then(|| Arc::clone(&self.inner).read(pieces.clone()));
        Box::new(move || {
            let download = match download {
                Some(download) => download,
                None => match self.load(&pieces) {
                    Some(buffers) => return Ok(buffers),
                    None => Arc::clone(&self.inner).read(pieces.clone()),
                },
            };
            download().inspect(|buffers| self.keep(&pieces, buffers))
        })
    }

    fn stream(&self, ahead: usize) -> io::Result<Box<dyn Stream + '_>> {
        self.inner.stream(ahead)
    }

    fn forget(&self, piece: u64) {
        let file = File::options().write(true).open(&self.path);
        let _ = file.and_then(|file| file.write_all_at(&[0], piece));
    }
}

/// A short checksum, since some formats have none for the verifier to check.
fn mark_of(bytes: &[u8]) -> u8 {
    2 + (xxh3_64(bytes) % 254) as u8
}

fn mark_in(file: &File, piece: &Piece) -> u8 {
    let mut mark = [0];
    file.read_exact_at(&mut mark, piece.number).map_or(0, |()| mark[0])
}
