//! The two sides of a conversion that `infeed.ray` spreads over a cluster.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use infeed::internal::runtime::sync::Mutex;
use infeed::{ConvertOptions, internal};
use pyo3::prelude::*;

use crate::calls::brief;
use crate::errors::SpecError;
use crate::spec::{from_python, report};
use crate::tools::{Link, run};

#[pyclass(frozen, module = "infeed._native")]
pub struct Coordinator {
    /// `None` once it has let go of the output.
    inner: Mutex<Option<internal::Coordinator>>,
    #[pyo3(get)]
    ticket: (u64, usize),
    #[pyo3(get)]
    missing: Vec<(usize, usize)>,
}

#[pymethods]
impl Coordinator {
    #[new]
    fn new(
        inputs: Vec<PathBuf>,
        output: PathBuf,
        options: &Bound<'_, PyAny>,
        threads: Option<usize>,
    ) -> PyResult<Self> {
        let (py, link) = (options.py(), Link::default());
        let options = (threads.into_iter().fold(from_python(options)?, ConvertOptions::threads))
            .stop_when(Arc::clone(&link.stop));
        run(py, &link, None, || {
            let inner = internal::Coordinator::start(inputs, &output, &options)?;
            let (ticket, missing) = (inner.ticket(), inner.missing());
            Ok(Self { inner: Mutex::new(Some(inner)), ticket, missing })
        })
    }

    fn finish<'py>(
        &self,
        py: Python<'py>,
        receipts: BTreeMap<usize, String>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let inner = py.detach(|| self.inner.lock().take());
        let inner = inner.ok_or_else(|| SpecError::new_err("the conversion has ended"))?;
        report(py, &brief(py, || inner.finish(&receipts))?)
    }

    fn close(&self, py: Python<'_>) {
        py.detach(|| drop(self.inner.lock().take()));
    }
}

/// It runs in an actor, where no Ctrl-C comes.
#[pyclass(frozen, module = "infeed._native")]
pub struct ShardWriter(internal::ShardWriter);

#[pymethods]
impl ShardWriter {
    #[new]
    fn new(
        inputs: Vec<PathBuf>,
        output: PathBuf,
        options: &Bound<'_, PyAny>,
        threads: usize,
        ticket: (u64, usize),
    ) -> PyResult<Self> {
        let py = options.py();
        let options = from_python::<ConvertOptions>(options)?.threads(threads);
        brief(py, || internal::ShardWriter::join(&inputs, &output, &options, ticket)).map(Self)
    }

    fn write(&self, py: Python<'_>, shard: usize) -> PyResult<String> {
        brief(py, || self.0.write(shard))
    }
}
