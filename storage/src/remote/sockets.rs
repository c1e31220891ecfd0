//! The one budget of descriptors that all buckets and loaders of a process share.
//!
//! A quarter of the process's limit is for sockets with a request in flight, and as many as that
//! may be kept open between requests. The trainer keeps the other half.

use std::cell::RefCell;
use std::process;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Weak};
use std::time::Duration;

use infeed_runtime::sync::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::local::{descriptor_limit, raise_descriptor_limit};

/// Enough for 20,000 records a second, with their seek points, at 50 ms each.
const MOST_REQUESTS: u64 = 2048;

static BUDGET: Mutex<Option<Arc<Budget>>> = Mutex::new(None);

thread_local! {
    /// This thread's places in the queue of a budget.
    static PLACES: RefCell<(Weak<Budget>, Arc<Semaphore>)> = RefCell::new((Weak::new(), Semaphore::new(0).into()));
}

struct Budget {
    /// A forked child would inherit permits that nobody gives back.
    process: u32,
    most_requests: usize,
    requests: Arc<Semaphore>,
    unclaimed_idle: AtomicUsize,
}

/// One store's part in the budget.
pub struct Sockets {
    budget: Arc<Budget>,
    idle: usize,
}

impl Sockets {
    /// Joins the process's budget, for the stated number of requests or else the usual one.
    pub fn join(most_requests: Option<usize>) -> Self {
        raise_descriptor_limit(4 * most_requests.map_or(MOST_REQUESTS, |most| most as u64));
        let usual = (descriptor_limit() / 4).clamp(1, MOST_REQUESTS) as usize;
        let (process, most_requests) = (process::id(), most_requests.unwrap_or(usual));
        let mut shared = BUDGET.try_lock_for(Duration::from_secs(1));
        let current = shared.as_deref().cloned().flatten();
        let budget = current
            .filter(|it| (it.process, it.most_requests) == (process, most_requests))
            .unwrap_or_else(|| {
                let (requests, unclaimed_idle) =
                    (Semaphore::new(most_requests).into(), most_requests.into());
                Arc::new(Budget { process, most_requests, requests, unclaimed_idle })
            });
        shared.iter_mut().for_each(|shared| **shared = Some(Arc::clone(&budget)));
        // Each store takes half of what is left, so that there is some for the next.
        let halve = |left: usize| Some(left - left / 2);
        let (Ok(left) | Err(left)) = budget.unclaimed_idle.fetch_update(Relaxed, Relaxed, halve);
        Self { budget, idle: left / 2 }
    }

    /// How many connections the store may keep open between requests.
    pub fn idle(&self) -> usize {
        self.idle.max(1)
    }

    /// The wait for the right to have a request in flight. The first to ask is the first served,
    /// but a thread queues no more than the whole budget, so that a loader that reads far ahead
    /// cannot keep another from starting.
    pub fn acquire(&self) -> impl Future<Output = Option<[OwnedSemaphorePermit; 2]>> + use<> {
        let places = PLACES.with_borrow_mut(|(budget, places)| {
            if budget.as_ptr() != Arc::as_ptr(&self.budget) {
                (*budget, *places) = (
                    Arc::downgrade(&self.budget),
                    Semaphore::new(self.budget.most_requests).into(),
                );
            }
            Arc::clone(places)
        });
        let requests = Arc::clone(&self.budget.requests);
        async { Some([places.acquire_owned().await.ok()?, requests.acquire_owned().await.ok()?]) }
    }
}

impl Drop for Sockets {
    fn drop(&mut self) {
        self.budget.unclaimed_idle.fetch_add(self.idle, Relaxed);
    }
}
