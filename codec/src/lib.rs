//! Encoded bytes to pixels, and back.
//!
//! Internal to infeed, with no stable API: depend on the `infeed` crate.
//!
//! Decoding takes two steps, so that the caller can plan a crop in between: [`Decoder::open`]
//! reads the headers, and [`Encoded::decode`] produces one region.

mod bits;
mod checked;
mod convert;
mod decoder;
mod encode;
mod error;
mod format;
mod jpeg;
mod library;
mod metadata;
mod orientation;
mod png;
mod riff;
mod scratch;
mod tiff;
mod webp;

pub use decoder::{Decoded, Decoder, Encoded, Options, Request};
pub use encode::{encode_jpeg, encode_png};
pub use error::Error;
pub use format::Format;
pub use jpeg::{Coefficients, ComponentCoefficients};
pub use orientation::Orientation;
