//! Loose files, archives and tables as samples.
//!
//! [`read`] lists an input and pairs its files with their labels, masks and boxes. That gives a
//! [`Catalog`]: a table whose images stay where they are. `convert` copies its rows into shards, and
//! [`open_folder`] reads them in place, so both give the same features.
//!
//! Internal to infeed, with no stable API: depend on the `infeed` crate.
#![allow(missing_docs, reason = "only `FolderLayout` and its parts reach users")]

pub mod annotations;
mod blob;
mod catalog;
pub mod classes;
mod column;
mod dependency;
mod error;
mod folder;
mod input;
pub mod labels;
mod layout;
mod sample;
pub mod table;

pub use catalog::{Catalog, find_name};
pub use column::{Cell, Column};
pub use folder::{holds_loose_images, open_folder};
pub use input::{Reading, Shards, Stated, is_shard_name, read};
pub use layout::{ClassNames, DecimalMark, FolderLayout, Frame};
pub use sample::{Sample, Values};
