//! Telling the user how far long work has come.

use std::io::{self, IsTerminal, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use crate::sync::Mutex;

/// Work that ends sooner than this shows nothing.
const QUIET_START: Duration = Duration::from_secs(2);

/// Receives the amount done and the total, from any thread.
pub type ProgressHandler = Arc<dyn Fn(u64, u64) + Send + Sync>;

/// A count that threads add to.
pub struct Progress {
    done: AtomicU64,
    total: u64,
    handler: Option<ProgressHandler>,
}

impl Progress {
    /// Counts up to `total`, for a handler if there is one.
    pub fn new(total: u64, handler: Option<ProgressHandler>) -> Self {
        Self { done: AtomicU64::new(0), total, handler }
    }

    /// Shows itself on standard error, in the words that `describe` has for done and total.
    pub fn on_stderr(total: u64, describe: fn(u64, u64) -> String) -> Self {
        let line = Mutex::new(StatusLine { due: Instant::now() + QUIET_START, is_shown: false });
        let show = move |done, total| {
            if let Some(mut line) = line.try_lock().filter(|line| line.due <= Instant::now()) {
                line.show(&describe(done, total));
            }
        };
        Self::new(total, Some(Arc::new(show)))
    }

    /// Adds to the count.
    pub fn advance(&self, amount: u64) {
        let done = self.done.fetch_add(amount, Relaxed) + amount;
        if let Some(handler) = &self.handler {
            handler(done.min(self.total), self.total);
        }
    }
}

/// One line that is rewritten on a terminal, or a new line now and then in a log.
struct StatusLine {
    due: Instant,
    is_shown: bool,
}

impl StatusLine {
    fn show(&mut self, text: &str) {
        let (start, end, pause) =
            if io::stderr().is_terminal() { ("\r", "", 250) } else { ("", "\n", 15_000) };
        (self.due, self.is_shown) = (Instant::now() + Duration::from_millis(pause), true);
        let _ = write!(io::stderr(), "{start}infeed: {text}{end}");
    }
}

impl Drop for StatusLine {
    fn drop(&mut self) {
        if self.is_shown && io::stderr().is_terminal() {
            let _ = write!(io::stderr(), "\r\x1b[K");
        }
    }
}
