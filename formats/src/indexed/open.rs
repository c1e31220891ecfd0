//! Opening files: their framing, how each one's records will be reached, and its index.

use std::io::BufWriter;
use std::sync::Arc;

use infeed_runtime::{Progress, map_in_parallel};
use infeed_storage::{
    Compression, InPlace, InflatedCopies, Object, Result, StoredFile, Stream, counted,
};

use super::framing::Framing;
use super::indexing::{self, Index};
use super::shard::Shard;
use super::sniff::{check_format, not_a_shard, sniff};
use crate::{Format, OpenOptions, RecordSource, arrayrecord};

type Form = (Framing, Compression);

/// Opens the files of one dataset. Each may have a format that it must be in.
pub fn open(
    files: &[StoredFile],
    formats: &[Option<Format>],
    options: &OpenOptions,
) -> Result<Vec<Arc<dyn RecordSource>>> {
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
    let files: Vec<_> = files.iter().zip(formats).collect();
    map_in_parallel(&files, options.threads, |&(file, &format)| {
        Ok(Arc::new(opener.open(file, format)?) as _)
    })
}

pub fn format_of(file: &StoredFile) -> Result<Format> {
    Ok(sniff(file, None)?.0.format())
}

struct Opener<'a> {
    options: &'a OpenOptions,
    copies: InflatedCopies<'a>,
    progress: &'a Progress,
    ahead: usize,
}

impl Opener<'_> {
    fn open(&self, file: &StoredFile, format: Option<Format>) -> Result<Shard> {
        let found = indexing::find(file, &self.options.cache);
        let form = match &found {
            Some(index) => (index.summary.framing, index.summary.compression),
            None => sniff(file, format)?,
        };
        check_format(file.path(), form.0.format(), format)?;
        match form {
            (Framing::Regrouped, _) => self.regrouped(file, found),
            (framing, Compression::None) => self.plain(file, framing, found),
            // An index of a tar file does not say how long that is, as checkpoints need.
            (Framing::Tfrecord, _) if self.options.inflate_in_place => {
                self.in_place(file, form, found)
            }
            _ => self.copied(file, form, found),
        }
    }

    fn plain(&self, file: &StoredFile, framing: Framing, found: Option<Index>) -> Result<Shard> {
        let (form, cache) = ((framing, Compression::None), &self.options.cache);
        let stream = || file.object().stream(self.ahead).map_err(|it| file.unreadable(it));
        let index = match found.inspect(|_| self.progress.advance(file.size())) {
            None => match indexing::build(file, &mut *self.scan(file)?, form, cache)? {
                // The bytes may have been harmed on their way, and an index is kept for good.
                Some(index) if file.is_remote() && index.summary.lost_bytes > 0 => {
                    indexing::build(file, &mut *stream()?, form, cache)?
                }
                built => built,
            },
            found => found,
        };
        match index {
            Some(index) => Shard::new(file, Arc::clone(file.object()), None, index, self.options),
            None if framing == Framing::Chunks => self.regrouped(file, None),
            None => Err(not_a_shard(file.path(), None, None)),
        }
    }

    fn regrouped(&self, file: &StoredFile, found: Option<Index>) -> Result<Shard> {
        let expected = found.as_ref().map(|index| index.summary.plain_bytes);
        let longest = self.options.max_record_bytes.min(u32::MAX.into());
        let copy = self.copies.copy_by(file, expected, |copy| {
            let copy = BufWriter::with_capacity(256 << 10, copy);
            arrayrecord::regroup(&mut *self.scan(file)?, longest, copy)
                .map_err(|error| indexing::failed_scan(file, error))
        })?;
        self.of_copy(file, copy, (Framing::Regrouped, Compression::None), found)
    }

    fn in_place(
        &self,
        file: &StoredFile,
        form @ (_, compression): Form,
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
                let index = self.index(file, plain, form)?;
                let contents = contents(&index);
                Ok((index, contents))
            })?,
        };
        if !plain.is_quick() {
            return self.copied(file, form, Some(index));
        }
        let plain = Arc::new(plain);
        Shard::new(file, Arc::clone(&plain) as Arc<dyn Object>, Some(plain), index, self.options)
    }

    fn copied(&self, file: &StoredFile, form: Form, found: Option<Index>) -> Result<Shard> {
        let expected =
            found.as_ref().filter(|_| form.0.is_dense()).map(|it| it.summary.plain_bytes);
        let copy = self.copies.copy_of(file, form.1, expected, self.ahead)?;
        self.of_copy(file, copy, form, found)
    }

    fn of_copy(
        &self,
        file: &StoredFile,
        copy: Arc<dyn Object>,
        form: Form,
        found: Option<Index>,
    ) -> Result<Shard> {
        // A damaged stream may end at another byte in the copy than where it was read in place.
        let fits = |index: &Index| !form.0.is_dense() || index.summary.plain_bytes == copy.size();
        let index = match found.filter(fits) {
            Some(index) => index,
            None => {
                self.index(file, &mut *copy.stream(0).map_err(|it| file.unreadable(it))?, form)?
            }
        };
        Shard::new(file, copy, None, index, self.options)
    }

    fn index(&self, file: &StoredFile, plain: &mut dyn Stream, form: Form) -> Result<Index> {
        let index = indexing::build(file, plain, form, &self.options.cache)?;
        index.ok_or_else(|| not_a_shard(file.path(), None, None))
    }

    /// The stored bytes, for one pass that the user sees the progress of.
    fn scan<'a>(&'a self, file: &'a StoredFile) -> Result<Box<dyn Stream + 'a>> {
        let stream = file.object().stream(self.ahead).map_err(|error| file.unreadable(error))?;
        Ok(counted(stream, self.progress))
    }
}
