//! Opening TFRecord files: how each one's records will be reached, and its index.

use std::sync::Arc;

use infeed_runtime::{Progress, map_in_parallel};
use infeed_storage::{
    Compression, InPlace, InflatedCopies, Object, Result, StoredFile, Stream, counted,
};

use super::indexing::{self, Index};
use super::shard::Shard;
use super::sniff::sniff;
use crate::{OpenOptions, RecordSource};

/// Opens the files of one dataset.
pub fn open(files: &[StoredFile], options: &OpenOptions) -> Result<Vec<Arc<dyn RecordSource>>> {
    let progress = Progress::on_stderr(files.iter().map(StoredFile::size).sum(), |done, total| {
        format!("indexing shards, once: {:.2} of {:.2} GB", done as f64 / 1e9, total as f64 / 1e9)
    });
    let OpenOptions { cache, max_inflated_bytes, tolerate_damage, .. } = options;
    let opener = Opener {
        options,
        copies: InflatedCopies::new(files, cache, &progress, *max_inflated_bytes, *tolerate_damage),
        progress: &progress,
        ahead: ((options.download_ahead >> 20) / files.len().max(1)).max(1),
    };
    map_in_parallel(files, options.threads, |file| Ok(Arc::new(opener.open(file)?) as _))
}

struct Opener<'a> {
    options: &'a OpenOptions,
    copies: InflatedCopies<'a>,
    progress: &'a Progress,
    ahead: usize,
}

impl Opener<'_> {
    fn open(&self, file: &StoredFile) -> Result<Shard> {
        let found = indexing::find(file, &self.options.cache);
        let compression = match &found {
            Some(index) => index.summary.compression,
            None => sniff(
                &mut *file.object().stream(0).map_err(|it| file.unreadable(it))?,
                file.path(),
            )?,
        };
        match compression {
            Compression::None => self.plain(file, found),
            _ if self.options.inflate_in_place => self.in_place(file, compression, found),
            _ => self.copied(file, compression, found),
        }
    }

    fn plain(&self, file: &StoredFile, found: Option<Index>) -> Result<Shard> {
        let index = match found.inspect(|_| self.progress.advance(file.size())) {
            Some(index) => index,
            None => indexing::build(
                file,
                &mut *self.scan(file)?,
                Compression::None,
                &self.options.cache,
            )?,
        };
        Shard::new(file, Arc::clone(file.object()), None, index, self.options)
    }

    fn in_place(
        &self,
        file: &StoredFile,
        compression: Compression,
        found: Option<Index>,
    ) -> Result<Shard> {
        let OpenOptions { cache, max_inflated_bytes: limit, .. } = self.options;
        let contents = |index: &Index| (index.summary.plain_bytes, index.summary.fingerprint);
        let found = found.filter(|index| index.summary.plain_bytes <= *limit);
        let plain =
            found.as_ref().and_then(|it| InPlace::find(file, compression, contents(it), cache));
        let (index, plain) = match found.zip(plain).inspect(|_| self.progress.advance(file.size()))
        {
            Some(both) => both,
            // One pass gives both the index and the checkpoints.
            None => InPlace::build(file, self.scan(file)?, compression, *limit, cache, |plain| {
                let index = indexing::build(file, plain, compression, cache)?;
                let contents = contents(&index);
                Ok((index, contents))
            })?,
        };
        if !plain.is_quick() {
            return self.copied(file, compression, Some(index));
        }
        let plain = Arc::new(plain);
        Shard::new(file, Arc::clone(&plain) as Arc<dyn Object>, Some(plain), index, self.options)
    }

    fn copied(
        &self,
        file: &StoredFile,
        compression: Compression,
        found: Option<Index>,
    ) -> Result<Shard> {
        let expected = found.as_ref().map(|index| index.summary.plain_bytes);
        let copy = self.copies.copy_of(file, compression, expected, self.ahead)?;
        // A damaged stream may end at another byte in the copy than where it was read in place.
        let index = match found.filter(|_| expected == Some(copy.size())) {
            Some(index) => index,
            None => {
                let mut plain = copy.stream(0).map_err(|error| file.unreadable(error))?;
                indexing::build(file, &mut *plain, compression, &self.options.cache)?
            }
        };
        Shard::new(file, copy, None, index, self.options)
    }

    /// The stored bytes, for one pass that the user sees the progress of.
    fn scan<'a>(&'a self, file: &'a StoredFile) -> Result<Box<dyn Stream + 'a>> {
        let stream = file.object().stream(self.ahead).map_err(|error| file.unreadable(error))?;
        Ok(counted(stream, self.progress))
    }
}
