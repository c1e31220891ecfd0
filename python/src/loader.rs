//! Running pipelines and their batches.

use std::{mem, process};

use infeed::internal::runtime::sync::Mutex;
use infeed::{Array, Batch, DType};
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyList};

use crate::calls::{SIGNAL_INTERVAL, poll};
use crate::errors::SpecError;
use crate::memory::Memory;
use crate::spec;

/// A batch taken apart, so that each array is freed on its own.
#[derive(IntoPyObject)]
pub struct BatchParts {
    tensors: Vec<(String, Memory)>,
    strings: Vec<(String, Py<PyList>)>,
    valid: Memory,
    ids: Memory,
    epoch: u64,
    step: u64,
    state: String,
    seed: u64,
    sample_seeds: Memory,
}

impl BatchParts {
    /// `string_fields` names the pipeline's `Bytes` fields.
    pub fn new(py: Python<'_>, batch: Batch, string_fields: &[String]) -> PyResult<Self> {
        let strings_of = |name: &String| {
            let values = batch.bytes(name).unwrap_or_default().iter();
            Ok((name.clone(), PyList::new(py, values.map(|it| PyBytes::new(py, it)))?.unbind()))
        };
        let flags: Vec<u8> = batch.valid().iter().map(|&valid| valid.into()).collect();
        let seeds: Vec<u64> = (0..flags.len()).map(|slot| batch.sample_seed(slot)).collect();
        Ok(Self {
            strings: string_fields.iter().map(strings_of).collect::<PyResult<_>>()?,
            valid: Memory::allocated(Array::from_bytes(DType::Bool, &[flags.len()], &flags))?,
            ids: Memory::of(batch.ids())?,
            epoch: batch.epoch(),
            step: batch.step(),
            state: batch.state().to_json(),
            seed: batch.seed(),
            sample_seeds: Memory::of(&seeds)?,
            tensors: batch.into_arrays().into_iter().map(|(name, it)| (name, Memory(it))).collect(),
        })
    }
}

/// A value with threads behind it, which a forked child inherits without them.
pub struct OfThisProcess<T> {
    /// `None` only while being dropped.
    value: Option<Mutex<T>>,
    process: u32,
}

impl<T: Send> OfThisProcess<T> {
    pub fn new(value: T) -> Self {
        Self { value: Some(Mutex::new(value)), process: process::id() }
    }

    /// The value, or in a child an error about `what`. There its lock may be held for ever.
    pub fn get(&self, what: &str) -> PyResult<&Mutex<T>> {
        self.value.as_ref().filter(|_| self.process == process::id()).ok_or_else(|| {
            SpecError::new_err(format!(
                "this {what} was started before a fork, and its threads stayed in the parent; \
                 make a new one in the child"
            ))
        })
    }
}

impl<T> Drop for OfThisProcess<T> {
    fn drop(&mut self) {
        if self.process != process::id() {
            mem::forget(self.value.take());
        }
    }
}

#[pyclass(frozen, module = "infeed._native")]
pub struct Loader {
    loader: OfThisProcess<infeed::Loader>,
    string_fields: Vec<String>,
}

impl Loader {
    pub fn new(loader: infeed::Loader, string_fields: Vec<String>) -> Self {
        Self { loader: OfThisProcess::new(loader), string_fields }
    }

    fn with<T: Send>(
        &self,
        py: Python<'_>,
        method: impl FnOnce(&mut infeed::Loader) -> T + Send,
    ) -> PyResult<T> {
        let loader = self.loader.get("loader")?;
        Ok(py.detach(|| method(&mut loader.lock())))
    }
}

#[pymethods]
impl Loader {
    /// Appends the next batch to `queue`, if there is one. Ctrl-C could discard a returned value.
    fn next(&self, py: Python<'_>, queue: &Bound<'_, PyList>) -> PyResult<()> {
        let loader = self.loader.get("loader")?;
        let mut batch = None;
        let outcome = poll(py, || {
            let mut loader = loader.lock();
            if !loader.wait(SIGNAL_INTERVAL) {
                return Ok(None);
            }
            batch = loader.next().transpose()?;
            Ok(Some(()))
        });
        if let Some(batch) = batch {
            queue.append(BatchParts::new(py, batch, &self.string_fields)?)?;
        }
        outcome
    }

    /// Raises in a forked child.
    fn check_process(&self) -> PyResult<()> {
        self.loader.get("loader").map(drop)
    }

    fn remaining(&self, py: Python<'_>) -> PyResult<Option<u64>> {
        self.with(py, |loader| loader.remaining())
    }

    fn state(&self, py: Python<'_>) -> PyResult<String> {
        self.with(py, |loader| loader.state().to_json())
    }

    fn stats<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        spec::report(py, &self.with(py, |loader| loader.stats())?)
    }

    fn bad_records<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        spec::report(py, &self.with(py, |loader| loader.bad_records())?)
    }

    fn close(&self, py: Python<'_>) {
        // A child has no threads to stop.
        let _ = self.with(py, infeed::Loader::close);
    }
}
