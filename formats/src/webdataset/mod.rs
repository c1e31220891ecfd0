//! WebDataset: a tar file in which neighbours that share a name up to its first dot are one sample.

mod features;
mod member;
mod scan;

pub(crate) use features::payload;
pub use features::{file_feature, holds_values, is_class, naming_order, read_values, split_name};
pub(crate) use member::starts_with_header;
pub(crate) use scan::scan;
