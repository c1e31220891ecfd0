//! `tf.train.Example` to and from dicts, and writing shards.

use std::fs::File;
use std::io::{self, BufWriter};
use std::path::PathBuf;

use infeed::ExampleBuilder;
use infeed::internal::formats::{Example, FeatureKind};
use infeed::internal::runtime::sync::Mutex;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use pyo3::types::{PyBytes, PyDict, PyList};

use crate::errors::{DataError, SpecError, StorageError};

/// Numbers come as the bytes of `int64` and `float32` arrays.
#[pyfunction]
pub fn encode_example(
    strings: Vec<(String, Vec<PyBackedBytes>)>,
    ints: Vec<(String, PyBackedBytes)>,
    floats: Vec<(String, PyBackedBytes)>,
) -> Vec<u8> {
    let example = ExampleBuilder::new();
    let example = strings.into_iter().fold(example, |it, (name, values)| it.bytes(name, values));
    let example = ints.into_iter().fold(example, |it, (name, values)| {
        it.ints(name, values.as_chunks().0.iter().copied().map(i64::from_ne_bytes))
    });
    floats
        .into_iter()
        .fold(example, |it, (name, values)| {
            it.floats(name, values.as_chunks().0.iter().copied().map(f32::from_ne_bytes))
        })
        .encode()
}

#[pyfunction]
pub fn decode_example<'py>(py: Python<'py>, payload: &[u8]) -> PyResult<Bound<'py, PyDict>> {
    let example = Example::parse(payload).map_err(|error| DataError::new_err(error.to_string()))?;
    let features = PyDict::new(py);
    for (name, feature) in example.iter() {
        let values = PyList::empty(py);
        match feature.kind() {
            Some(FeatureKind::Bytes) => {
                feature.bytes().try_for_each(|value| values.append(PyBytes::new(py, value)))?;
            }
            Some(FeatureKind::Int) => feature.ints().try_for_each(|value| values.append(value))?,
            _ => feature.floats().try_for_each(|value| values.append(value))?,
        }
        features.set_item(name, values)?;
    }
    Ok(features)
}

#[pyclass(frozen, module = "infeed._native")]
pub struct RecordWriter {
    path: PathBuf,
    /// `None` once closed.
    writer: Mutex<Option<infeed::RecordWriter<BufWriter<File>>>>,
}

impl RecordWriter {
    fn failed(&self, error: io::Error) -> PyErr {
        StorageError::new_err(format!("{}: cannot be written: {error}", self.path.display()))
    }
}

#[pymethods]
impl RecordWriter {
    #[new]
    fn new(py: Python<'_>, path: PathBuf) -> PyResult<Self> {
        let writer = py.detach(|| infeed::RecordWriter::create(&path));
        let writer = writer.map_err(|error| StorageError::new_err(error.to_string()))?;
        Ok(Self { path, writer: Mutex::new(Some(writer)) })
    }

    fn write(&self, py: Python<'_>, payload: &[u8]) -> PyResult<()> {
        py.detach(|| match &mut *self.writer.lock() {
            Some(writer) => writer.write(payload).map_err(|error| self.failed(error)),
            None => Err(SpecError::new_err(format!("{} is closed", self.path.display()))),
        })
    }

    fn close(&self, py: Python<'_>) -> PyResult<()> {
        let finished = py.detach(|| self.writer.lock().take().map(infeed::RecordWriter::finish));
        finished.transpose().map(drop).map_err(|error| self.failed(error))
    }
}
