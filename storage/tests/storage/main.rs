//! Every form of storage, held to one contract, and what remote storage does beyond it.

mod conformance;
mod credentials;
mod listings;
mod redirects;
mod script;
mod server;
mod signed;
mod tls;
mod waits;
