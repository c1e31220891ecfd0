//! What every tool lets its caller set: threads, a progress report and a way to stop it.

use std::fmt;
use std::path::Path;

use infeed_engine::{Error, ErrorKind, Result};
use infeed_formats::OpenOptions;
use infeed_runtime::{Cancel, Context, Progress, ProgressHandler};

/// Settings that change how a tool runs, never what it produces.
#[derive(Clone, Default)]
pub struct Control {
    pub threads: Option<usize>,
    pub progress: Option<ProgressHandler>,
    pub stop: Option<Cancel>,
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
            self.control.stop = Some(flag.into());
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
        let checked = self.stop.as_ref().map_or(Ok(()), Cancel::check);
        checked.map_err(|error| Error::new(ErrorKind::Io, error))
    }

    /// Runs work in which indexing and waits for the network end too, once the caller asks to stop.
    pub fn stoppable<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let outcome = Context { cancel: self.stop.clone(), on_warning: None }.run(work);
        outcome.or_else(|error| self.check_stop().and(Err(error)))
    }

    pub fn meter(&self, total: u64) -> Meter<'_> {
        Meter { control: self, progress: Progress::new(total, self.progress.clone()) }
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
    progress: Progress,
}

impl Meter<'_> {
    /// Fails if the caller has asked to stop.
    pub fn advance(&self, records: u64) -> Result<()> {
        self.progress.advance(records);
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
