//! One file, as a [`RecordSource`].

use std::borrow::Cow;
use std::path::PathBuf;
use std::sync::Arc;

use infeed_storage::{Error, ErrorKind, LEAVE_ALONE, Object, Result, StoredFile};

use super::exported;
use super::holes::InFile;
use super::rows::Header;
use crate::place::name_record;
use crate::spliced::{Spliced, Table};
use crate::tfrecord::frame::checksum;
use crate::{Extent, Format, OpenOptions, RecordSource, Schema, Summary};

pub struct ParquetFile {
    file: StoredFile,
    rows: Arc<Spliced>,
    /// `rows`, or the table itself if it holds every record whole.
    object: Arc<dyn Object>,
    header: Header,
}

impl ParquetFile {
    pub fn new(
        file: &StoredFile,
        stored_table: Arc<dyn Object>,
        table: Table,
        header: Header,
    ) -> Self {
        let holes = InFile { object: Arc::clone(file.object()), longest_page: header.longest_page };
        let rows = Arc::new(Spliced::new(table, Arc::new(holes)));
        let object = if rows.table().has_holes() { Arc::clone(&rows) as _ } else { stored_table };
        Self { file: file.clone(), rows, object, header }
    }

    pub fn check(&self, options: &OpenOptions) -> Result<()> {
        if let Some(damage) = self.header.damage.as_ref().filter(|_| !options.tolerate_damage) {
            let cause = format_args!(
                "{damage}; copy the file again, or use on_error=\"mask\" to read the other rows"
            );
            return Err(Error::new(ErrorKind::Invalid, self.file.path().display(), cause));
        }
        options.check_record_len(self.summary().largest_record, || {
            self.place(self.rows.table().largest())
        })
    }

    fn place(&self, record: u64) -> String {
        name_record(self.file.path(), record, None)
    }
}

impl RecordSource for ParquetFile {
    fn format(&self) -> Format {
        Format::Parquet
    }

    fn file(&self) -> &StoredFile {
        &self.file
    }

    fn summary(&self) -> Summary {
        self.rows.table().summary()
    }

    fn schema(&self) -> Option<&Schema> {
        Some(&self.header.schema)
    }

    fn object(&self) -> &Arc<dyn Object> {
        &self.object
    }

    fn extent(&self, record: u64) -> Result<Extent> {
        Ok(self.rows.table().extent(record))
    }

    fn place(&self, record: u64) -> Option<String> {
        Some(self.place(record))
    }

    fn payload<'a>(&self, record: u64, bytes: &'a [u8]) -> Option<Cow<'a, [u8]>> {
        let is_intact =
            !bytes.is_empty() && checksum(bytes) == self.rows.table().extent(record).checksum;
        is_intact.then_some(bytes.into())
    }

    fn outline(&self, record: u64) -> Option<Vec<u8>> {
        self.rows.table().has_holes().then(|| self.rows.outline(record))?
    }

    fn explain(&self, record: u64, _: &[u8]) -> Error {
        let (kind, cause) = if self.rows.table().is_lost(record) {
            (ErrorKind::Damaged, "its row group is damaged".into())
        } else if self.file.object().was_modified() {
            (ErrorKind::Io, format!("the shard was rewritten while in use; {LEAVE_ALONE}"))
        } else {
            (
                ErrorKind::Damaged,
                "the row is damaged: its bytes are not those that were indexed; if the file is \
                 sound, empty the folder inflated-v1 in the cache"
                    .into(),
            )
        };
        Error::new(kind, self.place(record), cause)
    }

    fn export_index(&self) -> Result<Vec<PathBuf>> {
        Ok(vec![exported::write(&self.file, self.rows.table(), &self.header)?])
    }
}
