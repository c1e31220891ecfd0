//! Small runs with the tightest budgets. Loom fails any schedule that deadlocks or races.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use loom::cell::UnsafeCell;
use loom::thread::{self, JoinHandle};

use crate::budget::{Budget, Lease};
use crate::pool::BufferPool;
use crate::ring::{Filled, Ring};
use crate::sizing::Sizing;
use crate::slots::Slots;
use crate::sync::Mutex;
use crate::tasks::Pool;
use crate::tools::Toolshed;
use crate::{Error, Worker};

/// Tries every schedule with at most so many forced switches, or `LOOM_MAX_PREEMPTIONS`.
fn explore(preemptions: usize, model: impl Fn() + Send + Sync + 'static) {
    let (mut builder, schedules) = (loom::model::Builder::new(), Arc::new(AtomicUsize::new(0)));
    let bound = *builder.preemption_bound.get_or_insert(preemptions);
    let counter = Arc::clone(&schedules);
    builder.check(move || {
        counter.fetch_add(1, Relaxed);
        model();
    });
    println!("{} schedules with up to {bound} preemptions", schedules.load(Relaxed));
}

fn spawn<T: 'static, R: 'static>(
    shared: &Arc<T>,
    life: impl FnOnce(&Arc<T>) -> R + 'static,
) -> JoinHandle<R> {
    let shared = Arc::clone(shared);
    thread::spawn(move || life(&shared))
}

fn join(threads: impl IntoIterator<Item = JoinHandle<()>>) {
    threads.into_iter().for_each(|thread| thread.join().unwrap());
}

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
        let take_one = |queue: Worker<u8>| {
            spawn(&shared, move |shared| {
                let (pool, done) = &**shared;
                let task = loop {
                    match pool.find(&queue) {
                        Some(task) => break task,
                        None => assert!(pool.wait()),
                    }
                };
                done.lock().push(task);
            })
        };
        let workers: Vec<_> = queues.into_iter().map(take_one).collect();
        shared.0.push(1);
        shared.0.push(2);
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
            pool.give_away();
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
        let shed = Toolshed::new(4, 3);
        let work = |worker: usize| {
            spawn(&shed, move |shed| {
                for needed in [[2, 4], [4, 1], [2, 2]][worker] {
                    let cover = |tools: &mut crate::tools::Tools| tools.allowance.cover(0, needed);
                    shed.lend(worker, |tools| tools.with_room(cover)).unwrap();
                }
            })
        };
        join([0, 1, 2].map(work));
        assert_eq!(shed.peak_and_wait().0, 4);
    });
}

const SLOTS: usize = 2;
const STEPS: u64 = 2;

/// The parts wired as in `Crew`, with a range for each slot.
struct Crew {
    ring: Ring,
    budget: Arc<Budget>,
    buffers: BufferPool,
    tasks: Pool<(u64, Slots, Lease)>,
    /// Loom cannot watch the buffers' bytes, so each slot has a cell that is used along with them.
    shadows: Vec<UnsafeCell<()>>,
}

impl Crew {
    fn start(depth: usize, record_bytes: usize) -> (Arc<Self>, Vec<JoinHandle<()>>) {
        let (tasks, queues) = Pool::new(2);
        #[allow(clippy::arc_with_non_send_sync, reason = "loom runs its threads on one")]
        let crew = Arc::new(Self {
            ring: Ring::new(0, Sizing { depth, range_bytes: 1, record_bytes }),
            budget: Budget::new(record_bytes),
            buffers: BufferPool::new(SLOTS, depth),
            tasks,
            shadows: (0..SLOTS * STEPS as usize).map(|_| UnsafeCell::new(())).collect(),
        });
        let mut threads = vec![spawn(&crew, |crew| _ = crew.fetch())];
        threads.extend(queues.into_iter().map(|queue| spawn(&crew, move |it| it.work(&queue))));
        (crew, threads)
    }

    fn fetch(&self) -> Option<()> {
        for step in (0..STEPS).take_while(|_| self.ring.admit()) {
            let mut rest = Some(Slots::new(vec![self.buffers.take()?], &[1].into(), SLOTS));
            while let Some(unclaimed) = rest {
                let slots;
                (slots, rest) = unclaimed.split(1);
                self.tasks.push((step, slots, self.budget.take(1)?));
            }
        }
        Some(())
    }

    fn work(&self, queue: &Worker<(u64, Slots, Lease)>) {
        loop {
            if let Some((step, mut slots, lease)) = self.tasks.find(queue) {
                let first_slot = slots.range().start;
                let number = step as usize * SLOTS + first_slot;
                self.shadows[number].with_mut(|_| slots.bytes(0, slots.range())[0] = number as u8);
                drop(lease);
                self.ring.finish(step, slots, Filled { first_slot, ..Filled::default() });
            } else if !self.tasks.wait() {
                return;
            }
        }
    }

    fn deliver(&self, step: u64) -> Result<(), Error> {
        let batch = self.ring.take()?;
        self.buffers.give_away();
        self.ring.release();
        assert!(batch.ranges.iter().map(|range| range.first_slot).eq(0..SLOTS));
        for (slot, number) in (step as usize * SLOTS..).take(SLOTS).enumerate() {
            self.shadows[number].with(|_| assert_eq!(batch.buffers[0][slot], number as u8));
        }
        Ok(())
    }

    fn stop(&self, threads: Vec<JoinHandle<()>>) {
        self.ring.close();
        self.budget.close();
        self.tasks.close();
        join(threads);
    }
}

#[test]
fn batches_arrive_whole_and_in_order() {
    for (depth, record_bytes) in [(1, 1), (2, 3)] {
        explore(1, move || {
            let (crew, threads) = Crew::start(depth, record_bytes);
            (0..STEPS).for_each(|step| crew.deliver(step).unwrap());
            crew.stop(threads);
            assert!(
                crew.budget.peak() <= record_bytes && crew.buffers.peak_bytes() <= depth * SLOTS
            );
        });
    }
}

#[test]
fn a_batch_keeps_its_place_until_it_is_released() {
    explore(4, || {
        let ring = Ring::new(0, Sizing { depth: 1, range_bytes: 1, record_bytes: 1 });
        let shared = Arc::new((ring, BufferPool::new(1, 1)));
        let maker = spawn(&shared, |shared| {
            let (ring, buffers) = &**shared;
            for step in (0..3).take_while(|_| ring.admit()) {
                let slots = Slots::new(vec![buffers.take().unwrap()], &[1].into(), 1);
                ring.finish(step, slots, Filled::default());
            }
        });
        let (ring, buffers) = &*shared;
        for _ in 0..3 {
            let _batch = ring.take().unwrap();
            buffers.give_away();
            ring.release();
        }
        join([maker]);
        assert_eq!(buffers.peak_bytes(), 1);
    });
}

#[test]
fn a_crew_stops_wherever_its_threads_are() {
    explore(2, || {
        let (crew, threads) = Crew::start(1, 1);
        crew.stop(threads);
    });
}

#[test]
fn a_failure_ends_the_wait_for_a_batch() {
    explore(4, || {
        let ring = Arc::new(Ring::new(0, Sizing { depth: 1, range_bytes: 1, record_bytes: 1 }));
        let failing = spawn(&ring, |ring| {
            assert!(ring.admit());
            ring.fail(Error("no memory".into()));
        });
        assert_eq!(ring.take().err().unwrap().0, "no memory");
        join([failing]);
    });
}
