//! The `infeed` and `pipeline-bench` programs, as a library so that the Python package can run them too.

mod tool;

pub use tool::infeed;
