//! What the cache holds. Each kind has a sub-folder, whose name carries its format's version.

/// A kind of entry in the [`Cache`](super::Cache).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    /// Where each record of a shard lies.
    Index,
    /// The files of a large folder, with their labels.
    Folder,
    /// Where inflating a compressed shard can start.
    Checkpoints,
    /// One feature's value in each record of a shard.
    Column,
    /// The number of tokens, or the image's ratio, in each record of a shard.
    Sizes,
    /// The records that a dataset's filters, folds and fractions keep.
    Selection,
    /// A mark that a dataset's shards fit a pipeline's fields.
    Checked,
    /// A compiled step.
    Executable,
    /// The seek points of a shard's JPEGs.
    SeekPoints,
    /// The plain copy of a compressed shard.
    Inflated,
    /// The records of a remote shard. These have a limit of their own.
    Download,
}

impl Kind {
    /// The kinds that share the cache's limit.
    pub(super) const LIMITED: [Self; 10] = [
        Self::Index,
        Self::Folder,
        Self::Checkpoints,
        Self::Column,
        Self::Sizes,
        Self::Selection,
        Self::Checked,
        Self::Executable,
        Self::SeekPoints,
        Self::Inflated,
    ];

    /// The sub-folder's name.
    pub fn folder(self) -> &'static str {
        match self {
            Self::Index => "index-v1",
            Self::Folder => "folders-v1",
            Self::Checkpoints => "checkpoints-v1",
            Self::Column => "columns-v1",
            Self::Sizes => "sizes-v1",
            Self::Selection => "selections-v1",
            Self::Checked => "checked-v1",
            Self::Executable => "executables-v1",
            Self::SeekPoints => "seek-v1",
            Self::Inflated => "inflated-v1",
            Self::Download => "downloads-v1",
        }
    }

    /// Whether an entry is large for the work that it saves. Those are evicted first.
    pub(super) fn is_bulky(self) -> bool {
        matches!(self, Self::SeekPoints | Self::Inflated | Self::Download)
    }
}
