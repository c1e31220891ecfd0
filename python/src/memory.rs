//! Tensors' memory, lent to NumPy.
#![allow(unsafe_code)]

use std::ffi::c_void;

use infeed::{Array, DType, Element};
use pyo3::exceptions::PyMemoryError;
use pyo3::prelude::*;
use pyo3::types::{PyCapsule, PyDict};

use crate::spec;

/// The owner of an array's memory. It goes back to its pool when the last view is dropped.
#[pyclass(frozen, module = "infeed._native")]
pub struct Memory(pub Array);

impl Memory {
    pub fn of<T: Element>(values: &[T]) -> PyResult<Self> {
        Self::allocated(Array::from_slice(&[values.len()], values))
    }

    pub fn allocated(tensor: Option<Array>) -> PyResult<Self> {
        tensor.map(Self).ok_or_else(|| PyMemoryError::new_err("no memory for an array"))
    }
}

#[pymethods]
impl Memory {
    /// A copy of an array's bytes.
    #[new]
    fn new(dtype: &Bound<'_, PyAny>, shape: Vec<usize>, bytes: &[u8]) -> PyResult<Self> {
        Self::allocated(Array::from_bytes(spec::from_python::<DType>(dtype)?, &shape, bytes))
    }

    #[getter]
    fn dtype(&self) -> &'static str {
        self.0.dtype().name()
    }

    #[getter]
    fn shape(&self) -> Vec<usize> {
        self.0.shape().into()
    }

    /// The memory as writable bytes. The engine reads a delivered buffer no more, and a device
    /// reads it only during a call of the feeder.
    #[getter]
    fn __array_interface__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        let buffer = self.0.buffer();
        let interface = PyDict::new(py);
        interface.set_item("version", 3)?;
        interface.set_item("typestr", "|u1")?;
        interface.set_item("shape", (buffer.len(),))?;
        interface.set_item("data", (buffer.as_raw().expose_provenance(), false))?;
        Ok(interface)
    }
}

/// DLPack's `DLTensor`, as far as the code of its type.
#[repr(C)]
struct DlTensor {
    data: *mut c_void,
    device: [i32; 2],
    axes: i32,
    type_code: u8,
}

/// DLPack's `DLManagedTensorVersioned`.
#[repr(C)]
struct VersionedTensor {
    version: [u32; 2],
    context_and_deleter: [*mut c_void; 2],
    flags: u64,
    tensor: DlTensor,
}

/// Relabels a fresh DLPack capsule of `uint16` as `bfloat16`, which NumPy cannot export.
#[pyfunction]
pub fn mark_bfloat16(capsule: &Bound<'_, PyCapsule>) -> PyResult<()> {
    const BFLOAT: u8 = 4;
    if let Ok(pointer) = capsule.pointer_checked(Some(c"dltensor_versioned")) {
        // SAFETY: by DLPack's protocol a capsule of this name holds that struct, unconsumed.
        unsafe { (*pointer.cast::<VersionedTensor>().as_ptr()).tensor.type_code = BFLOAT };
    } else {
        let pointer = capsule.pointer_checked(Some(c"dltensor"))?;
        // SAFETY: as above, for `DLManagedTensor`, which starts with a `DLTensor`.
        unsafe { (*pointer.cast::<DlTensor>().as_ptr()).type_code = BFLOAT };
    }
    Ok(())
}
