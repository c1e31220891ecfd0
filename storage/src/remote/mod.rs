//! Objects in buckets and on web servers, through `object_store` on a private tokio runtime.
//!
//! Nothing async leaves this module: a request is a [`Transfer`] that any thread may wait for.

mod address;
mod asked_wait;
mod aws_profile;
mod client;
mod download;
mod object;
mod query;
mod retry;
mod setup;
mod sockets;
mod store;
mod transport;
mod url;
mod web;

pub(crate) use address::{Address, Version};
pub(crate) use client::{Client, Transfer};
pub(crate) use object::RemoteObject;
pub use query::hide_query;
pub use url::{Service, Url, check_for_credentials, is_url};

/// How many threads wait for a bucket at once where each makes one request after another.
pub const WAITING_THREADS: usize = 32;
