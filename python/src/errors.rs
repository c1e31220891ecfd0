//! The engine's errors as the exceptions of `infeed._errors`.

use infeed::{Error, ErrorKind};
use pyo3::{PyErr, import_exception};

mod base {
    pyo3::import_exception!(infeed._errors, Error);
}

import_exception!(infeed._errors, SpecError);
import_exception!(infeed._errors, DataError);
import_exception!(infeed._errors, StorageError);
import_exception!(infeed._errors, DeviceError);

pub fn exception(error: Error) -> PyErr {
    let message = error.to_string();
    match error.kind() {
        ErrorKind::Spec => SpecError::new_err(message),
        ErrorKind::Data => DataError::new_err(message),
        ErrorKind::Io => StorageError::new_err(message),
        ErrorKind::Device => DeviceError::new_err(message),
        _ => base::Error::new_err(message),
    }
}
