//! Finding or making each file's table of rows.

use std::sync::Arc;

use infeed_runtime::{Progress, map_in_parallel, warn};
use infeed_storage::{Chunk, Error, ErrorKind, InflatedCopies, Object, Piece, Result, StoredFile};

use super::exported;
use super::rows::{self, Header};
use super::source::ParquetFile;
use crate::open::starts_as_parquet;
use crate::spliced::Table;
use crate::{Format, OpenOptions, RecordSource, indexed};

/// Opens the files of one dataset.
pub fn open(files: &[StoredFile], options: &OpenOptions) -> Result<Vec<Arc<dyn RecordSource>>> {
    // The cache keeps the two kinds of table apart, as it would two versions of the file.
    let form = 1 + u64::from(options.inflate_in_place);
    let as_cached =
        |it: &StoredFile| StoredFile::of(it.path(), it.version() ^ form, Arc::clone(it.object()));
    let cached: Vec<_> = files.iter().map(as_cached).collect();
    let progress = indexed::progress(files);
    let copies =
        InflatedCopies::new(&cached, &options.cache, &progress, options.max_inflated_bytes, false);
    let opener = Opener { options, copies, progress: &progress, first_copied: <_>::default() };
    let pairs: Vec<_> = files.iter().zip(&cached).collect();
    let sources =
        map_in_parallel(&pairs, options.threads, |(file, cached)| opener.open(file, cached))?;
    if let Some(path) = opener.first_copied.get() {
        warn(&format!(
            "{path}: its images lie in compressed pages, so that one would cost its whole page; they \
             have been copied into the cache in {}. A block shuffle reads them in place",
            options.cache.path().display()
        ));
    }
    Ok(sources)
}

struct Opener<'a> {
    options: &'a OpenOptions,
    copies: InflatedCopies<'a>,
    progress: &'a Progress,
    first_copied: std::sync::OnceLock<String>,
}

impl Opener<'_> {
    fn open(&self, file: &StoredFile, cached: &StoredFile) -> Result<Arc<dyn RecordSource>> {
        // A table that is damaged is made again, once.
        for _ in 0..2 {
            let was_scanned = std::cell::Cell::new(false);
            let copy = self.copies.copy_by(cached, None, |out| {
                match exported::read(file, self.options) {
                    Some(table) => {
                        out.write_all(table.bytes()).map_err(|error| file.unreadable(error))
                    }
                    None if starts_as_parquet(file).map_err(|error| file.unreadable(error))? => {
                        was_scanned.set(true);
                        rows::scan(file, self.options, self.progress, out)
                    }
                    None => Err(indexed::refusal_as(file, Format::Parquet)),
                }
            })?;
            let bytes = whole(&copy).map_err(|error| file.unreadable(error))?;
            if let Some((table, header)) = Table::parse::<Header>(bytes) {
                if was_scanned.get() && header.copied_images > 0 && !self.options.is_quiet {
                    self.first_copied.get_or_init(|| file.path().display().to_string());
                }
                let source = ParquetFile::new(file, copy, table, header);
                return source.check(self.options).map(|()| Arc::new(source) as _);
            }
            self.copies.discard(cached);
        }
        let cause = "its table of rows is damaged as soon as it is written; check the cache's disk";
        Err(Error::new(ErrorKind::Io, file.path().display(), cause))
    }
}

fn whole(object: &Arc<dyn Object>) -> std::io::Result<Chunk> {
    Ok(match object.map()? {
        Some(mapping) => Chunk::Mapped(Arc::clone(mapping), 0..object.size() as usize),
        None => {
            let piece = Piece { number: 0, range: 0..object.size() };
            Chunk::Owned(Arc::clone(object).read(vec![piece])()?.remove(0))
        }
    })
}
