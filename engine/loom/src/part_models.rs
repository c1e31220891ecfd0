//! Each part by itself, with the tightest budgets.

use std::sync::Arc;

use loom::thread;

use crate::budget::Budget;
use crate::explore::{explore, join, spawn};
use crate::pool::Pool;
use crate::scratch_pool::{Reservation, ScratchPool};
use crate::sync::Mutex;
use crate::{BufferPool, Worker};

#[test]
fn a_budget_serves_every_taker_and_is_never_overdrawn() {
    explore(4, || {
        let budget = Budget::new(4);
        let mut held = budget.take(4).unwrap();
        // Each keeps its lease, so only the one shrinking can wake them.
        let takers = [1, 2].map(|bytes| spawn(&budget, move |it| it.take(bytes).unwrap()));
        held.shrink_to(1);
        let _leases = takers.map(|taker| taker.join().unwrap());
        assert_eq!(budget.peak(), 4);
    });
}

#[test]
fn closing_a_budget_frees_every_taker() {
    explore(4, || {
        let budget = Budget::new(1);
        let _held = budget.take(1);
        let takers =
            [1, 1].map(|bytes| spawn(&budget, move |it| assert!(it.take(bytes).is_none())));
        budget.close();
        join(takers);
    });
}

#[test]
fn no_worker_sleeps_while_a_task_waits() {
    explore(3, || {
        let (pool, queues) = Pool::new(2);
        let shared = Arc::new((pool, Mutex::new(Vec::new())));
        // Each worker takes one task only, so the other task needs the other worker awake.
        let take_one = |(worker, queue): (usize, Worker<u8>)| {
            spawn(&shared, move |shared| {
                let task = shared.0.next(worker, &queue).unwrap();
                shared.1.lock().push(task);
            })
        };
        let workers: Vec<_> = queues.into_iter().enumerate().map(take_one).collect();
        drop(shared.0.push(vec![1], None));
        drop(shared.0.push(vec![2], None));
        join(workers);
        assert!(matches!(shared.1.lock()[..], [1, 2] | [2, 1]));
    });
}

#[test]
fn buffers_come_back_from_any_thread_within_the_capacity() {
    explore(4, || {
        let pool = BufferPool::new(1, 2);
        let kept = [1, 2].map(|mark| {
            let mut buffer = pool.take().unwrap();
            pool.detach();
            buffer[0] = mark;
            thread::spawn(move || assert_eq!(buffer[0], mark))
        });
        let mut newest = pool.take().unwrap();
        newest[0] = 9;
        join(kept);
        assert!(pool.peak_bytes() <= 2);
    });
}

#[test]
fn workers_that_each_need_all_the_scratch_take_turns() {
    explore(3, || {
        let pool = ScratchPool::new(4, 3);
        let work = |worker: usize| {
            spawn(&pool, move |pool| {
                let mut reservation = Reservation::new(pool, worker);
                for needed in [[2, 4], [4, 1], [2, 2]][worker] {
                    reservation.resume();
                    if !reservation.try_raise(needed) {
                        reservation.renew(needed);
                    }
                    reservation.pause(());
                }
            })
        };
        join([0, 1, 2].map(work));
        assert_eq!(pool.peak_and_wait().0, 4);
    });
}

#[test]
fn a_task_that_one_worker_took_ahead_is_stolen_by_another() {
    explore(3, || {
        let (pool, queues) = Pool::new(2);
        drop(pool.push(vec![1, 2, 3], None));
        let (pool, mut queues) = (Arc::new(pool), queues.into_iter());
        let (first, second) = (queues.next().unwrap(), queues.next().unwrap());
        let thief =
            spawn(&pool, move |it| it.next(1, &second).unwrap() + it.next(1, &second).unwrap());
        assert_eq!(pool.next(0, &first).unwrap() + thief.join().unwrap(), 6);
    });
}
