//! Arrays on a device, and the transfers to and from them.

use std::sync::Arc;
use std::sync::mpsc::Sender;

use infeed_engine::Result;
use infeed_tensor::{Array, Buffer, DType};

use super::event::{Completion, Event};
use super::sys::{self, Handle};
use super::values::element_type;
use super::{Client, Device};
use crate::failure;

/// An array on one device. It may be used before the work that fills it has finished.
pub(crate) struct DeviceBuffer {
    pub(super) client: Arc<Client>,
    pub(super) handle: Handle,
}

// SAFETY: PJRT's buffers are thread-safe.
unsafe impl Send for DeviceBuffer {}
// SAFETY: as above.
unsafe impl Sync for DeviceBuffer {}

/// How long a device may use the host memory of an upload.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Lend {
    /// Until it has its own copy, which a step may then overwrite. That is part of the arrival.
    ForTheCopy,
    /// For as long as it likes, read-only: a CPU device then copies nothing.
    ForReading,
}

/// Host memory that the plugin is reading. Dropping it leaves the memory to the release thread.
struct Lent(Option<Arc<Buffer>>, Sender<Arc<Buffer>>);

impl Drop for Lent {
    fn drop(&mut self) {
        // The thread outlives every sender, so this cannot fail.
        let _ = self.0.take().map(|buffer| self.1.send(buffer));
    }
}

impl Device {
    /// Starts uploading the `part`th run of `shape` elements of `tensor`, and adds the transfer
    /// to `arrival`.
    pub(crate) fn upload(
        &self,
        tensor: &Array,
        part: usize,
        shape: &[usize],
        lend: Lend,
        arrival: &Completion,
    ) -> Result<DeviceBuffer> {
        let len = shape.iter().product::<usize>() * tensor.dtype().size();
        let bytes = &tensor.as_bytes()[part * len..][..len];
        let dims: Vec<i64> = shape.iter().map(|&axis| axis as i64).collect();
        let plugin = self.client.plugin;
        let args = sys::BufferFromHostBuffer {
            client: self.client.handle,
            data: bytes.as_ptr(),
            r#type: element_type(tensor.dtype())?,
            dims: dims.as_ptr(),
            num_dims: dims.len(),
            host_buffer_semantics: match lend {
                Lend::ForTheCopy => sys::UNTIL_TRANSFERRED,
                Lend::ForReading => sys::ZERO_COPY,
            },
            device: self.handle,
            ..<_>::default()
        };
        // SAFETY: `bytes` has the size of `dims`, and `lent` keeps it alive and unwritten until
        // the plugin is done with it. The buffer and both events are ours.
        unsafe {
            let out = plugin.call(args)?;
            let buffer = DeviceBuffer { client: self.client.clone(), handle: out.buffer };
            let done = Event::adopt(plugin, out.done_with_host_buffer);
            let lent = Lent(Some(tensor.buffer().clone()), self.client.released.clone());
            match lend {
                Lend::ForTheCopy => arrival.include(done, lent)?,
                // Without a copy this fires only when the device buffer is freed: never wait for it.
                Lend::ForReading => done.then(move |_| drop(lent))?,
            }
            let ready = sys::BufferReadyEvent { buffer: buffer.handle, ..<_>::default() };
            arrival.include(Event::adopt(plugin, plugin.call(ready)?.event), ())?;
            Ok(buffer)
        }
    }
}

/// A copy to the host that may still be under way.
pub(crate) struct Download {
    tensor: Array,
    copied: Completion,
}

impl DeviceBuffer {
    /// Starts copying the array, whose type and shape the caller knows, to the host.
    pub(crate) fn download(&self, dtype: DType, shape: &[usize]) -> Result<Download> {
        let len = shape.iter().product::<usize>() * dtype.size();
        let memory = Buffer::zeroed(len)
            .ok_or_else(|| failure(format!("no host memory for a result of {len} bytes")))?;
        let dst = memory.as_raw();
        let tensor = Array::from_buffer(dtype, shape.to_vec(), memory);
        // Left to itself, the plugin would keep the device's own order of axes.
        let row_major: Vec<i64> = (0..shape.len() as i64).rev().collect();
        let tiled = sys::TiledLayout {
            minor_to_major: row_major.as_ptr(),
            minor_to_major_size: row_major.len(),
            ..<_>::default()
        };
        let mut layout = sys::MemoryLayout { tiled, r#type: sys::LAYOUT_TILED, ..<_>::default() };
        let args = sys::BufferToHost {
            src: self.handle,
            host_layout: &raw mut layout,
            dst,
            dst_size: len,
            ..<_>::default()
        };
        let (plugin, copied) = (self.client.plugin, Completion::new());
        // SAFETY: the plugin refuses a destination that is too small. A clone keeps the memory
        // alive until the copy ends, and `Download` lets nobody read it before then.
        let event = unsafe { Event::adopt(plugin, plugin.call(args)?.event) };
        copied.include(event, tensor.clone())?;
        Ok(Download { tensor, copied })
    }
}

impl Drop for DeviceBuffer {
    fn drop(&mut self) {
        let args = sys::BufferDestroy { buffer: self.handle, ..<_>::default() };
        // SAFETY: we own the buffer. The plugin keeps its memory for work that still needs it.
        let _ = unsafe { self.client.plugin.call(args) };
    }
}

impl Download {
    pub(crate) fn has_ended(&self) -> bool {
        self.copied.has_ended()
    }

    pub(crate) fn wait(self) -> Result<Array> {
        self.copied.wait().map(|_| self.tensor)
    }
}
