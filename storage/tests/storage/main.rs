//! Every form of storage, held to one contract.

mod conformance;
mod server;
