//! Opening one shard: how its records will be reached, and its index.

use std::io;

use super::indexing::{self, Index};
use super::inflate::Inflater;
use super::plain::PlainFile;
use super::progress::Progress;
use super::shard::{Access, Shard};
use super::source::{Home, Source};
use super::{OpenOptions, in_place};
use crate::error::Result;
use crate::stream::Stream;
use crate::tfrecord::Compression;
use crate::tfrecord::sniff::sniff;

/// The MiB that all scans of a dataset download ahead, between them.
const PIECES_AHEAD: usize = 32;

/// Opens the shards of one dataset.
pub struct Opener<'a> {
    options: &'a OpenOptions,
    inflater: Inflater<'a>,
    progress: Progress,
    pieces_ahead: usize,
}

impl<'a> Opener<'a> {
    pub fn new(options: &'a OpenOptions, dataset: &'a [Source]) -> Self {
        Self {
            options,
            inflater: Inflater::new(options, dataset),
            progress: Progress::new(dataset.iter().map(Source::len).sum()),
            pieces_ahead: (PIECES_AHEAD / dataset.len().max(1)).max(1),
        }
    }

    pub fn open(&self, source: &Source) -> Result<Shard> {
        let found = indexing::find(source, &self.options.cache);
        let compression = match &found {
            Some(index) => index.summary.compression,
            None => sniff(&mut *source.open(0).map_err(|e| source.unreadable(e))?, &source.path)?,
        };
        let (access, index) = match compression {
            Compression::None => self.plain(source, found)?,
            _ if self.options.inflate_in_place => self.in_place(source, compression, found)?,
            _ => self.copied(source, compression, found)?,
        };
        Shard::new(source, access, index, self.options)
    }

    fn plain(&self, source: &Source, found: Option<Index>) -> Result<(Access, Index)> {
        let access = match source.home {
            Home::File(stamp) => Access::File(PlainFile::shard(source.absolute.clone(), stamp)),
            Home::Object(..) => Access::Object,
        };
        if let Some(index) = found {
            self.progress.skip(source.len());
            return Ok((access, index));
        }
        let mut stored = self.scan(source).map_err(|error| source.unreadable(error))?;
        Ok((access, indexing::build(source, &mut *stored, Compression::None, &self.options.cache)?))
    }

    fn in_place(
        &self,
        source: &Source,
        compression: Compression,
        found: Option<Index>,
    ) -> Result<(Access, Index)> {
        let found =
            found.filter(|index| index.summary.plain_bytes <= self.options.max_inflated_bytes);
        let checkpoints =
            found.as_ref().and_then(|it| in_place::find(source, &it.summary, &self.options.cache));
        let (index, checkpoints) = match found.zip(checkpoints) {
            Some(both) => {
                self.progress.skip(source.len());
                both
            }
            None => {
                let stored = self.scan(source).map_err(|error| source.unreadable(error))?;
                in_place::build(source, stored, compression, self.options)?
            }
        };
        if checkpoints.are_close_enough(index.summary.plain_bytes) {
            Ok((Access::Compressed(checkpoints), index))
        } else {
            self.copied(source, compression, Some(index))
        }
    }

    fn copied(
        &self,
        source: &Source,
        compression: Compression,
        found: Option<Index>,
    ) -> Result<(Access, Index)> {
        let unreadable = |error| source.unreadable(error);
        let expected = found.as_ref().map(|index| index.summary.plain_bytes);
        let (path, file) =
            self.inflater.copy_of(source, &|| self.scan(source), compression, expected)?;
        let copy = PlainFile::copy(path, &file).map_err(unreadable)?;
        // A damaged stream may end at another byte in the copy than where it was read in place.
        let index = match found.filter(|_| expected == Some(copy.len())) {
            Some(index) => index,
            None => {
                let mut plain = copy.stream().map_err(unreadable)?;
                indexing::build(source, &mut *plain, compression, &self.options.cache)?
            }
        };
        Ok((Access::File(copy), index))
    }

    /// The stored bytes, for one pass that the user sees the progress of.
    fn scan(&self, source: &Source) -> io::Result<Box<dyn Stream + '_>> {
        Ok(self.progress.following(source.open(self.pieces_ahead)?))
    }
}
