//! The real scheduler, readers, ring and task pool together, with a short loop for the workers.

use std::mem;
use std::sync::Arc;

use loom::cell::UnsafeCell;
use loom::thread::JoinHandle;

use crate::explore::{explore, join, spawn};
use crate::job::{Job, Snapshot, Spec};
use crate::pool::Pool;
use crate::ring::Ring;
use crate::sample_cache::SampleCache;
use crate::scheduler::Scheduler;
use crate::sizing::Sizing;
use crate::slots::Slots;
use crate::sync::Mutex;
use crate::task::{Content, Fault, Task};
use crate::{Error, ErrorKind, OnError, RecordReader, SUBSTITUTE, StepPlan, Worker};

const SLOTS: usize = 2;
const STEPS: u64 = 2;
/// What a slot gets from the sample cache.
const CACHED: u8 = 50;

/// One batch, one record and one window at a time.
const TIGHTEST: Sizing = Sizing {
    slots: SLOTS,
    depth: 1,
    pooled_batches: 1,
    task_slots: 1,
    task_bytes: 1,
    record_bytes: 1,
    substitute_bytes: 1,
    window_steps: 1,
    window_bytes: 0,
    windows: 1,
};
/// Both steps are requested together, though only one has buffers.
const READING_AHEAD: Sizing =
    Sizing { record_bytes: 4, window_steps: 2, window_bytes: 4, ..TIGHTEST };

struct Loader {
    ring: Arc<Ring>,
    scheduler: Scheduler,
    /// Whether the first step's records are bad.
    has_bad_records: bool,
    /// Loom cannot watch the buffers' bytes, so each slot has a cell that is used along with them.
    shadows: Vec<UnsafeCell<()>>,
}

impl Loader {
    /// Loom has room for four threads beside the test's own.
    fn start(
        sizing: Sizing,
        readers: usize,
        on_error: Option<OnError>,
        cache: Option<SampleCache>,
    ) -> (Arc<Self>, Vec<JoinHandle<()>>) {
        let plan = StepPlan { steps: STEPS, slots: SLOTS, slot_lens: [1].into() };
        let spec = Spec { on_error: on_error.unwrap_or(OnError::Fail) };
        let (job, (pool, queues)) =
            (Arc::new(Job { snapshot: Snapshot { spec }, plan, cache }), Pool::new(3 - readers));
        let ring = Arc::new(Ring::new(0, &[1], sizing, pool));
        #[allow(clippy::arc_with_non_send_sync, reason = "loom runs its threads on one")]
        let loader = Arc::new(Self {
            scheduler: Scheduler::new(&job, &ring, sizing, RecordReader),
            ring,
            has_bad_records: on_error.is_some(),
            shadows: (0..SLOTS * STEPS as usize).map(|_| UnsafeCell::new(())).collect(),
        });
        let mut threads = vec![spawn(&loader, |it| _ = it.scheduler.schedule(&Mutex::new(())))];
        threads
            .extend((0..readers).map(|_| spawn(&loader, |it| it.scheduler.read(&Mutex::new(())))));
        let work = |(index, queue)| spawn(&loader, move |it| it.work(index, &queue));
        threads.extend(queues.into_iter().enumerate().map(work));
        (loader, threads)
    }

    fn work(&self, index: usize, queue: &Worker<(Task, Slots)>) {
        while let Some((mut task, mut slots)) =
            self.ring.tasks.try_next(queue).or_else(|| self.ring.tasks.next(index, queue))
        {
            let (slot, content) =
                (task.slots.start, mem::replace(&mut task.inputs[0].content, Content::Pending));
            let value = match content {
                Content::Record(record, _lease) => record.location.id,
                Content::Cached(_) => CACHED.into(),
                Content::Masked => u8::MAX.into(),
                _ => panic!("a task started without its record"),
            };
            if self.has_bad_records && value < SLOTS as u64 {
                self.scheduler.recover(task, slots, Fault::Unusable(0, Error(ErrorKind::Data)));
                continue;
            }
            let shadow = &self.shadows[task.step as usize * SLOTS + slot];
            shadow.with_mut(|_| slots.bytes(0, slot..slot + 1)[0] = value as u8);
            drop(task.lease);
            self.ring.finish(task.step, slots, task.filled);
        }
    }

    fn deliver(&self, step: usize) -> Vec<u8> {
        let batch = self.ring.take().unwrap();
        assert!(batch.parts.iter().map(|part| part.first_slot).eq(0..SLOTS));
        self.shadows[step * SLOTS..][..SLOTS].iter().for_each(|shadow| shadow.with(|_| ()));
        batch.buffers[0].to_vec()
    }

    fn stop(&self, threads: Vec<JoinHandle<()>>) {
        self.scheduler.close();
        self.ring.tasks.close();
        join(threads);
        self.scheduler.finish();
    }
}

fn check(sizing: Sizing, readers: usize, on_error: Option<OnError>, first_batch: [u8; SLOTS]) {
    explore(1, move || {
        let (loader, threads) = Loader::start(sizing, readers, on_error, None);
        assert_eq!([loader.deliver(0), loader.deliver(1)], [first_batch, [2, 3]]);
        loader.stop(threads);
        assert!(
            loader.scheduler.peak_bytes() <= sizing.record_bytes + usize::from(on_error.is_some())
        );
        assert!(loader.ring.peak_bytes() <= sizing.pooled_batches * SLOTS);
    });
}

#[test]
fn batches_arrive_whole_and_in_order_under_the_tightest_cap() {
    check(TIGHTEST, 1, None, [0, 1]);
}

#[test]
fn records_that_arrive_in_any_order_reach_their_own_slots() {
    check(READING_AHEAD, 2, None, [0, 1]);
    check(Sizing { depth: 2, pooled_batches: 2, ..READING_AHEAD }, 1, None, [0, 1]);
}

#[test]
fn bad_records_are_seen_to_with_room_for_one_substitute() {
    check(READING_AHEAD, 1, Some(OnError::Substitute), [SUBSTITUTE as u8, SUBSTITUTE as u8 + 1]);
    check(TIGHTEST, 2, Some(OnError::Mask), [u8::MAX; SLOTS]);
}

#[test]
fn cached_records_skip_the_readers_and_keep_their_places() {
    explore(1, || {
        let (loader, threads) =
            Loader::start(READING_AHEAD, 1, None, Some(SampleCache(vec![0, 3])));
        assert_eq!([loader.deliver(0), loader.deliver(1)], [[CACHED, 1], [2, CACHED]]);
        loader.stop(threads);
    });
}

#[test]
fn a_loader_stops_wherever_its_threads_are() {
    explore(2, || {
        let (loader, threads) = Loader::start(TIGHTEST, 1, Some(OnError::Substitute), None);
        loader.stop(threads);
    });
}

#[test]
fn a_failure_ends_the_wait_for_a_batch() {
    explore(4, || {
        let ring = Arc::new(Ring::new(0, &[1], TIGHTEST, Pool::new(1).0));
        let failing = spawn(&ring, |ring| ring.fail(Error(ErrorKind::Io)));
        assert_eq!(ring.take().err(), Some(Error(ErrorKind::Io)));
        join([failing]);
    });
}
