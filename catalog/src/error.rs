//! The kinds of failure that reading an input has.

use std::fmt::Display;

use infeed_storage::{Error, ErrorKind, Result};

/// The options ask for something impossible.
pub fn misuse(message: impl Display) -> Error {
    Error::new(ErrorKind::Path, "", message)
}

/// The input is not what it should be.
pub fn bad_data(place: impl Display, cause: impl Display) -> Error {
    Error::new(ErrorKind::Damaged, place, cause)
}

pub fn check_cancelled() -> Result<()> {
    infeed_runtime::check_cancelled().map_err(|error| Error::new(ErrorKind::Io, "", error))
}
