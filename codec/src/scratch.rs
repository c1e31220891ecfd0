//! Working memory that is kept from image to image.

use bytemuck::Pod;
use infeed_tensor::Buffer;

use crate::Error;

/// Bytes after the end of every output, which vector code may read or overwrite.
pub(crate) const SLACK: usize = 64;

/// Aligned memory that grows to exactly the largest size asked for, so that it can be budgeted.
#[derive(Default)]
pub(crate) struct Scratch(Option<Buffer>);

impl Scratch {
    /// `len` values with arbitrary contents.
    pub(crate) fn take<T: Pod>(&mut self, len: usize) -> Result<&mut [T], Error> {
        let bytes = len.saturating_mul(size_of::<T>());
        let buffer = match self.0.take() {
            Some(buffer) if buffer.len() >= bytes => Some(buffer),
            Some(buffer) => buffer.grown(bytes),
            None => Buffer::zeroed(bytes),
        };
        let buffer = self.0.insert(buffer.ok_or_else(|| Error::out_of_memory(bytes))?);
        Ok(bytemuck::cast_slice_mut(&mut buffer[..bytes]))
    }

    pub(crate) fn held_bytes(&self) -> usize {
        self.0.as_ref().map_or(0, |buffer| buffer.len())
    }
}
