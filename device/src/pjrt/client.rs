//! A connection to devices, or a description of absent ones.

use std::sync::Arc;
use std::sync::mpsc::Sender;

use infeed_engine::Result;
use infeed_tensor::Buffer;

use super::pinning::{Pins, release_thread};
use super::sys::{self, Handle};
use super::values::{array, program, text};
use super::{Executable, LoadedExecutable, Plugin, Setting, proto};
use crate::failure;

/// A plugin's connection to this host's devices.
pub(crate) struct Client {
    pub(super) plugin: &'static Plugin,
    pub(super) handle: Handle,
    pub(super) pins: Arc<Pins>,
    /// Where the plugin's threads leave the host buffers that they are done with.
    pub(super) released: Sender<Arc<Buffer>>,
}

// SAFETY: PJRT's clients are thread-safe.
unsafe impl Send for Client {}
// SAFETY: as above.
unsafe impl Sync for Client {}

/// One device of a client.
#[derive(Clone)]
pub(crate) struct Device {
    pub(super) client: Arc<Client>,
    pub(super) handle: Handle,
}

// SAFETY: the handle names an immutable object that its client keeps alive.
unsafe impl Send for Device {}
// SAFETY: as above.
unsafe impl Sync for Device {}

impl Client {
    pub(crate) fn create(
        plugin: &'static Plugin,
        settings: &[(&'static str, Setting)],
    ) -> Result<Arc<Self>> {
        let released = release_thread()?;
        let options: Vec<_> = settings.iter().map(|(name, value)| value.named(name)).collect();
        let args = sys::ClientCreate {
            create_options: options.as_ptr(),
            num_options: options.len(),
            ..<_>::default()
        };
        // SAFETY: the options outlive the call, and the callbacks are optional.
        let handle = unsafe { plugin.call(args) }?.client;
        Ok(Arc::new(Self { plugin, handle, pins: Pins::new(plugin, handle), released }))
    }

    pub(crate) fn plugin(&self) -> &'static Plugin {
        self.plugin
    }

    pub(crate) fn platform_name(&self) -> Result<String> {
        let args = sys::ClientPlatformName { client: self.handle, ..<_>::default() };
        // SAFETY: the client is alive, and owns the name.
        unsafe { self.plugin.call(args).map(|out| text(out.platform_name, out.platform_name_size)) }
    }

    /// The devices attached to this host.
    pub(crate) fn devices(self: &Arc<Self>) -> Result<Vec<Device>> {
        let args = sys::ClientAddressableDevices { client: self.handle, ..<_>::default() };
        // SAFETY: the client is alive, and owns the list.
        let handles = unsafe {
            let out = self.plugin.call(args)?;
            array(out.addressable_devices, out.num_addressable_devices)
        };
        Ok(handles.iter().map(|&handle| Device { client: self.clone(), handle }).collect())
    }

    /// Compiles StableHLO text, partitioned over `devices` devices.
    pub(crate) fn compile(
        self: &Arc<Self>,
        text: &str,
        devices: usize,
        disabled_flags: &[&str],
    ) -> Result<LoadedExecutable> {
        let (program, options) = (program(text), proto::compile_options(devices, disabled_flags));
        let args = sys::ClientCompile {
            client: self.handle,
            program: &raw const program,
            compile_options: options.as_ptr(),
            compile_options_size: options.len(),
            ..<_>::default()
        };
        // SAFETY: the program and the options outlive the call, and the result is ours.
        unsafe { LoadedExecutable::adopt(self, self.plugin.call(args)?.executable) }
    }

    /// Loads what [`Executable::serialize`] wrote.
    pub(crate) fn deserialize(self: &Arc<Self>, bytes: &[u8]) -> Result<LoadedExecutable> {
        let args = sys::ExecutableDeserialize {
            client: self.handle,
            serialized_executable: bytes.as_ptr(),
            serialized_executable_size: bytes.len(),
            ..<_>::default()
        };
        // SAFETY: the bytes outlive the call, and the result is ours.
        unsafe { LoadedExecutable::adopt(self, self.plugin.call(args)?.loaded_executable) }
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        self.pins.close();
        let args = sys::ClientDestroy { client: self.handle, ..<_>::default() };
        // SAFETY: everything that uses the client holds it, so nothing is left.
        let _ = unsafe { self.plugin.call(args) };
    }
}

impl Device {
    /// The model, such as `TPU v5 lite`.
    pub(crate) fn kind(&self) -> Result<String> {
        let plugin = self.client.plugin;
        let args = sys::DeviceGetDescription { device: self.handle, ..<_>::default() };
        // SAFETY: the device is alive, and owns its description.
        unsafe { kind_of(plugin, plugin.call(args)?.device_description) }
    }

    /// The most memory that the plugin will take on this device, if it says.
    pub(crate) fn memory_limit(&self) -> Option<u64> {
        let args = sys::DeviceMemory { device: self.handle, ..<_>::default() };
        // SAFETY: the device is alive.
        let out = unsafe { self.client.plugin.call(args) }.ok()?;
        u64::try_from(out.bytes_limit).ok().filter(|_| out.bytes_limit_is_set)
    }
}

/// # Safety
/// `device_description` is a live description of `plugin`.
unsafe fn kind_of(plugin: &Plugin, device_description: Handle) -> Result<String> {
    let args = sys::DescriptionKind { device_description, ..<_>::default() };
    // SAFETY: the description owns the name.
    unsafe { plugin.call(args).map(|out| text(out.device_kind, out.device_kind_size)) }
}

/// Devices that a plugin can compile for without having them.
pub(crate) struct Topology {
    plugin: &'static Plugin,
    handle: Handle,
}

impl Topology {
    pub(crate) fn create(plugin: &'static Plugin, name: &str) -> Result<Self> {
        let args = sys::TopologyCreate {
            topology_name: name.as_ptr(),
            topology_name_size: name.len(),
            ..<_>::default()
        };
        // SAFETY: the name outlives the call.
        Ok(Self { plugin, handle: unsafe { plugin.call(args) }?.topology })
    }

    /// The devices' model and number.
    pub(crate) fn devices(&self) -> Result<(String, usize)> {
        let args = sys::TopologyDevices { topology: self.handle, ..<_>::default() };
        // SAFETY: the topology is alive, and owns the list and its descriptions.
        unsafe {
            let out = self.plugin.call(args)?;
            let descriptions = array(out.descriptions, out.num_descriptions);
            let first = descriptions.first().ok_or_else(|| failure("it has no devices"))?;
            Ok((kind_of(self.plugin, *first)?, descriptions.len()))
        }
    }

    /// Compiles StableHLO text, partitioned over `devices` devices.
    pub(crate) fn compile(&self, text: &str, devices: usize) -> Result<Executable<'_>> {
        let (program, options) = (program(text), proto::compile_options(devices, &[]));
        let args = sys::Compile {
            topology: self.handle,
            program: &raw const program,
            compile_options: options.as_ptr(),
            compile_options_size: options.len(),
            ..<_>::default()
        };
        // SAFETY: the program and the options outlive the call, and the result is ours.
        unsafe { Ok(Executable::adopt(self.plugin, self.plugin.call(args)?.executable)) }
    }
}

impl Drop for Topology {
    fn drop(&mut self) {
        let args = sys::TopologyDestroy { topology: self.handle, ..<_>::default() };
        // SAFETY: we own the topology.
        let _ = unsafe { self.plugin.call(args) };
    }
}
