//! The command-line programs, for the package's console scripts.

use std::ffi::OsString;

use pyo3::prelude::*;

#[pyfunction]
pub fn infeed_tool(py: Python<'_>, arguments: Vec<OsString>) -> u8 {
    py.detach(|| infeed_cli::infeed(arguments))
}

#[pyfunction]
pub fn pipeline_bench(py: Python<'_>, arguments: Vec<OsString>) -> u8 {
    py.detach(|| infeed_cli::pipeline_bench(arguments))
}
