//! ArrayRecord: a Riegeli file of hashed chunks, which ends with a list of them.
//!
//! ```text
//! signature | chunk ... | footer (the list) | padding | postscript (where the footer is) | padding
//! ```
//!
//! The postscript starts the file's last block of 64 KiB.

mod chunk;
mod codec;
mod footer;
mod record;
mod regroup;
mod scan;
mod writer;

pub(crate) use chunk::has_signature;
pub(crate) use record::{damaged_chunk, payload};
pub(crate) use regroup::regroup;
pub(crate) use scan::scan;
pub use writer::ArrayRecordWriter;
