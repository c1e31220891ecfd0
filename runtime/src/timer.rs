//! Doing something at intervals while a call blocks.

use std::ops::ControlFlow;
use std::sync::mpsc::{self, RecvTimeoutError::Timeout};
use std::thread;
use std::time::Duration;

/// Runs `work`. Until that ends or `tick` breaks, another thread calls `tick` after each interval.
///
/// If no thread can be started, the work still runs, with no ticks.
pub fn with_timer<T>(
    interval: Duration,
    tick: impl Fn() -> ControlFlow<()> + Send,
    work: impl FnOnce() -> T,
) -> T {
    let (working, watched) = mpsc::channel::<()>();
    thread::scope(|scope| {
        let _ = thread::Builder::new().spawn_scoped(scope, move || {
            while watched.recv_timeout(interval) == Err(Timeout) && tick().is_continue() {}
        });
        let _working = working;
        work()
    })
}
