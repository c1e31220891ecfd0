//! Short-lived threads for work on many items, such as shards or records.
//!
//! There is no global pool, so a forked child can start threads of its own.

use std::any::Any;
use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::thread;

use crate::Context;
use crate::sync::{Condvar, Mutex};

/// How far each thread may run ahead of a slow item. It bounds memory.
const AHEAD_PER_THREAD: usize = 16;

/// Calls `make` for `0..len`, with one `S` for each thread, and `consume` with the results in that
/// order. The first error in that order ends it, so the outcome does not depend on `threads`.
pub fn for_each_in_order<S: Default, T: Send, E: Send>(
    len: usize,
    threads: usize,
    make: impl Fn(&mut S, usize) -> Result<T, E> + Sync,
    consume: impl FnMut(T) -> Result<(), E> + Send,
) -> Result<(), E> {
    run(len, threads, threads.max(1) * AHEAD_PER_THREAD, make, consume)
}

/// Maps `items` on up to `threads` threads. Of several errors, the first item's is returned.
pub fn map_in_parallel<T: Sync, U: Send, E: Send>(
    items: &[T],
    threads: usize,
    map: impl Fn(&T) -> Result<U, E> + Sync,
) -> Result<Vec<U>, E> {
    let mut mapped = Vec::with_capacity(items.len());
    let keep = |item| {
        mapped.push(item);
        Ok(())
    };
    run(items.len(), threads, items.len(), |(): &mut (), index| map(&items[index]), keep)?;
    Ok(mapped)
}

enum Failure<E> {
    Error(E),
    Panic(Box<dyn Any + Send>),
}

struct Queue<T, E> {
    claimed: usize,
    /// No item from here on is started.
    end: usize,
    consumed: usize,
    ready: BTreeMap<usize, Result<T, Failure<E>>>,
    is_draining: bool,
    failure: Option<Failure<E>>,
}

fn run<S: Default, T: Send, E: Send>(
    len: usize,
    threads: usize,
    ahead: usize,
    make: impl Fn(&mut S, usize) -> Result<T, E> + Sync,
    consume: impl FnMut(T) -> Result<(), E> + Send,
) -> Result<(), E> {
    let ready = BTreeMap::new();
    let queue =
        Queue { claimed: 0, end: len, consumed: 0, ready, is_draining: false, failure: None };
    let (shared, consume, moved) = (Mutex::new(queue), Mutex::new(consume), Condvar::new());
    let work = || {
        let (mut state, mut queue) = (S::default(), shared.lock());
        while queue.claimed < queue.end && queue.failure.is_none() {
            let index = queue.claimed;
            if index >= queue.consumed + ahead {
                moved.wait(&mut queue);
                continue;
            }
            queue.claimed += 1;
            drop(queue);
            let item = caught(|| make(&mut state, index));
            queue = shared.lock();
            if item.is_err() {
                queue.end = queue.end.min(index);
            }
            queue.ready.insert(index, item);
            // One thread at a time consumes, and the others go on making.
            if std::mem::replace(&mut queue.is_draining, true) {
                continue;
            }
            while let (next, None) = (queue.consumed, &queue.failure)
                && let Some(item) = queue.ready.remove(&next)
            {
                drop(queue);
                let result = item.and_then(|item| caught(|| consume.lock()(item)));
                queue = shared.lock();
                (queue.consumed, queue.failure) = (next + 1, result.err());
                moved.notify_all();
            }
            queue.is_draining = false;
        }
    };
    let context = Context::current();
    thread::scope(|scope| {
        for _ in 1..threads.min(len) {
            // Fewer threads than asked for cost only time.
            let _ = thread::Builder::new().spawn_scoped(scope, || context.run(work));
        }
        work();
    });
    match shared.lock().failure.take() {
        None => Ok(()),
        Some(Failure::Error(error)) => Err(error),
        Some(Failure::Panic(cause)) => resume_unwind(cause),
    }
}

/// A panic waits for its turn like an error, so that no thread waits for an item that never comes.
fn caught<T, E>(work: impl FnOnce() -> Result<T, E>) -> Result<T, Failure<E>> {
    catch_unwind(AssertUnwindSafe(work)).map_err(Failure::Panic)?.map_err(Failure::Error)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn in_order(
        threads: usize,
        make: fn(usize) -> Result<usize, usize>,
    ) -> (Vec<usize>, Result<(), usize>) {
        let mut seen = Vec::new();
        let keep = |item| {
            seen.push(item);
            Ok(())
        };
        let result = for_each_in_order(2000, threads, |(): &mut (), index| make(index), keep);
        (seen, result)
    }

    #[test]
    fn items_come_in_order_up_to_the_first_failure() {
        for threads in [0, 1, 2, 7] {
            assert_eq!(in_order(threads, Ok), ((0..2000).collect(), Ok(())));
            let fail = |index| if index < 900 { Ok(index) } else { Err(index) };
            assert_eq!(in_order(threads, fail), ((0..900).collect(), Err(900)));
            assert!(catch_unwind(|| in_order(threads, |index| Ok([0; 5][index]))).is_err());
        }
    }
}
