//! Compiling, with executables kept on disk for the next run.
//!
//! An entry is a SHA-256 of the rest, the operation count (NaN if unknown) and the executable. One
//! that is missing, damaged or refused only costs a compilation.

use std::path::{Path, PathBuf};
use std::{env, fs};

use infeed_engine::Result;
use sha2::{Digest, Sha256};

use crate::pjrt::LoadedExecutable;
use crate::step::replace;
use crate::{Devices, Platform, at};

const FOLDER: &str = "executables-v1";
const MOST_ENTRIES: usize = 32;

/// The executable for a module, with the compiler's count of its operations on all devices.
pub(crate) fn compile(devices: &Devices, module: &str) -> Result<(LoadedExecutable, Option<f64>)> {
    let entry = devices.cached.then(|| entry_path(devices, module)).flatten();
    if let Some(found) = entry.as_ref().and_then(|entry| read(devices, entry)) {
        return Ok(found);
    }
    let loaded = compile_afresh(devices, module).map_err(at("it does not compile"))?;
    let executable = loaded.executable()?;
    let flops = executable.flops_per_device().map(|flops| flops * devices.count() as f64);
    if let Some(entry) = entry
        && let Err(error) = executable.serialize().and_then(|bytes| write(&entry, flops, &bytes))
    {
        tracing::debug!("the compiled step is not cached: {error}");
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

/// A name that depends on everything that the executable does.
fn entry_path(devices: &Devices, module: &str) -> Option<PathBuf> {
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
    Some(root()?.join(FOLDER).join(format!("{key:x}")))
}

fn root() -> Option<PathBuf> {
    let variable = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let users = || variable("XDG_CACHE_HOME").or_else(|| Some(env::home_dir()?.join(".cache")));
    variable("INFEED_CACHE").or_else(|| Some(users()?.join("infeed")))
}

fn read(devices: &Devices, entry: &Path) -> Option<(LoadedExecutable, Option<f64>)> {
    let bytes = fs::read(entry).ok()?;
    let (digest, rest) = bytes.split_first_chunk::<32>()?;
    let (flops, executable) =
        rest.split_first_chunk().filter(|_| Sha256::digest(rest)[..] == *digest)?;
    let flops = Some(f64::from_le_bytes(*flops)).filter(|flops| !flops.is_nan());
    Some((devices.client.deserialize(executable).ok()?, flops))
}

fn write(entry: &Path, flops: Option<f64>, executable: &[u8]) -> Result<()> {
    let rest = [&flops.unwrap_or(f64::NAN).to_le_bytes(), executable].concat();
    replace(entry, &[&Sha256::digest(&rest)[..], &rest].concat())?;

    let entries = entry.parent().and_then(|folder| fs::read_dir(folder).ok()).into_iter().flatten();
    let mut entries: Vec<_> = entries.flatten().collect();
    entries.sort_by_cached_key(|entry| entry.metadata().and_then(|file| file.modified()).ok());
    for oldest in entries.iter().rev().skip(MOST_ENTRIES) {
        // Another process may have removed it first.
        let _ = fs::remove_file(oldest.path());
    }
    Ok(())
}
