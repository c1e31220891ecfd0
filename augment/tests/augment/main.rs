//! Tests through the crate's API, against slow and obvious references.

mod allocation;
mod chain;
mod collage;
mod colour;
mod exact;
mod geometry;
mod image;
mod mixing;
mod output;
mod random;
mod resize;
mod spec;
