//! Stopping the long work before step 0, such as indexing, from another thread.

use std::cell::RefCell;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

thread_local! {
    static WATCHED: RefCell<Option<Interrupt>> = const { RefCell::new(None) };
}

/// A flag that makes the work that watches it fail soon. Clones share it.
#[derive(Clone, Debug, Default)]
pub struct Interrupt(Arc<AtomicBool>);

impl Interrupt {
    /// Makes this thread watch the flag from now on, and its helpers in
    /// [`map_in_parallel`](crate::map_in_parallel) too.
    pub fn watch(&self) {
        WATCHED.set(Some(self.clone()));
    }

    /// Asks the work to stop.
    pub fn raise(&self) {
        self.0.store(true, Relaxed);
    }

    /// Fails if this thread watches a flag that was raised. Long loops call this.
    pub fn check() -> io::Result<()> {
        let is_raised = WATCHED.with_borrow(|it| it.as_ref().is_some_and(|it| it.0.load(Relaxed)));
        // Not `ErrorKind::Interrupted`, which readers retry.
        if is_raised { Err(io::Error::other("interrupted")) } else { Ok(()) }
    }

    /// The flag that this thread watches.
    pub(crate) fn watched() -> Option<Self> {
        WATCHED.with_borrow(Clone::clone)
    }
}
