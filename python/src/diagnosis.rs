//! The native half of `infeed.diagnose`.

use std::path::PathBuf;
use std::time::Duration;

use infeed::internal::measure;
use infeed::internal::runtime::sync::Mutex;
use pyo3::prelude::*;

use crate::calls::lengthy;
use crate::pipeline::Pipeline;

/// The report on a loop over a pipeline, as JSON, as text and as a page.
#[pyfunction]
pub fn diagnosis(
    py: Python<'_>,
    pipeline: &Pipeline,
    measurements: String,
) -> PyResult<(String, String, String)> {
    let pipeline = pipeline.0.clone();
    let report = lengthy(py, move || infeed_cli::diagnose_in_python(pipeline, &measurements))?;
    Ok((report.json, report.text, report.html))
}

/// The hardware's counters, where there are any.
#[pyclass(frozen, module = "infeed._native")]
pub struct DutyCycle(Mutex<Option<measure::DutyCycle>>);

#[pymethods]
impl DutyCycle {
    #[new]
    fn new(py: Python<'_>, platform: &str, ordinals: Vec<usize>, python: PathBuf) -> Self {
        let watch = || measure::DutyCycle::watch(platform.parse().ok()?, ordinals, &python);
        Self(Mutex::new(py.detach(watch)))
    }

    /// The figure for a run that has just ended, and its source.
    fn over_last(&self, py: Python<'_>, seconds: f64) -> Option<(f64, &'static str)> {
        let time = Duration::try_from_secs_f64(seconds).ok()?;
        py.detach(|| self.0.lock().as_ref().and_then(|it| Some((it.over_last(time)?, it.source()))))
    }

    fn close(&self, py: Python<'_>) {
        py.detach(|| drop(self.0.lock().take()));
    }
}
