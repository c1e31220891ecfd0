//! Short-lived threads for work on whole shards.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::{panic, thread};

use crate::Interrupt;

/// Maps `items` on up to `threads` threads. Of several errors, the first item's is returned.
pub fn map_in_parallel<T: Sync, U: Send, E: Send>(
    items: &[T],
    threads: usize,
    map: impl Fn(&T) -> Result<U, E> + Sync,
) -> Result<Vec<U>, E> {
    let next = AtomicUsize::new(0);
    let interrupt = Interrupt::watched();
    let work = || {
        interrupt.iter().for_each(Interrupt::watch);
        let mut done = Vec::new();
        loop {
            let position = next.fetch_add(1, Relaxed);
            let Some(item) = items.get(position) else { return done };
            let result = map(item);
            if result.is_err() {
                next.store(items.len(), Relaxed);
            }
            done.push((position, result));
        }
    };
    let mut done = thread::scope(|scope| {
        let spawn = |_| thread::Builder::new().spawn_scoped(scope, work).ok();
        let workers: Vec<_> = (1..threads.min(items.len())).filter_map(spawn).collect();
        let mut done = work();
        for worker in workers {
            done.extend(worker.join().unwrap_or_else(|payload| panic::resume_unwind(payload)));
        }
        done
    });
    done.sort_by_key(|&(position, _)| position);
    done.into_iter().map(|(_, result)| result).collect()
}
