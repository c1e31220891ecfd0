//! The TFRecord container: records end to end, each framed by its length and two checksums.

pub(crate) mod frame;
mod scan;
mod writer;

pub(crate) use scan::scan;
pub use writer::RecordWriter;
