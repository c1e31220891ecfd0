//! The `infeed` and `pipeline-bench` programs, as a library so that the Python package can run them too.

mod bench;
mod text;
mod tool;

pub use bench::{Diagnosis, diagnose_in_python, pipeline_bench};
pub use tool::infeed;
