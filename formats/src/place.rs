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
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&name_record(&self.path, self.record, self.offset))
    }
}

pub(crate) fn name_record(path: &Path, record: u64, offset: u64) -> String {
    format!("{}, record {} (byte {})", path.display(), Thousands(record), Thousands(offset))
}
