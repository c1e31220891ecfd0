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
mod packing;
mod preview;
mod recipes;
mod reference;
mod reference_packing;
mod resume;
mod selection;
mod spec;
mod support;
mod targets;
