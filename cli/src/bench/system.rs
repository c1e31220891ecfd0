//! What the operating system knows and does for a measurement.

use std::path::PathBuf;
use std::{env, fs};

use infeed::internal::memory_share;
use infeed::{Error, ErrorKind, Records, Result};
use rustix::time::{ClockId, clock_gettime};

/// Gives plugins the settings that they take only from the environment, unless the user has.
#[allow(unsafe_code)]
pub fn prepare_environment(compiling_for_absent_tpus: bool) {
    const QUIET: [(&str, &str); 1] = [("TF_CPP_MIN_LOG_LEVEL", "1")];
    // libtpu would otherwise ask a metadata server what machine this is, and lock the TPUs.
    const NO_HARDWARE: [(&str, &str); 5] = [
        ("TPU_SKIP_MDS_QUERY", "1"),
        ("TPU_ACCELERATOR_TYPE", "v5litepod-1"),
        ("TPU_WORKER_HOSTNAMES", "localhost"),
        ("TPU_WORKER_ID", "0"),
        ("ALLOW_MULTIPLE_LIBTPU_LOAD", "1"),
    ];
    let settings = QUIET.iter().chain(NO_HARDWARE.iter().filter(|_| compiling_for_absent_tpus));
    for (name, value) in settings.filter(|(name, _)| env::var_os(name).is_none()) {
        // SAFETY: the caller is a program's entry point, which has started no threads. In the
        // Python console script the only others are NumPy's, which sleep from its import on.
        unsafe { env::set_var(name, value) };
    }
}

/// The CPU time of all this process's threads so far.
pub fn cpu_seconds() -> f64 {
    let time = clock_gettime(ClockId::ProcessCPUTime);
    time.tv_sec as f64 + time.tv_nsec as f64 * 1e-9
}

/// The most memory that this process has had resident, mapped shards included.
pub fn peak_resident_bytes() -> Option<u64> {
    let status = fs::read_to_string("/proc/self/status").ok()?;
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:"))?;
    Some(peak.split_whitespace().next()?.parse::<u64>().ok()? << 10)
}

/// Whether the page cache can keep the records, with a fifth of the memory left for the trainer.
pub fn fits_in_memory(records: &Records) -> bool {
    let selected = records.len() as f64 / records.shards().len().max(1) as f64;
    records.stored_bytes() as f64 * selected < 0.8 * memory_share() as f64
}

/// Drops files from the page cache, except for pages that some process has mapped.
pub fn evict(paths: &[PathBuf]) -> Result<()> {
    paths.iter().try_for_each(|path| {
        fs::File::open(path).and_then(|file| drop_pages(&file)).map_err(|error| {
            let message = format!("cannot evict {}: {error}; drop --cold", path.display());
            Error::new(ErrorKind::Io, message)
        })
    })
}

#[cfg(target_os = "linux")]
fn drop_pages(file: &fs::File) -> std::io::Result<()> {
    // Pages that are yet to be written stay. A read-only file system has none, and may refuse.
    let _ = file.sync_data();
    Ok(rustix::fs::fadvise(file, 0, None, rustix::fs::Advice::DontNeed)?)
}

#[cfg(not(target_os = "linux"))]
fn drop_pages(_: &fs::File) -> std::io::Result<()> {
    Err(std::io::ErrorKind::Unsupported.into())
}
