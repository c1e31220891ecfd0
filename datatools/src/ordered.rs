//! Making items on many threads and using them in order.

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::thread;

use infeed_engine::{Error, ErrorKind, Result};
use infeed_tensor::sync::{Condvar, Mutex};

/// How far each thread may run ahead of a slow item. It bounds memory.
const AHEAD_PER_THREAD: usize = 16;

struct Queue<T> {
    claimed: usize,
    used: usize,
    ready: BTreeMap<usize, Result<T>>,
    is_draining: bool,
    failure: Option<Error>,
}

/// Calls `make` for `0..len`, with one `S` for each thread, and `consume` with the results in that
/// order. The first error in that order ends it, so the outcome does not depend on `threads`.
pub fn for_each_in_order<S: Default, T: Send>(
    len: usize,
    threads: usize,
    make: impl Fn(&mut S, usize) -> Result<T> + Sync,
    consume: impl FnMut(T) -> Result<()> + Send,
) -> Result<()> {
    let threads = threads.min(len);
    let queue =
        Queue { claimed: 0, used: 0, ready: BTreeMap::new(), is_draining: false, failure: None };
    let (shared, consume, moved) = (Mutex::new(queue), Mutex::new(consume), Condvar::new());
    let work = || {
        let (mut tools, mut queue) = (S::default(), shared.lock());
        while queue.claimed < len && queue.failure.is_none() {
            let index = queue.claimed;
            if index >= queue.used + threads * AHEAD_PER_THREAD {
                moved.wait(&mut queue);
                continue;
            }
            queue.claimed += 1;
            drop(queue);
            let item = caught(|| make(&mut tools, index));
            queue = shared.lock();
            queue.ready.insert(index, item);
            // One thread at a time consumes, and the others go on making.
            if std::mem::replace(&mut queue.is_draining, true) {
                continue;
            }
            while let (next, None) = (queue.used, &queue.failure)
                && let Some(item) = queue.ready.remove(&next)
            {
                drop(queue);
                let result = caught(|| consume.lock()(item?));
                queue = shared.lock();
                (queue.used, queue.failure) = (next + 1, result.err());
                moved.notify_all();
            }
            queue.is_draining = false;
        }
    };
    thread::scope(|scope| {
        // Fewer threads than asked for cost only time.
        (1..threads).for_each(|_| drop(thread::Builder::new().spawn_scoped(scope, work)));
        work();
    });
    shared.lock().failure.take().map_or(Ok(()), Err)
}

/// A panic becomes an error, so that no thread waits for an item that will never come.
fn caught<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|_| {
        Err(Error::new(ErrorKind::Panic, "a worker panicked; please report it"))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn run(threads: usize, make: fn(usize) -> Result<usize>) -> (Vec<usize>, Result<()>) {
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
        for threads in [1, 2, 7] {
            assert_eq!(run(threads, Ok), ((0..2000).collect(), Ok(())));
            let fail = |index| if index < 900 { Ok(index) } else { Err(crate::misuse(index)) };
            assert_eq!(run(threads, fail), ((0..900).collect(), Err(crate::misuse(900))));
            let (seen, result) = run(threads, |index| Ok([0; 5][index]));
            assert_eq!((seen.len(), result.unwrap_err().kind()), (5, ErrorKind::Panic));
        }
    }
}
