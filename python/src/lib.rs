//! `infeed._native`: the engine as plain calls, which the package in `python/infeed` dresses up.
//!
//! Two rules hold throughout. No thread of ours takes the GIL, except to ask a Python source for an
//! item, and the GIL is released before any lock or wait.

mod calls;
mod decode;
mod diagnosis;
mod errors;
mod examples;
mod feeder;
mod loader;
mod memory;
mod pipeline;
mod producer;
mod programs;
mod spec;
mod spread;
mod tools;

#[global_allocator]
static ALLOCATOR: infeed::internal::tensor::Allocator = infeed::internal::tensor::Allocator;

#[pyo3::pymodule]
mod _native {
    #[pymodule_export]
    use crate::decode::decode_image;
    #[pymodule_export]
    use crate::diagnosis::{DutyCycle, diagnosis};
    #[pymodule_export]
    use crate::examples::{RecordWriter, decode_example, encode_example};
    #[pymodule_export]
    use crate::feeder::Feeder;
    #[pymodule_export]
    use crate::loader::Loader;
    #[pymodule_export]
    use crate::memory::{Memory, mark_bfloat16};
    #[pymodule_export]
    use crate::pipeline::{Pipeline, Records};
    #[pymodule_export]
    use crate::producer::Registration;
    #[pymodule_export]
    use crate::programs::{infeed_tool, pipeline_bench};
    #[pymodule_export]
    use crate::spread::{Coordinator, ShardWriter};
    #[pymodule_export]
    use crate::tools::{convert, index, inspect, repair, verify};

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}
