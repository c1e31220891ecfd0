//! Batches to a compiled step, through PJRT.
//!
//! [`Devices`] opens a plugin, a [`Step`] is a program with its state, and a [`Feeder`] runs one on
//! the other, batch after batch.
//!
//! Internal to infeed, with no stable API: depend on the `infeed` crate.

mod backend;
mod cache;
mod classifier;
mod devices;
mod discovery;
mod feeder;
mod hlo;
mod inputs;
pub mod measure;
mod metrics;
mod pjrt;
mod step;

pub use classifier::Classifier;
pub use devices::{Devices, Platform};
pub use discovery::DeviceOptions;
pub use feeder::Feeder;
pub use metrics::{FeederStats, Metrics};
pub use step::Step;

use infeed_engine::{Error, ErrorKind};

/// An error of a plugin, a device or a step.
fn failure(message: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Device, message)
}

/// Puts the place in front of an error's cause.
fn at(place: impl std::fmt::Display) -> impl FnOnce(Error) -> Error {
    move |error| Error::new(error.kind(), format!("{place}: {error}"))
}
