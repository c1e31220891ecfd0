//! Parquet files, with a record for each row.
//!
//! One pass turns a file's rows into a table of [templates](crate::spliced) in the cache. Large
//! values stay in the file if their pages are not compressed, or if they are to be read in blocks.

mod columns;
mod exported;
mod holes;
mod open;
mod pages;
mod rows;
mod source;
mod values;

pub(crate) use open::open;
