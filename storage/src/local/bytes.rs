//! The contents of one of our own files, such as an index.

use std::fs::File;
use std::io;
use std::ops::Deref;
use std::os::unix::fs::FileExt;
use std::path::Path;

use super::{Mapping, is_on_network};
use crate::memory::zeroed;

/// A shorter file is not worth one of the process's mappings.
const MAPPED_FROM: u64 = 4096;

/// A whole file, mapped where that pays. It outlives the file's name.
pub enum FileBytes {
    /// Shared with other processes through the page cache.
    Mapped(Mapping),
    /// A copy.
    Owned(Vec<u8>),
}

impl FileBytes {
    /// The contents of `file`, which was opened at `path`.
    pub fn of(file: &File, path: &Path) -> io::Result<Self> {
        let len = file.metadata()?.len();
        let is_worth_mapping = len >= MAPPED_FROM && !is_on_network(path);
        if let Some(mapping) = is_worth_mapping.then(|| Mapping::new(file, len)).flatten() {
            return Ok(Self::Mapped(mapping));
        }
        let mut bytes = zeroed(len as usize)?;
        file.read_exact_at(&mut bytes, 0)?;
        Ok(Self::Owned(bytes))
    }
}

impl Deref for FileBytes {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        match self {
            Self::Mapped(mapping) => mapping,
            Self::Owned(bytes) => bytes,
        }
    }
}
