//! Writing a [`Plan`](super::plan::Plan), one shard at a time and in any order.

pub mod folders;
pub mod resume;
pub mod shard;
mod webdataset;
