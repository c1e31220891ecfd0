//! The TFRecord container: records end to end, each framed by its length and two checksums.

mod frame;
mod index;
mod indexing;
mod open;
mod scan;
mod shard;
mod sniff;
mod writer;

pub(crate) use open::open;
pub use writer::RecordWriter;
