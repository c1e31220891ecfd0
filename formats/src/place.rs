//! Where a record is stored, for messages.

use std::fmt;
use std::path::{Path, PathBuf};

use infeed_runtime::Thousands;

/// Where a record is stored.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Place {
    /// The shard's position in its set.
    pub shard: usize,
    /// The record's position in the shard, from 0.
    pub record: u64,
    /// Where the record's header starts; in a compressed shard, after inflating.
    pub offset: u64,
    /// The length of the payload.
    pub len: u64,
    /// The shard, as the user named it.
    pub path: PathBuf,
    /// What its source calls it, where its offset would say nothing.
    pub(crate) name: Option<String>,
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.name {
            Some(name) => f.write_str(name),
            None => f.write_str(&name_record(&self.path, self.record, Some(self.offset))),
        }
    }
}

pub(crate) fn name_record(path: &Path, record: u64, offset: Option<u64>) -> String {
    let offset = offset.map(|offset| format!(" (byte {})", Thousands(offset))).unwrap_or_default();
    format!("{}, record {}{offset}", path.display(), Thousands(record))
}
