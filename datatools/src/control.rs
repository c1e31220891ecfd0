//! What every tool lets its caller set: threads, a progress report and a way to stop it.

use std::fmt;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use infeed_engine::{Error, ErrorKind, Result};
use infeed_formats::OpenOptions;

/// Settings that change how a tool runs, never what it produces.
#[derive(Clone, Default)]
pub struct Control {
    pub threads: Option<usize>,
    pub progress: Option<Arc<dyn Fn(u64, u64) + Send + Sync>>,
    pub stop: Option<Arc<AtomicBool>>,
}

/// The builder methods of options that have a `control` field.
macro_rules! control_setters {
    () => {
        /// The number of threads; all cores by default. It never changes the result.
        pub fn threads(mut self, threads: usize) -> Self {
            self.control.threads = Some(threads);
            self
        }

        /// Called now and then, from any thread, with the records done and their total.
        pub fn progress(mut self, progress: impl Fn(u64, u64) + Send + Sync + 'static) -> Self {
            self.control.progress = Some(std::sync::Arc::new(progress));
            self
        }

        /// Ends the work with an error soon after `flag` is set.
        pub fn stop_when(mut self, flag: std::sync::Arc<std::sync::atomic::AtomicBool>) -> Self {
            self.control.stop = Some(flag);
            self
        }
    };
}
pub(crate) use control_setters;

impl Control {
    /// For work that mostly waits for scattered reads, of which a disk serves many at once.
    pub fn threads_for_reading(&self) -> Result<usize> {
        const LEAST: usize = 16;
        Ok(self.threads()?.max(if self.threads.is_none() { LEAST } else { 1 }))
    }

    pub fn threads(&self) -> Result<usize> {
        match self.threads {
            Some(0) => Err(misuse("threads must be at least 1")),
            threads => Ok(threads.unwrap_or_else(|| OpenOptions::default().threads)),
        }
    }

    pub fn check_stop(&self) -> Result<()> {
        match &self.stop {
            Some(flag) if flag.load(Relaxed) => Err(Error::new(ErrorKind::Io, "interrupted")),
            _ => Ok(()),
        }
    }

    pub fn meter(&self, total: u64) -> Meter<'_> {
        Meter { control: self, done: AtomicU64::new(0), total }
    }
}

impl fmt::Debug for Control {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Control").field("threads", &self.threads).finish_non_exhaustive()
    }
}

/// Counts records for the progress report.
pub struct Meter<'a> {
    control: &'a Control,
    done: AtomicU64,
    total: u64,
}

impl Meter<'_> {
    /// Fails if the caller has asked to stop.
    pub fn advance(&self, records: u64) -> Result<()> {
        let done = self.done.fetch_add(records, Relaxed) + records;
        if let Some(progress) = &self.control.progress {
            progress(done, self.total);
        }
        self.control.check_stop()
    }
}

/// The options ask for something impossible.
pub fn misuse(message: impl fmt::Display) -> Error {
    Error::new(ErrorKind::Spec, message)
}

/// The input is not what it should be.
pub fn bad_data(place: impl fmt::Display, cause: impl fmt::Display) -> Error {
    Error::new(ErrorKind::Data, format_args!("{place}: {cause}"))
}

pub fn unreadable(path: &Path, cause: impl fmt::Display) -> Error {
    Error::new(ErrorKind::Io, format_args!("{}: cannot be read: {cause}", path.display()))
}
