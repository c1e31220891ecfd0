//! A Python object as a source of records. Only here do threads of ours take the GIL.

use std::io;
use std::sync::Arc;

use infeed::internal::formats::Producer;
use infeed::internal::register_producer;
use pyo3::exceptions::{PyException, PyMemoryError, PyOSError};
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;

/// Keeps an object known to the engine under a key, for as long as it lives itself.
#[pyclass(frozen, module = "infeed._native")]
pub struct Registration(
    #[expect(dead_code, reason = "the engine holds it only weakly")] Arc<dyn Producer>,
);

#[pymethods]
impl Registration {
    /// `items` has `__len__`, and a method `payload` that takes an index.
    #[new]
    fn new(key: String, name: String, items: Py<PyAny>) -> Self {
        let producer: Arc<dyn Producer> = Arc::new(Items { name, items });
        register_producer(key, &producer);
        Self(producer)
    }
}

struct Items {
    name: String,
    items: Py<PyAny>,
}

impl Items {
    /// A failure that may pass, such as a disk's, must never be masked as a bad record.
    fn call<T>(&self, work: impl FnOnce(&Bound<'_, PyAny>) -> PyResult<T>) -> io::Result<T> {
        let outcome = Python::try_attach(|py| {
            work(self.items.bind(py)).map_err(|error| {
                let is_ours = error.is_instance_of::<PyOSError>(py)
                    || error.is_instance_of::<PyMemoryError>(py);
                let is_bad_item = error.is_instance_of::<PyException>(py) && !is_ours;
                let kind =
                    if is_bad_item { io::ErrorKind::InvalidData } else { io::ErrorKind::Other };
                io::Error::new(kind, error.to_string())
            })
        });
        outcome.unwrap_or_else(|| Err(io::Error::other("Python is shutting down")))
    }
}

impl Producer for Items {
    fn name(&self) -> String {
        self.name.clone()
    }

    fn records(&self) -> io::Result<u64> {
        self.call(|items| Ok(items.len()? as u64))
    }

    fn record(&self, number: u64) -> io::Result<Vec<u8>> {
        self.call(|items| {
            Ok(items.call_method1("payload", (number,))?.extract::<PyBackedBytes>()?.to_vec())
        })
    }
}
