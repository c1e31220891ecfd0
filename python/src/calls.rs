//! Calling the engine without the GIL: Ctrl-C gets through, and warnings come back.

use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;
use std::{mem, panic, thread};

use infeed::internal::runtime::sync::Mutex;
use infeed::internal::runtime::{Cancel, Context};
use pyo3::prelude::*;

use crate::errors::exception;

/// The longest that a wait goes without looking for signals.
pub const SIGNAL_INTERVAL: Duration = Duration::from_millis(20);

/// Warnings from any thread, until the next call returns to Python.
static WARNINGS: Mutex<Vec<String>> = Mutex::new(Vec::new());

/// The context for all work that Python starts: its warnings become Python's.
pub fn context(cancel: Option<Cancel>) -> Context {
    Context { cancel, on_warning: Some(Arc::new(warn)) }
}

/// Runs work that ends soon.
pub fn brief<T: Send>(
    py: Python<'_>,
    work: impl FnOnce() -> infeed::Result<T> + Send,
) -> PyResult<T> {
    let result = py.detach(|| context(None).run(work));
    // Never wait for the lock: after a fork, the thread that held it may be gone.
    let warnings = WARNINGS.try_lock().map(|mut all| mem::take(&mut *all)).unwrap_or_default();
    for warning in warnings {
        py.import("infeed._errors")?.call_method1("warn", (warning,))?;
    }
    result.map_err(exception)
}

/// Calls `attempt` until it gives a value. Each call should wait at most [`SIGNAL_INTERVAL`].
pub fn poll<T: Send>(
    py: Python<'_>,
    mut attempt: impl FnMut() -> infeed::Result<Option<T>> + Send,
) -> PyResult<T> {
    loop {
        if let Some(value) = brief(py, &mut attempt)? {
            return Ok(value);
        }
        py.check_signals()?;
    }
}

/// Runs work that may take minutes, such as indexing, on a thread of its own.
///
/// Ctrl-C returns at once and tells that thread to stop, which a stuck mount or a compiler delays.
pub fn lengthy<T: Send + 'static>(
    py: Python<'_>,
    work: impl FnOnce() -> infeed::Result<T> + Send + 'static,
) -> PyResult<T> {
    let (sender, receiver) = mpsc::channel();
    let thread = thread::Builder::new().name("infeed-open".into());
    let cancel = Cancel::default();
    let context = context(Some(cancel.clone()));
    let mut thread = Some(thread.spawn(move || {
        let _ = sender.send(context.run(work));
    })?);
    let result = poll(py, move || {
        let received = receiver.recv_timeout(SIGNAL_INTERVAL);
        if !matches!(received, Err(RecvTimeoutError::Timeout))
            && let Some(Err(cause)) = thread.take().map(thread::JoinHandle::join)
        {
            panic::resume_unwind(cause);
        }
        received.ok().transpose()
    });
    cancel.cancel();
    result
}

/// Queues a warning for Python.
pub fn warn(message: &str) {
    match WARNINGS.try_lock_for(SIGNAL_INTERVAL) {
        Some(mut all) => all.push(message.into()),
        None => eprintln!("infeed: warning: {message}"),
    }
}
