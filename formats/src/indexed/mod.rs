//! Shards whose records lie one after the other in a file, and are indexed by one scan of it.
//!
//! All that differs between their formats is behind [`Framing`](framing::Framing).

mod framing;
mod index;
mod indexing;
mod open;
mod shard;
mod sniff;

pub(crate) use indexing::probe;
pub(crate) use open::{format_of, open, progress};
pub(crate) use sniff::{is_image, refusal_as};
