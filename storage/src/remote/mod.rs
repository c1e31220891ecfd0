//! Objects in buckets and on web servers, through `object_store` on a private tokio runtime.
//!
//! Nothing async leaves this module: a request is a [`Transfer`](client::Transfer) that any thread may wait for.

mod address;
mod asked_wait;
mod aws_profile;
mod client;
mod download;
mod object;
mod retry;
mod setup;
mod sockets;
mod store;
mod transport;
mod web;

pub(crate) use address::Address;
pub(crate) use client::Client;
