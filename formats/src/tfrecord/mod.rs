//! The TFRecord container: records end to end, each framed by its length and two checksums.

pub(crate) mod frame;
pub(crate) mod inflating;
pub(crate) mod scan;
pub(crate) mod sniff;
mod writer;

pub use sniff::Compression;
pub use writer::RecordWriter;
