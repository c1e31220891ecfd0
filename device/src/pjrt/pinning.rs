//! Pinning pooled host buffers, so that devices read them directly and not through a staging copy.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Sender};
use std::thread;

use infeed_engine::Result;
use infeed_runtime::sync::Mutex;
use infeed_tensor::Buffer;

use super::sys::{self, Handle};
use super::{Client, Plugin};
use crate::failure;

/// Smaller buffers are copied faster than they are pinned, and share their pages with others.
const PINNED_FROM: usize = 1 << 20;

/// Starts a thread that drops the buffers sent to it, and ends with the last sender.
///
/// Dropping a buffer may unpin it. Done in one of the plugin's callbacks, that would call back into
/// the plugin, and wait for a lock that is held while the plugin pins another buffer.
pub(super) fn release_thread() -> Result<Sender<Arc<Buffer>>> {
    let (sender, buffers) = mpsc::channel();
    let thread = thread::Builder::new().name("pjrt-release".into());
    let started = thread.spawn(move || buffers.into_iter().for_each(drop));
    started.map(|_| sender).map_err(|error| failure(format!("cannot start a thread: {error}")))
}

/// The host memory that one client has pinned.
pub(super) struct Pins {
    plugin: &'static Plugin,
    client: Handle,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    addresses: HashSet<usize>,
    /// Set once the plugin has refused a buffer or the client is gone.
    closed: bool,
}

// SAFETY: the client's handle is thread-safe, and is used only under the lock, before it closes.
unsafe impl Send for Pins {}
// SAFETY: as above.
unsafe impl Sync for Pins {}

/// Lives with a buffer's memory, and unpins it just before it is freed.
struct Pin {
    pins: Arc<Pins>,
    address: usize,
    seen: AtomicBool,
}

impl Pins {
    pub(super) fn new(plugin: &'static Plugin, client: Handle) -> Arc<Self> {
        Arc::new(Self { plugin, client, state: Mutex::default() })
    }

    /// Unpins everything, before the client goes.
    pub(super) fn close(&self) {
        let mut state = self.state.lock();
        state.closed = true;
        state.addresses.drain().for_each(|address| self.unmap(address));
    }

    fn unmap(&self, address: usize) {
        let args = sys::DmaUnmap { client: self.client, data: address as _, ..<_>::default() };
        // SAFETY: the address was in `addresses`, so it is mapped and the client is alive.
        let _ = unsafe { self.plugin.call(args) };
    }
}

impl Drop for Pin {
    fn drop(&mut self) {
        let mut state = self.pins.state.lock();
        if state.addresses.remove(&self.address) {
            self.pins.unmap(self.address);
        }
    }
}

impl Client {
    /// Pins a buffer when it comes round a second time: pinning is slow, so only reuse repays it.
    pub(crate) fn pin_if_reused(&self, buffer: &Buffer) {
        if buffer.len() < PINNED_FROM {
            return;
        }
        let (data, size) = (buffer.as_raw(), buffer.len());
        let new = || Pin { pins: self.pins.clone(), address: data as usize, seen: false.into() };
        let Some(pin) = buffer.attachment(new).filter(|pin| Arc::ptr_eq(&pin.pins, &self.pins))
        else {
            return;
        };
        let mut state = self.pins.state.lock();
        let reused = pin.seen.swap(true, Ordering::Relaxed);
        if !reused || state.closed || state.addresses.contains(&pin.address) {
            return;
        }
        let args = sys::DmaMap { client: self.handle, data, size, ..<_>::default() };
        // SAFETY: `pin` unmaps the memory before it is freed.
        match unsafe { self.plugin.call(args) } {
            Ok(_) => drop(state.addresses.insert(pin.address)),
            Err(error) => {
                tracing::debug!("host buffers stay unpinned: {error}");
                state.closed = true;
            }
        }
    }

    /// How many host buffers are pinned.
    pub(crate) fn pinned_buffers(&self) -> usize {
        self.pins.state.lock().addresses.len()
    }
}
