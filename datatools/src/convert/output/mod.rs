//! Writing a [`Plan`](super::plan::Plan), whose shards may be written in any order.

pub mod folders;
pub mod resume;
pub mod shard;
mod webdataset;
pub mod writers;
