//! Calling the engine without the GIL: Ctrl-C gets through, and warnings come back.

use std::sync::Once;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;
use std::{fmt, mem, panic, thread};

use infeed::internal::formats::Interrupt;
use infeed::internal::tensor::sync::Mutex;
use pyo3::prelude::*;
use tracing::span::{Attributes, Id, Record};
use tracing::{Event, Level, Metadata, Subscriber};

use crate::errors::exception;

/// The longest that a wait goes without looking for signals.
pub const SIGNAL_INTERVAL: Duration = Duration::from_millis(20);

/// Warnings from any thread, until the next call returns to Python.
static WARNINGS: Mutex<Vec<String>> = Mutex::new(Vec::new());

/// Must come before any work starts, or its warnings would go to standard error.
fn collect_warnings() {
    static SUBSCRIBE: Once = Once::new();
    SUBSCRIBE.call_once(|| drop(tracing::subscriber::set_global_default(WarningCollector)));
}

/// Runs work that ends soon.
pub fn brief<T: Send>(
    py: Python<'_>,
    work: impl FnOnce() -> infeed::Result<T> + Send,
) -> PyResult<T> {
    collect_warnings();
    let result = py.detach(work);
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
    collect_warnings();
    let (sender, receiver) = mpsc::channel();
    let thread = thread::Builder::new().name("infeed-open".into());
    let interrupt = Interrupt::default();
    let watched = interrupt.clone();
    let mut thread = Some(thread.spawn(move || {
        watched.watch();
        let _ = sender.send(work());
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
    interrupt.raise();
    result
}

/// Queues a warning for Python.
pub fn warn(message: &str) {
    match WARNINGS.try_lock_for(SIGNAL_INTERVAL) {
        Some(mut all) => all.push(message.into()),
        None => eprintln!("infeed: warning: {message}"),
    }
}

/// Passes the inner crates' `tracing` warnings on.
struct WarningCollector;

impl Subscriber for WarningCollector {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        metadata.is_event()
            && *metadata.level() <= Level::WARN
            && metadata.target().starts_with("infeed")
    }

    fn event(&self, event: &Event<'_>) {
        event.record(&mut |field: &tracing::field::Field, value: &dyn fmt::Debug| {
            if field.name() == "message" {
                warn(&format!("{value:?}"));
            }
        });
    }

    fn new_span(&self, _: &Attributes<'_>) -> Id {
        Id::from_u64(1)
    }

    fn record(&self, _: &Id, _: &Record<'_>) {}
    fn record_follows_from(&self, _: &Id, _: &Id) {}
    fn enter(&self, _: &Id) {}
    fn exit(&self, _: &Id) {}
}
