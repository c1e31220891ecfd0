//! Objects in buckets and on web servers, through `object_store` on a private tokio runtime.
//!
//! Nothing async leaves this module: a request is a [`Transfer`] that any thread may wait for.

mod aws_profile;
mod client;
mod download;
mod object;
mod retry;
mod stores;
mod transport;
mod url;

pub(crate) use client::{Clients, Transfer};
pub(crate) use download::Download;
pub(crate) use object::{Object, ObjectStream, Version};
pub(crate) use url::{Service, Url};
pub use url::{check_for_credentials, is_url};

/// How many threads wait for a bucket at once where each makes one request after another.
pub(crate) const WAITING_THREADS: usize = 32;
