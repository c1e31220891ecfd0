//! What a file format must say for its records to be read.

use std::borrow::Cow;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use infeed_storage::{Compression, Error, Object, Result, StoredFile};

use crate::Schema;

/// A way of storing records.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Format {
    /// TFRecord files.
    Tfrecord,
    /// ArrayRecord files.
    Arrayrecord,
    /// Tar files in which each sample's files share a name.
    Webdataset,
    /// Parquet files.
    Parquet,
    /// Loose files in a folder or an archive, all of which are one source.
    Folder,
    /// What a [`Producer`](crate::Producer) makes.
    Computed,
}

impl Format {
    /// Its key in a spec, and the function that makes a dataset of it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Tfrecord => "tfrecord",
            Self::Arrayrecord => "arrayrecord",
            Self::Webdataset => "webdataset",
            Self::Parquet => "parquet",
            Self::Folder => "folder",
            Self::Computed => "from_python",
        }
    }

    pub(crate) fn a_file(self) -> &'static str {
        match self {
            Self::Tfrecord => "a TFRecord file",
            Self::Arrayrecord => "an ArrayRecord file",
            Self::Webdataset => "a tar archive",
            Self::Parquet => "a Parquet file",
            Self::Folder | Self::Computed => "a shard",
        }
    }
}

/// One shard in some format: records with the numbers `0..summary().records`.
///
/// A source knows where each record's bytes lie and what they mean. It reads none of them itself,
/// and knows nothing of threads or steps.
pub trait RecordSource: Send + Sync {
    /// The format of its file.
    fn format(&self) -> Format;

    /// The file that the user named. Messages name it, and seek points are kept beside it.
    fn file(&self) -> &StoredFile;

    /// A digest that changes when any record may have, even to the same fingerprint.
    fn version(&self) -> u64 {
        self.file().version()
    }

    /// A digest of the features that are added to its file's, the same for any copy of the file.
    fn additions(&self) -> u64 {
        0
    }

    /// What is known without a look at any record.
    fn summary(&self) -> Summary;

    /// What it says of its features, if its format can.
    fn schema(&self) -> Option<&Schema> {
        None
    }

    /// The bytes that [`extent`](Self::extent)s refer to: the file's own, or a wrapper's that
    /// inflates it or joins several files.
    fn object(&self) -> &Arc<dyn Object>;

    /// Where a record lies. Later records lie later. The first call may load an index.
    fn extent(&self, record: u64) -> Result<Extent>;

    /// What messages call a record, unless that is its file, its number and its offset.
    fn place(&self, _record: u64) -> Option<String> {
        None
    }

    /// The record as a serialised `tf.train.Example`, or `None` if `bytes` are not what the index
    /// promised. Workers call this, so it must not touch storage.
    fn payload<'a>(&self, record: u64, bytes: &'a [u8]) -> Option<Cow<'a, [u8]>>;

    /// The payload with zeros for its large values, if that can be had without a read.
    fn outline(&self, _record: u64) -> Option<Vec<u8>> {
        None
    }

    /// Why `bytes` gave no payload. It may read the shard, to tell damage, which may be masked,
    /// from a shard that is no longer the one indexed.
    fn explain(&self, record: u64, bytes: &[u8]) -> Error;

    /// Writes the index beside the file, where other hosts find it, and returns the new files.
    fn export_index(&self) -> Result<Vec<PathBuf>>;
}

/// A source's size and identity.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Summary {
    /// The number of records, counting each lost stretch as one.
    pub records: u64,
    /// A digest of the records and their order, but not of the file's name, times or compression.
    /// Saved states hold it, so it must never change.
    pub fingerprint: u64,
    /// The length of the longest payload.
    pub largest_record: u64,
    /// The bytes in which no record could be found.
    pub lost_bytes: u64,
    /// How the file is compressed as a whole.
    pub compression: Compression,
}

/// Where a record lies.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Extent {
    /// The bytes to read; none for a record that is lost.
    pub range: Range<u64>,
    /// The length of the payload.
    pub len: u64,
    /// A digest of the record, which ties its seek points to it.
    pub checksum: u32,
}
