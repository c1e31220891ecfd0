//! What takes the place of `parquet` without the cargo feature of that name.

use std::sync::Arc;

use infeed_storage::{Error, ErrorKind, Result, StoredFile};

use crate::{OpenOptions, RecordSource};

/// Refuses the first of a dataset's Parquet files, if it has any.
pub fn open(files: &[StoredFile], _: &OpenOptions) -> Result<Vec<Arc<dyn RecordSource>>> {
    let Some(file) = files.first() else { return Ok(Vec::new()) };
    let cause = "Parquet files need infeed's cargo feature `parquet`, which this program was built \
                 without; turn it on, or convert them with `infeed convert`";
    // Not a kind that blames the file, or `verify` would list it as damaged.
    Err(Error::new(ErrorKind::Path, file.path().display(), cause))
}
