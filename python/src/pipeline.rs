//! Validated specs and opened datasets.

use std::collections::HashMap;
use std::ffi::OsString;
use std::path::PathBuf;

use infeed::internal::{Sheet, Shown, Values};
use infeed::{Array, Dataset, IoMode, LoadOptions, State};
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyType};

use crate::calls::{self, brief, lengthy};
use crate::errors::{SpecError, exception};
use crate::loader::{BatchParts, Loader};
use crate::memory::Memory;
use crate::spec;

type ArrayParts<'py> = (String, Bound<'py, PyAny>, Vec<usize>, Bound<'py, PyBytes>);

#[pyclass(frozen, module = "infeed._native")]
pub struct Pipeline(pub infeed::Pipeline);

impl Pipeline {
    /// Runs a method that opens the dataset, and so may have to index it.
    fn opening<T: Send + 'static>(
        &self,
        py: Python<'_>,
        method: impl FnOnce(&infeed::Pipeline) -> infeed::Result<T> + Send + 'static,
    ) -> PyResult<T> {
        let pipeline = self.0.clone();
        lengthy(py, move || method(&pipeline))
    }
}

#[pymethods]
impl Pipeline {
    #[new]
    fn new(spec: &Bound<'_, PyAny>) -> PyResult<Self> {
        spec::from_python(spec).map(Self)
    }

    #[staticmethod]
    fn from_toml(text: &str) -> PyResult<Self> {
        infeed::Pipeline::from_toml(text).map(Self).map_err(exception)
    }

    #[staticmethod]
    fn from_file(py: Python<'_>, path: PathBuf) -> PyResult<Self> {
        lengthy(py, move || infeed::Pipeline::from_file(path)).map(Self)
    }

    fn spec<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        spec::to_python(py, &self.0)
    }

    fn __reduce__<'py>(
        &self,
        py: Python<'py>,
    ) -> PyResult<(Bound<'py, PyType>, (Bound<'py, PyAny>,))> {
        Ok((py.get_type::<Self>(), (self.spec(py)?,)))
    }

    /// A contact sheet of valid samples.
    fn preview(
        &self,
        py: Python<'_>,
        tensors: HashMap<String, Py<Memory>>,
        strings: HashMap<String, Vec<Vec<u8>>>,
        ids: Vec<i64>,
    ) -> PyResult<Vec<u8>> {
        let values_of = |name: &str| {
            let tensor = tensors.get(name).map(|memory| Values::Array(&memory.get().0));
            tensor.or(strings.get(name).map(|values| Values::Strings(values)))
        };
        let png = py.detach(|| {
            let fields = Shown::all_of(&self.0, values_of);
            Sheet { fields, valid: &vec![true; ids.len()], ids: &ids }.to_png(ids.len())
        });
        png.map_err(exception)
    }

    fn to_toml(&self) -> PyResult<String> {
        self.0.to_toml().map_err(exception)
    }

    /// For each aspect bucket, each array's name, type and shape.
    fn shapes(&self) -> Vec<Vec<(&str, &str, &[usize])>> {
        let buckets = self.0.possible_shapes().into_iter();
        buckets
            .map(|all| all.iter().map(|it| (it.name(), it.dtype().name(), it.shape())).collect())
            .collect()
    }

    /// An equal pipeline that keeps the dataset as it is now, or as a `listing` has it.
    fn snapshot(&self, py: Python<'_>, listing: Option<Vec<Vec<PathBuf>>>) -> PyResult<Self> {
        self.opening(py, move |pipeline| pipeline.snapshot(listing)).map(Self)
    }

    /// As strings, since `pathlib` would drop a slash from each URL.
    fn listing(&self, py: Python<'_>) -> PyResult<Vec<Vec<OsString>>> {
        let listing = self.opening(py, infeed::Pipeline::listing)?.into_iter();
        Ok(listing.map(|paths| paths.into_iter().map(PathBuf::into_os_string).collect()).collect())
    }

    fn records(&self, py: Python<'_>) -> PyResult<Records> {
        self.opening(py, infeed::Pipeline::records).map(Records)
    }

    fn steps_per_epoch(&self, py: Python<'_>) -> PyResult<u64> {
        self.opening(py, infeed::Pipeline::steps_per_epoch)
    }

    fn has_random_ops(&self) -> bool {
        self.0.has_random_ops()
    }

    fn state_at(&self, py: Python<'_>, step: u64) -> PyResult<String> {
        self.opening(py, move |pipeline| Ok(pipeline.state_at(step)?.to_json()))
    }

    /// The step that follows a state, if that state is one of this pipeline's order.
    fn resumed_step(&self, py: Python<'_>, state: &str) -> PyResult<u64> {
        let state = State::from_json(state).map_err(exception)?;
        self.opening(py, move |pipeline| pipeline.check_state(&state).map(|()| state.step()))
    }

    fn batch_at(&self, py: Python<'_>, step: u64, strings: Vec<String>) -> PyResult<BatchParts> {
        BatchParts::new(py, self.opening(py, move |pipeline| pipeline.batch_at(step))?, &strings)
    }

    /// Mixes copies of a batch's arrays, each given as its name, type, shape and bytes.
    fn mix(
        &self,
        py: Python<'_>,
        epoch: u64,
        positions: Vec<u64>,
        valid: Vec<bool>,
        arrays: Vec<ArrayParts<'_>>,
    ) -> PyResult<Vec<(String, Memory)>> {
        let copy = |(name, dtype, shape, bytes): ArrayParts<'_>| {
            let array = Array::from_bytes(spec::from_python(&dtype)?, &shape, bytes.as_bytes());
            Ok((name, Memory::allocated(array)?.0))
        };
        let mut arrays = arrays.into_iter().map(copy).collect::<PyResult<_>>()?;
        py.detach(|| self.0.mix_arrays(epoch, &positions, &valid, &mut arrays))
            .map_err(exception)?;
        Ok(arrays.into_iter().map(|(name, array)| (name, Memory(array))).collect())
    }

    fn samples_at<'py>(&self, py: Python<'py>, step: u64) -> PyResult<Bound<'py, PyAny>> {
        spec::report(py, &self.opening(py, move |pipeline| pipeline.samples_at(step))?)
    }

    fn load(&self, py: Python<'_>, options: Options, strings: Vec<String>) -> PyResult<Loader> {
        let options = options.checked()?;
        Ok(Loader::new(self.opening(py, move |pipeline| pipeline.load_with(options))?, strings))
    }
}

/// The arguments of `Pipeline.load`.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct Options {
    host: Option<(usize, usize)>,
    rows: Option<Vec<(usize, usize)>>,
    spreads_remainder: bool,
    threads: Option<usize>,
    memory: Option<String>,
    prefetch: Option<usize>,
    io: String,
    disk_cache: Option<String>,
    cache: Option<String>,
    epoch: Option<u64>,
    resume: Option<String>,
}

impl Options {
    fn checked(self) -> PyResult<LoadOptions> {
        let io = match self.io.as_str() {
            "auto" => IoMode::Auto,
            "mmap" => IoMode::Mmap,
            "read" => IoMode::Read,
            other => {
                let message = format!("io is \"auto\", \"mmap\" or \"read\", not {other:?}");
                return Err(SpecError::new_err(message));
            }
        };
        let mut options = LoadOptions::new().io(io).on_warning(calls::warn);
        if let Some((index, count)) = self.host {
            options = options.host(index, count);
        }
        if let Some(rows) = self.rows {
            options = options.rows(rows.into_iter().map(|(start, stop)| start..stop).collect());
        }
        options = options.spread_remainder(self.spreads_remainder);
        if let Some(threads) = self.threads {
            options = options.threads(threads);
        }
        if let Some(size) = self.memory {
            options = options.memory(infeed::parse_bytes(&size).map_err(exception)?);
        }
        if let Some(size) = self.disk_cache {
            options = options.disk_cache(infeed::parse_bytes(&size).map_err(exception)?);
        }
        if let Some(size) = self.cache {
            options = options.cache(infeed::parse_bytes(&size).map_err(exception)?);
        }
        if let Some(batches) = self.prefetch {
            options = options.prefetch(batches);
        }
        if let Some(epoch) = self.epoch {
            options = options.epoch(epoch);
        }
        if let Some(state) = self.resume {
            options = options.resume(&State::from_json(&state).map_err(exception)?);
        }
        Ok(options)
    }
}

#[pyclass(frozen, module = "infeed._native")]
pub struct Records(infeed::Records);

#[pymethods]
impl Records {
    #[new]
    fn new(py: Python<'_>, dataset: &Bound<'_, PyAny>) -> PyResult<Self> {
        let dataset: Dataset = spec::from_python(dataset)?;
        lengthy(py, move || dataset.open()).map(Self)
    }

    fn __len__(&self) -> usize {
        self.0.len() as usize
    }

    fn record(&self, py: Python<'_>, index: u64) -> PyResult<Vec<u8>> {
        brief(py, || self.0.record(index))
    }

    fn classes(&self, py: Python<'_>) -> PyResult<Vec<String>> {
        brief(py, || self.0.classes())
    }

    fn ids(&self, py: Python<'_>) -> PyResult<Memory> {
        py.detach(|| Memory::of(&self.0.ids().map(|id| id as i64).collect::<Vec<_>>()))
    }
}
