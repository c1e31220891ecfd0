//! Waiting for asynchronous work, and learning exactly when it ended.

use std::sync::Arc;
use std::time::Instant;

use infeed_engine::{Error, Result};
use infeed_runtime::sync::{Condvar, Mutex};

use super::Plugin;
use super::sys::{self, Handle};

/// Something that a plugin will finish.
pub(crate) struct Event {
    plugin: &'static Plugin,
    handle: Handle,
}

// SAFETY: PJRT's events are thread-safe.
unsafe impl Send for Event {}
// SAFETY: as above.
unsafe impl Sync for Event {}

/// What the plugin holds until it calls back.
struct Listener {
    event: Arc<Event>,
    action: Box<dyn FnOnce(Result<()>) + Send>,
}

impl Event {
    /// # Safety
    /// `handle` is an event of `plugin` that nothing else owns.
    pub(super) unsafe fn adopt(plugin: &'static Plugin, handle: Handle) -> Self {
        Self { plugin, handle }
    }

    /// Runs `action` when the event fires: at once, or later on one of the plugin's threads.
    ///
    /// On an error the action is leaked, since the plugin may still be using memory that it owns.
    pub(super) fn then(self, action: impl FnOnce(Result<()>) + Send + 'static) -> Result<()> {
        unsafe extern "C" fn fire(error: Handle, listener: Handle) {
            // SAFETY: the plugin calls back once, with the box made below and an error for us.
            let listener = unsafe { Box::from_raw(listener.cast::<Listener>()) };
            // SAFETY: as above.
            (listener.action)(unsafe { listener.event.plugin.check(error) });
        }
        // Shared, because the event must outlive both this call and the callback.
        let event = Arc::new(self);
        let listener = Box::new(Listener { event: event.clone(), action: Box::new(action) });
        let args = sys::EventOnReady {
            event: event.handle,
            callback: Some(fire),
            user_arg: Box::into_raw(listener).cast(),
            ..<_>::default()
        };
        // SAFETY: the event is alive, and `fire` matches `user_arg`.
        unsafe { event.plugin.call(args) }.map(drop)
    }
}

impl Drop for Event {
    fn drop(&mut self) {
        // SAFETY: we own the event.
        let _ =
            unsafe { self.plugin.call(sys::EventDestroy { event: self.handle, ..<_>::default() }) };
    }
}

/// The end of a group of events.
#[derive(Clone)]
pub(crate) struct Completion(Arc<(Mutex<Progress>, Condvar)>);

struct Progress {
    outstanding: usize,
    latest: Instant,
    error: Option<Error>,
}

impl Completion {
    /// An empty group, which counts as having ended now.
    pub(crate) fn new() -> Self {
        let progress = Progress { outstanding: 0, latest: Instant::now(), error: None };
        Self(Arc::new((Mutex::new(progress), Condvar::new())))
    }

    /// Adds an event, and keeps `borrowed` alive until it fires.
    pub(super) fn include(&self, event: Event, borrowed: impl Send + 'static) -> Result<()> {
        self.0.0.lock().outstanding += 1;
        let group = self.clone();
        let listening = event.then(move |outcome| {
            drop(borrowed);
            group.arrive(outcome);
        });
        listening.inspect_err(|error| self.arrive(Err(error.clone())))
    }

    fn arrive(&self, outcome: Result<()>) {
        let (progress, changed) = &*self.0;
        let mut progress = progress.lock();
        progress.outstanding -= 1;
        progress.latest = Instant::now();
        progress.error = progress.error.take().or(outcome.err());
        if progress.outstanding == 0 {
            changed.notify_all();
        }
    }

    pub(crate) fn has_ended(&self) -> bool {
        self.0.0.lock().outstanding == 0
    }

    /// Waits for every event. Returns when the last one fired, or the first error.
    pub(crate) fn wait(&self) -> Result<Instant> {
        let (progress, changed) = &*self.0;
        let mut progress = progress.lock();
        changed.wait_while(&mut progress, |progress| progress.outstanding > 0);
        progress.error.clone().map_or(Ok(progress.latest), Err)
    }
}
