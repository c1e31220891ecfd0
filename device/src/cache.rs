//! Compiling, with executables kept on disk for the next run.
//!
//! An entry is a SHA-256 of the rest, the operation count (NaN if unknown) and the executable. One
//! that is missing, damaged or refused only costs a compilation.

use std::path::Path;
use std::{env, fs};

use infeed_engine::Result;
use infeed_storage::{Cache, Kind};
use sha2::{Digest, Sha256};

use crate::pjrt::LoadedExecutable;
use crate::{Devices, Platform, at};

/// The executable for a module, with the compiler's count of its operations on all devices.
pub(crate) fn compile(devices: &Devices, module: &str) -> Result<(LoadedExecutable, Option<f64>)> {
    let cache = Cache::from_env();
    let key = devices.cached.then(|| key(devices, module)).flatten();
    let entry = key.map(|key| cache.entry(Kind::Executable, key));
    if let Some(found) = entry.as_ref().and_then(|entry| read(devices, entry)) {
        return Ok(found);
    }
    let loaded = compile_afresh(devices, module).map_err(at("it does not compile"))?;
    let executable = loaded.executable()?;
    let flops = executable.flops_per_device().map(|flops| flops * devices.count() as f64);
    match entry.map(|entry| (entry, executable.serialize())) {
        Some((entry, Ok(bytes))) => {
            let rest = [&flops.unwrap_or(f64::NAN).to_le_bytes(), &bytes[..]].concat();
            cache.write(&entry, &[&Sha256::digest(&rest), &rest]);
        }
        Some((_, Err(error))) => tracing::debug!("the compiled step is not cached: {error}"),
        None => {}
    }
    drop(executable);
    Ok((loaded, flops))
}

pub(crate) fn compile_afresh(devices: &Devices, module: &str) -> Result<LoadedExecutable> {
    // XNNPACK's kernels wait for the plugin's other threads, and deadlock when those are waiting
    // in an all-reduce. Plugins that have dropped XNNPACK refuse the flag.
    const XNNPACK: &str = "xla_cpu_use_xnnpack";
    if devices.platform() == Platform::Cpu {
        match devices.client.compile(module, devices.count(), &[XNNPACK]) {
            Err(error) if error.to_string().contains(XNNPACK) => {}
            compiled => return compiled,
        }
    }
    devices.client.compile(module, devices.count(), &[])
}

/// A key that depends on everything that the executable does.
fn key(devices: &Devices, module: &str) -> Option<u64> {
    let plugin = devices.client.plugin().path();
    let file = plugin.metadata().ok()?;
    let build = (plugin, file.len(), file.modified().ok()?);
    let flags = ["XLA_FLAGS", "LIBTPU_INIT_ARGS"].map(env::var_os);
    // Machines with different processors may share a home folder.
    let processor = match devices.platform() {
        Platform::Cpu => fs::read_to_string("/proc/cpuinfo").ok()?,
        _ => String::new(),
    };
    let features =
        processor.lines().find(|it| it.starts_with("flags") || it.starts_with("Features"));
    let key = Sha256::digest(format!("{build:?} {flags:?} {features:?} {devices:?} {module}"));
    key.first_chunk().copied().map(u64::from_le_bytes)
}

fn read(devices: &Devices, entry: &Path) -> Option<(LoadedExecutable, Option<f64>)> {
    let bytes = fs::read(entry).ok()?;
    let (digest, rest) = bytes.split_first_chunk::<32>()?;
    let (flops, executable) =
        rest.split_first_chunk().filter(|_| Sha256::digest(rest)[..] == *digest)?;
    let flops = Some(f64::from_le_bytes(*flops)).filter(|flops| !flops.is_nan());
    Some((devices.client.deserialize(executable).ok()?, flops))
}
