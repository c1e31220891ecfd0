//! Locks that keep all their state in themselves, and are never poisoned.
//!
//! `parking_lot`'s would hang a forked child, even on new locks: its global table still lists the
//! parent's sleeping threads, whose memory the child's new threads reuse.

use std::ops::{Deref, DerefMut};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{self, PoisonError, TryLockError};
use std::time::{Duration, Instant};

/// The standard mutex. A panic under it leaves it usable, since panics are reported elsewhere.
#[derive(Debug, Default)]
pub struct Mutex<T>(sync::Mutex<T>);

/// Access to a locked [`Mutex`]. It is empty only while a [`Condvar`] waits.
pub struct MutexGuard<'a, T>(Option<sync::MutexGuard<'a, T>>);

const HELD: &str = "a guard is empty only during a wait";

impl<T> Mutex<T> {
    /// An unlocked mutex.
    pub const fn new(value: T) -> Self {
        Self(sync::Mutex::new(value))
    }

    /// Waits for the lock.
    pub fn lock(&self) -> MutexGuard<'_, T> {
        MutexGuard(Some(self.0.lock().unwrap_or_else(PoisonError::into_inner)))
    }

    /// Takes the lock if it is free.
    pub fn try_lock(&self) -> Option<MutexGuard<'_, T>> {
        match self.0.try_lock() {
            Ok(guard) => Some(MutexGuard(Some(guard))),
            Err(TryLockError::Poisoned(error)) => Some(MutexGuard(Some(error.into_inner()))),
            Err(TryLockError::WouldBlock) => None,
        }
    }

    /// Gives up after `patience`: after a fork, the thread that held the lock may be gone.
    pub fn try_lock_for(&self, patience: Duration) -> Option<MutexGuard<'_, T>> {
        let start = Instant::now();
        loop {
            let guard = self.try_lock();
            if guard.is_some() || start.elapsed() > patience {
                return guard;
            }
            std::thread::yield_now();
        }
    }
}

impl<T> Deref for MutexGuard<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.0.as_ref().expect(HELD)
    }
}

impl<T> DerefMut for MutexGuard<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        self.0.as_mut().expect(HELD)
    }
}

/// The standard condition variable, for a [`Mutex`], with no system call to wake nobody.
///
/// Change what the waiters look at under the mutex before notifying them.
#[derive(Debug, Default)]
pub struct Condvar {
    inner: sync::Condvar,
    /// Changed only under the mutex, which orders it.
    waiters: AtomicUsize,
}

impl Condvar {
    /// A condition variable that nobody waits on.
    pub const fn new() -> Self {
        Self { inner: sync::Condvar::new(), waiters: AtomicUsize::new(0) }
    }

    /// Unlocks, sleeps and locks again. It may wake with no notification.
    pub fn wait<T>(&self, guard: &mut MutexGuard<'_, T>) {
        self.waiters.fetch_add(1, Relaxed);
        let woken = self.inner.wait(guard.0.take().expect(HELD));
        self.waiters.fetch_sub(1, Relaxed);
        guard.0 = Some(woken.unwrap_or_else(PoisonError::into_inner));
    }

    /// Waits for as long as `waiting` says so.
    pub fn wait_while<T>(
        &self,
        guard: &mut MutexGuard<'_, T>,
        mut waiting: impl FnMut(&mut T) -> bool,
    ) {
        while waiting(guard) {
            self.wait(guard);
        }
    }

    /// Waits for as long as `waiting` says so, but not past `deadline`.
    pub fn wait_while_until<T>(
        &self,
        guard: &mut MutexGuard<'_, T>,
        mut waiting: impl FnMut(&mut T) -> bool,
        deadline: Instant,
    ) {
        while waiting(guard)
            && let Some(left) = deadline.checked_duration_since(Instant::now())
        {
            self.waiters.fetch_add(1, Relaxed);
            let woken = self.inner.wait_timeout(guard.0.take().expect(HELD), left);
            self.waiters.fetch_sub(1, Relaxed);
            guard.0 = Some(woken.unwrap_or_else(PoisonError::into_inner).0);
        }
    }

    /// Wakes one waiting thread.
    pub fn notify_one(&self) {
        if self.waiters.load(Relaxed) > 0 {
            self.inner.notify_one();
        }
    }

    /// Wakes every waiting thread.
    pub fn notify_all(&self) {
        if self.waiters.load(Relaxed) > 0 {
            self.inner.notify_all();
        }
    }
}
