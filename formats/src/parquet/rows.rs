//! One pass over a file, which writes a template for each row.

use std::io::{self, Write};
use std::ops::Range;
use std::sync::Arc;

use infeed_runtime::sync::Mutex;
use infeed_runtime::{Progress, Thousands};
use infeed_storage::{Error, ErrorKind, Result, StoredFile};
use parquet::column::reader::{ColumnReader, get_column_reader};
use parquet::errors::ParquetError;
use parquet::file::metadata::{ParquetMetaDataReader, RowGroupMetaData};
use serde::{Deserialize, Serialize};

use super::columns::{Columns, Use};
use super::pages::{Pages, RecentPages, Stretch};
use super::values::{Batch, list_depths};
use crate::indexed::is_image;
use crate::names::{LABEL, clean_path};
use crate::spliced::{Hole, TableWriter, Template};
use crate::tfrecord::frame::checksum;
use crate::{Example, ExampleBuilder, OpenOptions, Schema};

/// Each row may hold a large image, so few are read at a time.
const ROWS_AT_ONCE: usize = 32;
/// A shorter value is cheaper to keep than to fetch.
const SHORTEST_HOLE: usize = 512;

/// What a file's table says of it.
#[derive(Default, Serialize, Deserialize)]
pub struct Header {
    /// Ties an exported table to its file.
    pub probe: u64,
    /// The column chunks that have no holes, and so are never read from the file again.
    pub kept: Vec<Range<u64>>,
    pub schema: Schema,
    /// The longest compressed page that a hole lies in.
    pub longest_page: u64,
    /// The images that lie in compressed pages, and were copied into the table.
    pub copied_images: u64,
    /// Why the first lost row is lost.
    pub damage: Option<String>,
}

/// Writes the table of a file's rows.
pub fn scan(
    file: &StoredFile,
    options: &OpenOptions,
    progress: &Progress,
    out: &mut dyn Write,
) -> Result<()> {
    let failure = Arc::<Mutex<Option<io::Error>>>::default();
    let invalid = |cause: String| match failure.lock().take() {
        Some(error) => file.unreadable(error),
        None => Error::new(ErrorKind::Invalid, file.path().display(), cause),
    };
    let whole = Stretch::new(file.object(), file.size(), &failure);
    let metadata =
        caught(|| ParquetMetaDataReader::new().parse_and_finish(&whole)).map_err(|error| {
            invalid(format!(
                "cannot be read as Parquet, and may be truncated ({error}); copy it again"
            ))
        })?;
    let schema = metadata.file_metadata().schema_descr();
    let mut scan = Scan {
        file,
        options,
        failure: Arc::clone(&failure),
        columns: Columns::of(metadata.file_metadata()),
        lists: (0..schema.num_columns()).map(|leaf| list_depths(schema, leaf)).collect(),
        table: TableWriter::new(io::BufWriter::with_capacity(256 << 10, out)),
        header: Header { probe: crate::indexed::probe(file)?, ..Header::default() },
        has_holes: Vec::new(),
    };
    // Damage shows again when the rows are read.
    let _ = metadata.row_groups().first().map(|first| caught(|| scan.find_images(first)));
    scan.columns.settle().map_err(invalid)?;
    for group in metadata.row_groups() {
        let (start, rows) = (scan.table.records(), group.num_rows().max(0) as u64);
        if let Err(error) = caught(|| scan.add_rows(group)) {
            let cause = format!(
                "its row group is damaged from row {} on ({error})",
                Thousands(scan.table.records())
            );
            if failure.lock().is_some() || rows > file.size() {
                return Err(invalid(cause + "; copy the file again"));
            }
            scan.header.damage.get_or_insert(cause);
            (scan.table.records()..start + rows).for_each(|_| scan.table.add_lost());
        }
        progress.advance(group.compressed_size().clamp(0, file.size() as i64) as u64);
    }
    scan.header.schema = scan.columns.schema;
    scan.table.finish(&scan.header).map(drop).map_err(|error| file.unreadable(error))
}

/// The library panics on some damaged files.
fn caught<T>(work: impl FnOnce() -> Result<T, ParquetError>) -> Result<T, ParquetError> {
    let panicked = |_| Err(ParquetError::General("its parts are inconsistent".into()));
    infeed_runtime::contain_panic(work).unwrap_or_else(panicked)
}

struct Scan<'a> {
    file: &'a StoredFile,
    options: &'a OpenOptions,
    failure: Arc<Mutex<Option<io::Error>>>,
    columns: Columns,
    /// The [`list_depths`] of each column.
    lists: Vec<Vec<i16>>,
    table: TableWriter<io::BufWriter<&'a mut dyn Write>>,
    header: Header,
    /// For each column of the row group at hand.
    has_holes: Vec<bool>,
}

impl Scan<'_> {
    fn reader(
        &self,
        group: &RowGroupMetaData,
        leaf: usize,
    ) -> Result<(ColumnReader, RecentPages), ParquetError> {
        let (column, recent) = (group.column(leaf), RecentPages::default());
        let chunk = (column, group.num_rows() as usize);
        // A page holds many records, so a low limit on one is no limit on it.
        let limit = self.options.max_record_bytes.max(OpenOptions::DEFAULT_MAX_RECORD_BYTES);
        let pages = Pages::new(self.file.object(), &self.failure, chunk, limit, recent.clone())?;
        Ok((get_column_reader(column.column_descr_ptr(), Box::new(pages)), recent))
    }

    fn batch(
        &self,
        reader: &mut ColumnReader,
        group: &RowGroupMetaData,
        leaf: usize,
        rows: usize,
    ) -> Result<Batch, ParquetError> {
        Batch::read(reader, &group.column(leaf).column_descr_ptr(), &self.lists[leaf], rows)
    }

    /// Of a column of plain bytes, the first values decide whether it holds images.
    fn find_images(&mut self, group: &RowGroupMetaData) -> Result<(), ParquetError> {
        let rows = ROWS_AT_ONCE.min(group.num_rows() as usize);
        for leaf in 0..self.columns.leaves.len() {
            if self.columns.leaves[leaf].role == Use::Binary {
                let batch = self.batch(&mut self.reader(group, leaf)?.0, group, leaf, rows)?;
                if (0..rows).flat_map(|row| batch.strings(row)).any(is_image) {
                    self.columns.leaves[leaf].role = Use::Images;
                }
            }
        }
        Ok(())
    }

    fn add_rows(&mut self, group: &RowGroupMetaData) -> Result<(), ParquetError> {
        let readers = (0..self.columns.leaves.len()).map(|leaf| self.reader(group, leaf));
        let (mut readers, pages): (Vec<_>, Vec<_>) = readers.collect::<Result<_, _>>()?;
        let total = if readers.is_empty() { 0 } else { usize::try_from(group.num_rows())? };
        self.has_holes = vec![false; readers.len()];
        for first in (0..total).step_by(ROWS_AT_ONCE) {
            let rows = ROWS_AT_ONCE.min(total - first);
            let read = |(leaf, reader)| self.batch(reader, group, leaf, rows);
            let batches = readers.iter_mut().enumerate().map(read);
            let batches = batches.collect::<Result<Vec<_>, _>>()?;
            for row in 0..rows {
                let payload = self.example(&batches, row).encode();
                let (template, checksum) =
                    (self.template(&payload, &batches, &pages, row), checksum(&payload));
                let identity = (payload.len() as u64) << 32 | u64::from(checksum);
                self.table.add(template, checksum, identity).map_err(|error| {
                    ParquetError::General(self.failure.lock().get_or_insert(error).to_string())
                })?;
            }
            pages.iter().for_each(RecentPages::forget_finished);
        }
        for (column, _) in group.columns().iter().zip(&self.has_holes).filter(|it| !it.1) {
            let (start, len) = column.byte_range();
            match self.header.kept.last_mut() {
                Some(last) if last.end == start => last.end += len,
                _ => self.header.kept.push(start..start + len),
            }
        }
        Ok(())
    }

    fn example(&mut self, batches: &[Batch], row: usize) -> ExampleBuilder {
        let (mut example, mut path) = (ExampleBuilder::new(), None);
        for (leaf, batch) in self.columns.leaves.iter().zip(batches) {
            if leaf.role == Use::Paths {
                path = path.or_else(|| batch.strings(row).find(|path| !path.is_empty()));
                continue;
            }
            example = batch.add_to(example, &leaf.feature, row);
            if self.columns.copied_label() == Some(&leaf.feature) {
                example = batch.add_to(example, LABEL, row);
            }
        }
        match (self.columns.name, path) {
            (Some(name), Some(path)) => {
                return example.bytes(name, [clean_path(&String::from_utf8_lossy(path))]);
            }
            (Some(name), None) => {
                self.columns.schema.row_number.get_or_insert_with(|| name.into());
            }
            (None, _) => {}
        }
        example
    }

    /// The payload without the values that can be read from the file.
    fn template(
        &mut self,
        payload: &[u8],
        batches: &[Batch],
        pages: &[RecentPages],
        row: usize,
    ) -> Template {
        let (mut holes, mut example) = (Vec::new(), None);
        let columns = self.columns.leaves.iter().zip(batches).zip(pages);
        for (((leaf, batch), pages), has_holes) in columns.zip(&mut self.has_holes) {
            for (index, value) in
                batch.strings(row).enumerate().filter(|it| it.1.len() >= SHORTEST_HOLE)
            {
                let Some(address) = pages.address_of(value) else { continue };
                if address.page_len().is_some() && !self.options.inflate_in_place {
                    self.header.copied_images += u64::from(leaf.role == Use::Images);
                    continue;
                }
                let example =
                    example.get_or_insert_with(|| Example::parse(payload).expect("we wrote it"));
                let Some(copy) = example.get(&leaf.feature).and_then(|it| it.bytes().nth(index))
                else {
                    continue;
                };
                self.header.longest_page =
                    self.header.longest_page.max(address.page_len().unwrap_or(0));
                *has_holes = true;
                holes.push((
                    copy.as_ptr().addr() - payload.as_ptr().addr(),
                    copy.len(),
                    address.to_bytes(),
                ));
            }
        }
        holes.sort_unstable();
        let (mut template, mut done) = (Template::default(), 0);
        for (start, len, address) in holes {
            template.push(&payload[done..start]);
            template.push_hole(Hole { len: len as u64, address: &address });
            done = start + len;
        }
        template.push(&payload[done..]);
        template
    }
}
