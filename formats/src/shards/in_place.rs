//! Finding or making the checkpoints of a compressed shard.

use std::io;
use std::path::PathBuf;

use super::OpenOptions;
use super::checkpoints::{CheckpointWriter, Checkpoints};
use super::index::Summary;
use super::indexing::{self, Index};
use super::inflate::too_large;
use super::source::{Home, Source};
use crate::cache::{self, Cache};
use crate::error::{Error, ErrorKind, Result};
use crate::remote::Download;
use crate::stream::{Stream, from_start};
use crate::tfrecord::Compression;
use crate::tfrecord::inflating::Inflating;

const KIND: &str = "checkpoints-v1";
pub const SUFFIX: &str = ".checkpoints-v1";

/// The checkpoints that belong to this index: in the cache, or else beside the shard.
pub fn find(source: &Source, summary: &Summary, cache: &Cache) -> Option<Checkpoints> {
    let (cached, witness) = (cached(source, cache), witness(source, summary));
    Checkpoints::load(&cached, witness).or_else(|| {
        let Home::Object(object, _) = &source.home else {
            return Checkpoints::load(&source.beside(SUFFIX), witness);
        };
        let object = object.beside(SUFFIX);
        let mut download = Download::new(object.clone(), object.version().ok()?, 1);
        cache::replace(&cached, |file| io::copy(&mut from_start(&mut download), file)).ok()?;
        Checkpoints::load(&cached, witness)
    })
}

/// One pass over the `stored` bytes gives both the index and the checkpoints.
pub fn build(
    source: &Source,
    stored: Box<dyn Stream + '_>,
    compression: Compression,
    options: &OpenOptions,
) -> Result<(Index, Checkpoints)> {
    let (cache, limit) = (&options.cache, options.max_inflated_bytes);
    let unwritable = |error: io::Error| {
        let cause = format_args!(
            "its checkpoints cannot be kept in the cache in {}: {error}; set INFEED_CACHE to a \
             writable folder with room for a sixteenth of the inflated dataset",
            cache.path().display()
        );
        Error::new(ErrorKind::Io, source.path.display(), cause)
    };
    let path = cached(source, cache);
    let mut draft = cache::draft_of(&path).map_err(unwritable)?;
    let mut writer = CheckpointWriter::new(draft.as_file_mut());
    let index = {
        let mut offer = |checkpoint, history: &[u8]| writer.offer(checkpoint, history);
        let mut plain = Inflating::new(stored, compression).at_most(limit).observed_by(&mut offer);
        let index = indexing::build(source, &mut plain, compression, cache);
        if plain.is_past_limit() { Err(too_large(source, limit)) } else { index }
    }?;
    let witness = witness(source, &index.summary);
    writer.finish(witness).map_err(unwritable)?;
    // The open file serves even if the cache has just been deleted.
    let checkpoints = Checkpoints::read(draft.as_file(), witness);
    let checkpoints = checkpoints.ok_or_else(|| unwritable(io::ErrorKind::InvalidData.into()))?;
    if let Err(failure) = draft.persist(path) {
        cache.warn_unwritable(&failure.error);
    }
    Ok((index, checkpoints))
}

fn cached(source: &Source, cache: &Cache) -> PathBuf {
    cache.entry(KIND, source.key(0))
}

/// Ties checkpoints to the records and to how they were compressed, wherever the shard lies.
fn witness(source: &Source, summary: &Summary) -> u64 {
    summary.fingerprint ^ source.len()
}
