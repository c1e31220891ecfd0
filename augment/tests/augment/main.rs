//! Tests through the crate's API, against slow and obvious references.

mod chain;
mod exact;
mod image;
mod output;
mod random;
mod resize;
mod spec;
