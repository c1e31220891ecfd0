//! Compiled programs: what the compiler knows about them, and running them.

use std::marker::PhantomData;
use std::sync::Arc;

use infeed_engine::Result;
use infeed_runtime::sync::Mutex;

use super::event::{Completion, Event};
use super::proto::{self, Parameter};
use super::sys::{self, Handle};
use super::values::{array, number};
use super::{Client, Device, DeviceBuffer, Plugin};

/// The number of the latest run. A run's devices find each other by it across the whole process, so
/// two runs with one number would add up each other's gradients.
///
/// It stays locked while a run is queued: devices that got two runs in different orders would wait
/// for each other for ever.
static LAUNCH_ID: Mutex<i32> = Mutex::new(0);

/// A compiled program. One that came from a [`LoadedExecutable`] is only a view of it.
pub(crate) struct Executable<'a> {
    plugin: &'static Plugin,
    handle: Handle,
    owner: PhantomData<&'a LoadedExecutable>,
}

impl Executable<'_> {
    /// # Safety
    /// `handle` is an executable of `plugin` that nothing else owns, valid for the lifetime.
    pub(super) unsafe fn adopt(plugin: &'static Plugin, handle: Handle) -> Self {
        Self { plugin, handle, owner: PhantomData }
    }

    fn outputs(&self) -> Result<usize> {
        let args = sys::ExecutableNumOutputs { executable: self.handle, ..<_>::default() };
        // SAFETY: the executable is alive.
        Ok(unsafe { self.plugin.call(args) }?.num_outputs)
    }

    /// The compiler's count of one device's floating-point operations, where it has one.
    pub(crate) fn flops_per_device(&self) -> Option<f64> {
        let args = sys::ExecutableCost { executable: self.handle, ..<_>::default() };
        // SAFETY: the executable is alive, and owns the properties and their names.
        let flops = unsafe {
            let out = self.plugin.call(args).ok()?;
            let properties = array(out.properties, out.num_properties);
            properties.iter().find(|value| array(value.name, value.name_size) == b"flops")?
        };
        number(flops).filter(|&flops| flops > 0.0)
    }

    /// The memory that one run needs on each device.
    pub(crate) fn bytes_per_device(&self) -> Result<u64> {
        let args = sys::ExecutableMemory { executable: self.handle, ..<_>::default() };
        // SAFETY: the executable is alive.
        let out = unsafe { self.plugin.call(args) }?;
        let arrays =
            out.argument_size_in_bytes + out.output_size_in_bytes - out.alias_size_in_bytes;
        Ok((arrays + out.temp_size_in_bytes + out.generated_code_size_in_bytes).max(0) as u64)
    }

    /// How each argument lies in a device's memory.
    pub(crate) fn parameters(&self) -> Result<Vec<Parameter>> {
        let fetch = |program: &mut sys::Program| {
            let args =
                sys::ExecutableProgram { executable: self.handle, program, ..<_>::default() };
            // SAFETY: `code` is null, which asks for the size, or has room for that size.
            unsafe { self.plugin.call(args) }.map(drop)
        };
        let mut program = sys::Program::default();
        fetch(&mut program)?;
        let mut module = vec![0; program.code_size];
        program.code = module.as_mut_ptr();
        fetch(&mut program)?;
        proto::parameters(&module)
    }

    pub(crate) fn serialize(&self) -> Result<Vec<u8>> {
        let args = sys::ExecutableSerialize { executable: self.handle, ..<_>::default() };
        // SAFETY: the bytes live until their deleter is called.
        unsafe {
            let out = self.plugin.call(args)?;
            let bytes = array(out.serialized_bytes, out.serialized_bytes_size).to_vec();
            if let Some(delete) = out.serialized_executable_deleter {
                delete(out.serialized_executable);
            }
            Ok(bytes)
        }
    }
}

impl Drop for Executable<'_> {
    fn drop(&mut self) {
        let args = sys::ExecutableDestroy { executable: self.handle, ..<_>::default() };
        // SAFETY: we own the executable.
        let _ = unsafe { self.plugin.call(args) };
    }
}

/// A compiled program that is ready to run on particular devices.
pub(crate) struct LoadedExecutable {
    client: Arc<Client>,
    handle: Handle,
    devices: Vec<Device>,
    outputs: usize,
}

// SAFETY: PJRT's executables are thread-safe.
unsafe impl Send for LoadedExecutable {}
// SAFETY: as above.
unsafe impl Sync for LoadedExecutable {}

impl LoadedExecutable {
    /// # Safety
    /// `handle` is a loaded executable of `client` that nothing else owns.
    pub(super) unsafe fn adopt(client: &Arc<Client>, handle: Handle) -> Result<Self> {
        let mut this = Self { client: client.clone(), handle, devices: Vec::new(), outputs: 0 };
        let devices = sys::LoadedDevices { executable: handle, ..<_>::default() };
        let outputs = this.executable()?.outputs()?;
        this.outputs = outputs;
        // SAFETY: the executable is alive, and owns the list.
        let handles = unsafe {
            let out = client.plugin.call(devices)?;
            array(out.addressable_devices, out.num_addressable_devices)
        };
        this.devices
            .extend(handles.iter().map(|&handle| Device { client: client.clone(), handle }));
        Ok(this)
    }

    pub(crate) fn executable(&self) -> Result<Executable<'_>> {
        let plugin = self.client.plugin;
        let args = sys::LoadedGetExecutable { loaded_executable: self.handle, ..<_>::default() };
        // SAFETY: the loaded executable is alive, and the result is ours.
        unsafe { Ok(Executable::adopt(plugin, plugin.call(args)?.executable)) }
    }

    /// The devices, in the order of the program's partitions.
    pub(crate) fn devices(&self) -> &[Device] {
        &self.devices
    }

    /// How many results each device returns.
    pub(crate) fn outputs(&self) -> usize {
        self.outputs
    }

    /// Queues one run, given each device's arguments. Returns each device's results, and adds the
    /// run to `end`. Arguments that the program takes over are useless afterwards.
    pub(crate) fn execute(
        &self,
        arguments: &[Vec<&DeviceBuffer>],
        end: &Completion,
    ) -> Result<Vec<Vec<DeviceBuffer>>> {
        let (num_devices, num_args) = (self.devices.len(), arguments.first().map_or(0, Vec::len));
        assert!(arguments.len() == num_devices && arguments.iter().all(|a| a.len() == num_args));
        let inputs: Vec<Vec<Handle>> = arguments
            .iter()
            .map(|list| list.iter().map(|buffer| buffer.handle).collect())
            .collect();
        let input_lists: Vec<_> = inputs.iter().map(|list| list.as_ptr()).collect();
        let mut outputs = vec![vec![Handle::default(); self.outputs]; num_devices];
        let output_lists: Vec<_> = outputs.iter_mut().map(|list| list.as_mut_ptr()).collect();
        let mut events = vec![Handle::default(); num_devices];
        let mut launch_id = LAUNCH_ID.lock();
        *launch_id = *launch_id % i32::MAX + 1;
        let mut options = sys::ExecuteOptions {
            launch_id: *launch_id,
            use_major_to_minor_data_layout_for_callbacks: true,
            ..<_>::default()
        };
        let args = sys::Execute {
            executable: self.handle,
            options: &raw mut options,
            argument_lists: input_lists.as_ptr(),
            num_devices,
            num_args,
            output_lists: output_lists.as_ptr(),
            device_complete_events: events.as_mut_ptr(),
            ..<_>::default()
        };
        let plugin = self.client.plugin;
        // SAFETY: every list has the stated length and outlives the call.
        unsafe { plugin.call(args) }?;
        drop(launch_id);
        let own = |handle| DeviceBuffer { client: self.client.clone(), handle };
        let results = outputs.into_iter().map(|list| list.into_iter().map(own).collect()).collect();
        for event in events {
            // SAFETY: the call succeeded, so it gave us an event for each device.
            end.include(unsafe { Event::adopt(plugin, event) }, ())?;
        }
        Ok(results)
    }
}

impl Drop for LoadedExecutable {
    fn drop(&mut self) {
        let args = sys::LoadedDestroy { executable: self.handle, ..<_>::default() };
        // SAFETY: we own the executable.
        let _ = unsafe { self.client.plugin.call(args) };
    }
}
