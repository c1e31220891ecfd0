//! A compressed file as an [`Object`] of its plain bytes, inflated from the nearest checkpoint.

use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::Arc;

use super::checkpoints::{CheckpointWriter, Checkpoints, SPACING};
use super::stream::{INFLATING_BYTES, Inflating};
use super::{Compression, too_large};
use crate::local::with_retries;
use crate::memory::zeroed;
use crate::stream::from_start;
use crate::{
    Access, Cache, Error, ErrorKind, IoMode, Kind, Object, Pending, Piece, Result, StoredFile,
    Stream, cache,
};

const SUFFIX: &str = ".checkpoints-v1";

/// The plain contents of a compressed file, of which no copy is made.
pub struct InPlace {
    file: StoredFile,
    compression: Compression,
    size: u64,
    checkpoints: Checkpoints,
}

impl InPlace {
    /// Finds the checkpoints of a file whose plain contents have this size and fingerprint: in the
    /// cache, or else beside the file.
    pub fn find(
        file: &StoredFile,
        compression: Compression,
        (size, fingerprint): (u64, u64),
        cache: &Cache,
    ) -> Option<Self> {
        let (cached, digest) = (entry(file, cache), digest(file, fingerprint));
        let checkpoints = Checkpoints::load(&cached, digest).or_else(|| {
            if !file.is_remote() {
                return Checkpoints::load(&file.beside(SUFFIX), digest);
            }
            let mut download = file.download_beside(SUFFIX)?;
            cache.make_room(download.len());
            cache::replace(&cached, |file| io::copy(&mut from_start(&mut *download), file)).ok()?;
            Checkpoints::load(&cached, digest)
        })?;
        Some(Self { file: file.clone(), compression, size, checkpoints })
    }

    /// Makes the checkpoints while `scan` reads the plain contents, up to `limit` bytes of them.
    /// It must read to their end, and give their size and fingerprint with its own result.
    pub fn build<T>(
        file: &StoredFile,
        stored: Box<dyn Stream + '_>,
        compression: Compression,
        limit: u64,
        cache: &Cache,
        scan: impl FnOnce(&mut dyn Stream) -> Result<(T, (u64, u64))>,
    ) -> Result<(T, Self)> {
        let unwritable = |error: io::Error| {
            let cause = format_args!(
                "its checkpoints cannot be kept in the cache in {}: {error}; set INFEED_CACHE to a \
                 writable folder with room for a sixteenth of the inflated dataset",
                cache.path().display()
            );
            Error::new(ErrorKind::Io, file.path().display(), cause)
        };
        let path = entry(file, cache);
        let mut draft = cache::draft_of(&path).map_err(unwritable)?;
        let mut writer = CheckpointWriter::new(draft.as_file_mut());
        let (scanned, (size, fingerprint)) = {
            let mut offer = |checkpoint, history: &[u8]| writer.offer(checkpoint, history);
            let mut plain =
                Inflating::new(stored, compression).at_most(limit).observed_by(&mut offer);
            let scanned = scan(&mut plain);
            if plain.is_past_limit() { Err(too_large(file, limit)) } else { scanned }
        }?;
        let digest = digest(file, fingerprint);
        writer.finish(digest).map_err(unwritable)?;
        // The open file serves even if the cache has just been deleted.
        let checkpoints = Checkpoints::read(draft.as_file(), draft.path(), digest);
        let checkpoints =
            checkpoints.ok_or_else(|| unwritable(io::ErrorKind::InvalidData.into()))?;
        cache.make_room(checkpoints.as_bytes().len() as u64);
        if let Err(failure) = draft.persist(path) {
            cache.warn_unwritable(&failure.error);
        }
        Ok((scanned, Self { file: file.clone(), compression, size, checkpoints }))
    }

    /// Whether reading any part would be quick. Some compressors leave no place to start in.
    pub fn is_quick(&self) -> bool {
        self.checkpoints.are_close_enough(self.size)
    }

    /// Writes the checkpoints beside the file, and returns their path.
    pub fn export(&self) -> Result<PathBuf> {
        self.file.export(SUFFIX, |file| file.write_all(self.checkpoints.as_bytes()))
    }

    fn inflate(&self, pieces: &[Piece]) -> io::Result<Vec<Vec<u8>>> {
        let range = pieces[0].range.start..pieces[pieces.len() - 1].range.end;
        let mut plain =
            self.checkpoints.open_at(self.file.object().stream(0)?, self.compression, range);
        let read = |piece: &Piece| {
            let mut bytes = zeroed(piece.len())?;
            plain.read_at(&mut bytes, piece.range.start).map(|_| bytes)
        };
        pieces.iter().map(read).collect()
    }
}

impl Object for InPlace {
    fn size(&self) -> u64 {
        self.size
    }

    fn access(&self, _: IoMode) -> Access {
        let is_remote = self.file.is_remote();
        Access { is_mapped: false, is_remote, widest_gap: SPACING, working_bytes: INFLATING_BYTES }
    }

    fn read(self: Arc<Self>, pieces: Vec<Piece>) -> Pending {
        Box::new(move || with_retries(|| self.inflate(&pieces)))
    }

    fn stream(&self, ahead: usize) -> io::Result<Box<dyn Stream + '_>> {
        Ok(Box::new(Inflating::new(self.file.object().stream(ahead)?, self.compression)))
    }

    fn was_modified(&self) -> bool {
        self.file.object().was_modified()
    }
}

fn entry(file: &StoredFile, cache: &Cache) -> PathBuf {
    cache.entry(Kind::Checkpoints, file.key(0))
}

/// Ties checkpoints to the contents and to how they were compressed, wherever the file lies.
fn digest(file: &StoredFile, fingerprint: u64) -> u64 {
    fingerprint ^ file.size()
}
