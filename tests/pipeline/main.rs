//! Pipelines as users run them, through the public API.

mod bad_records;
mod blocks;
mod detection;
mod errors;
mod exactness;
mod fields;
mod images;
mod lifetime;
mod memory;
mod mixing;
mod order;
mod preview;
mod recipes;
mod reference;
mod resume;
mod selection;
mod spec;
mod support;
mod targets;
