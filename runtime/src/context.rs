//! How a thread learns that its work is no longer wanted, and where its warnings go.

use std::cell::RefCell;
use std::io::{self, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

thread_local! {
    static CURRENT: RefCell<Context> = RefCell::default();
}

/// Receives warnings, from any thread.
pub type WarningHandler = Arc<dyn Fn(&str) + Send + Sync>;

/// A flag that asks work to stop. Clones share it.
#[derive(Clone, Debug, Default)]
pub struct Cancel(Arc<AtomicBool>);

impl Cancel {
    /// Asks the work to stop.
    pub fn cancel(&self) {
        self.0.store(true, Relaxed);
    }

    /// Whether that was asked.
    pub fn is_cancelled(&self) -> bool {
        self.0.load(Relaxed)
    }

    /// Fails if it was.
    pub fn check(&self) -> io::Result<()> {
        // Not `ErrorKind::Interrupted`, which readers retry.
        if self.is_cancelled() { Err(io::Error::other("interrupted")) } else { Ok(()) }
    }
}

impl From<Arc<AtomicBool>> for Cancel {
    fn from(flag: Arc<AtomicBool>) -> Self {
        Self(flag)
    }
}

/// What a caller passes down to all the work that it starts. The threads of
/// [`for_each_in_order`](crate::for_each_in_order) inherit it.
#[derive(Clone, Default)]
pub struct Context {
    /// What [`check_cancelled`] looks at.
    pub cancel: Option<Cancel>,
    /// Where [`warn`] sends its messages, in place of standard error.
    pub on_warning: Option<WarningHandler>,
}

impl Context {
    /// This thread's context.
    pub fn current() -> Self {
        CURRENT.with_borrow(Self::clone)
    }

    /// Runs `work` in this context. What it leaves unset stays as it is.
    pub fn run<T>(&self, work: impl FnOnce() -> T) -> T {
        struct Restore(Context);

        impl Drop for Restore {
            fn drop(&mut self) {
                CURRENT.set(std::mem::take(&mut self.0));
            }
        }

        let outer = Restore(Self::current());
        CURRENT.set(Self {
            cancel: self.cancel.clone().or_else(|| outer.0.cancel.clone()),
            on_warning: self.on_warning.clone().or_else(|| outer.0.on_warning.clone()),
        });
        work()
    }
}

/// Fails if this thread's work was cancelled. Long loops and waits call this.
pub fn check_cancelled() -> io::Result<()> {
    CURRENT.with_borrow(|context| context.cancel.as_ref().map_or(Ok(()), Cancel::check))
}

/// Tells the user of something that does not stop the work.
pub fn warn(message: &str) {
    match Context::current().on_warning {
        Some(handler) => handler(message),
        None => drop(writeln!(io::stderr(), "infeed: warning: {message}")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::map_in_parallel;
    use crate::sync::Mutex;

    #[test]
    fn a_context_reaches_nested_work_and_other_threads_and_then_ends() {
        let (cancel, heard) = (Cancel::default(), Arc::new(Mutex::new(Vec::<String>::new())));
        let sink = Arc::clone(&heard);
        let on_warning: WarningHandler = Arc::new(move |text| sink.lock().push(text.into()));
        let outer = Context { cancel: Some(cancel.clone()), on_warning: None };
        let inner = Context { cancel: None, on_warning: Some(on_warning) };
        let work = |text: &&str| {
            warn(text);
            Ok::<_, ()>(check_cancelled().is_err())
        };
        cancel.cancel();
        let cancelled = outer.run(|| inner.run(|| map_in_parallel(&["slow"; 64], 4, work)));
        assert_eq!(cancelled, Ok(vec![true; 64]));
        assert_eq!(*heard.lock(), ["slow"; 64]);
        assert!(check_cancelled().is_ok());
    }
}
