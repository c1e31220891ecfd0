//! A typed, shaped, shared buffer.

use std::fmt;
use std::sync::Arc;

use crate::{Buffer, DType, Element};

/// A row-major array in host memory, aligned to 64 bytes. Clones share the memory.
#[derive(Clone)]
pub struct Array {
    dtype: DType,
    shape: Vec<usize>,
    buffer: Arc<Buffer>,
}

impl Array {
    /// Wraps a buffer, which must have exactly the size of the shape.
    #[doc(hidden)]
    pub fn from_buffer(dtype: DType, shape: Vec<usize>, buffer: Buffer) -> Self {
        assert_eq!(byte_len(dtype, &shape), Some(buffer.len()), "the buffer must fit the shape");
        Self { dtype, shape, buffer: Arc::new(buffer) }
    }

    /// Copies native-endian bytes. Returns `None` unless they fill the shape exactly.
    pub fn from_bytes(dtype: DType, shape: &[usize], bytes: &[u8]) -> Option<Self> {
        let len = byte_len(dtype, shape).filter(|&len| len == bytes.len())?;
        let mut buffer = Buffer::zeroed(len)?;
        buffer.copy_from_slice(bytes);
        Some(Self::from_buffer(dtype, shape.to_vec(), buffer))
    }

    /// Copies values. Returns `None` unless they fill the shape exactly.
    pub fn from_slice<T: Element>(shape: &[usize], values: &[T]) -> Option<Self> {
        Self::from_bytes(T::DTYPE, shape, bytemuck::cast_slice(values))
    }

    /// The element type.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// The size of each axis; in a batch the first axis counts samples.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The elements as native-endian bytes.
    pub fn as_bytes(&self) -> &[u8] {
        &self.buffer
    }

    /// The elements, if they are of type `T`.
    pub fn as_slice<T: Element>(&self) -> Option<&[T]> {
        (self.dtype == T::DTYPE).then(|| bytemuck::cast_slice(self.as_bytes()))
    }

    /// The elements as writable bytes, unless a clone shares them.
    pub fn as_bytes_mut(&mut self) -> Option<&mut [u8]> {
        Arc::get_mut(&mut self.buffer).map(|buffer| &mut **buffer)
    }

    /// The memory itself, for handing to another runtime.
    #[doc(hidden)]
    pub fn buffer(&self) -> &Arc<Buffer> {
        &self.buffer
    }
}

fn byte_len(dtype: DType, shape: &[usize]) -> Option<usize> {
    shape.iter().try_fold(dtype.size(), |len, &axis| len.checked_mul(axis))
}

/// Equal types, shapes and bytes.
impl PartialEq for Array {
    fn eq(&self, other: &Self) -> bool {
        self.dtype == other.dtype
            && self.shape == other.shape
            && self.as_bytes() == other.as_bytes()
    }
}

impl fmt::Debug for Array {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{:?}", self.dtype, self.shape)
    }
}
