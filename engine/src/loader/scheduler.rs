//! The read scheduler: all of a loader's I/O, for every kind of storage.
//!
//! One thread follows the step plan. It takes memory for each task in turn, and requests the
//! records of a window of tasks at once, so that neighbours share a read. Reader threads wait for
//! those reads, oldest first, and do what workers may not: they save new seek points, and read
//! again for a bad record.
//!
//! Memory goes to the oldest task first, and all that holds some can finish without more. So the
//! loader cannot deadlock under any cap.

use std::collections::VecDeque;
use std::mem;
use std::sync::Arc;

use infeed_formats::{Location, Read, RecordReader};
use infeed_runtime::sync::Mutex;

use super::budget::{Budget, Lease};
use super::job::Job;
use super::queue::Queue;
use super::recovery::recover;
use super::ring::Ring;
use super::sizing::Sizing;
use super::slots::Slots;
use super::task::{Content, Fault, Filled, Input, Task};
use super::window::Window;
use crate::stats::{Stage, Stopwatch};
use crate::{Error, Stats};

/// Seek points that a worker has made.
pub(super) struct NewSeekPoints {
    /// The position of their feature's store.
    pub(super) store: usize,
    pub(super) record: Location,
    pub(super) points: Vec<u8>,
}

/// Those of some tasks, with the leases on their memory.
#[derive(Default)]
pub(super) struct Unsaved {
    pub(super) points: Vec<NewSeekPoints>,
    pub(super) leases: Vec<Lease>,
}

enum Work {
    Read(Read, Arc<Window>),
    Recover(Box<Task>, Slots, Fault),
    Save(Unsaved),
}

pub(super) struct Scheduler {
    job: Arc<Job>,
    ring: Arc<Ring>,
    sizing: Sizing,
    reader: RecordReader,
    queue: Queue<Work>,
    records: Arc<Budget>,
    substitutes: Arc<Budget>,
    /// Counts the windows under way.
    windows: Arc<Budget>,
}

impl Scheduler {
    pub(super) fn new(
        job: &Arc<Job>,
        ring: &Arc<Ring>,
        sizing: Sizing,
        reader: RecordReader,
    ) -> Self {
        Self {
            job: Arc::clone(job),
            ring: Arc::clone(ring),
            sizing,
            reader,
            queue: Queue::new(),
            records: Budget::new(sizing.record_bytes),
            substitutes: Budget::new(sizing.substitute_bytes),
            windows: Budget::new(sizing.windows),
        }
    }

    /// Requests the records of every step in turn. Returns `None` if it is closed before the last.
    pub(super) fn schedule(&self, stats: &Mutex<Stats>) -> Option<()> {
        let (plan, sizing) = (&self.job.plan, &self.sizing);
        let mut stopwatch = Stopwatch::start();
        let mut request = |tasks: &mut Vec<Task>| {
            if !tasks.is_empty() {
                self.request(mem::take(tasks));
                stopwatch.lap(Stage::Read);
                stopwatch.flush(&mut stats.lock());
            }
        };
        let (mut tasks, mut window_bytes) = (Vec::<Task>::new(), 0);
        for step in plan.steps() {
            for start in (0..sizing.slots).step_by(sizing.task_slots) {
                let slots = start..sizing.slots.min(start + sizing.task_slots);
                let input = |draw| Input {
                    draw,
                    content: Content::Pending,
                    substitutes: 0,
                    was_read_again: false,
                };
                let mut inputs = VecDeque::with_capacity(slots.len());
                inputs.extend(plan.draws(step, slots.clone()).map(input));
                let bytes = self.cost_of(&inputs, slots.len());

                let fits = !tasks.is_empty() && window_bytes + bytes <= sizing.window_bytes;
                let (window, lease) = match fits.then(|| self.records.try_take(bytes)).flatten() {
                    Some(lease) => (Arc::clone(&tasks[0].window), lease),
                    None => {
                        // Never wait with tasks in hand: the memory waited for may be theirs.
                        request(&mut tasks);
                        window_bytes = 0;
                        (Arc::new(self.windows.take(1)?), self.records.take(bytes)?)
                    }
                };
                window_bytes += bytes;
                let filled = Filled { first_slot: start, ..Filled::default() };
                tasks.push(Task { step, slots, inputs, filled, lease, window });
            }
            if plan.starts_window(step + 1, sizing.window_steps) {
                request(&mut tasks);
            }
        }
        request(&mut tasks);
        Some(())
    }

    /// The memory for a task's records, and for the strings of its padding.
    fn cost_of(&self, inputs: &VecDeque<Input>, slots: usize) -> usize {
        let lens = inputs.iter().map(|input| self.job.shards().record_len(input.draw.id));
        let records: usize = lens.map(|len| self.job.cost_of(len)).sum();
        (records + slots.saturating_sub(inputs.len()) * self.job.cost_of(0))
            .min(self.sizing.task_bytes)
    }

    fn request(&self, mut tasks: Vec<Task>) {
        self.ring.expect(
            tasks.iter().map(|task| (task.step, &self.job.plan.shapes(task.step).slot_lens)),
        );
        if let Some(cache) = &self.job.cache {
            for Task { inputs, .. } in &mut tasks {
                let entries = cache.get_all(inputs.iter().map(|input| input.draw.id));
                for (input, entry) in inputs.iter_mut().zip(entries) {
                    input.content = entry.map_or(Content::Pending, Content::Cached);
                }
            }
        }
        let (complete, tasks): (Vec<_>, Vec<_>) =
            tasks.into_iter().partition(|task| task.pending().next().is_none());
        let ids: Vec<_> = tasks.iter().flat_map(Task::pending).map(|(_, id)| id).collect();
        let (reads, window) = (self.reader.start(&ids), Arc::new(Window::new(tasks)));
        self.queue.extend(reads.into_iter().map(|read| Work::Read(read, Arc::clone(&window))));
        if !complete.is_empty() {
            self.ring.submit(complete);
        }
    }

    /// What a reader thread does until the scheduler is closed.
    pub(super) fn read(&self, stats: &Mutex<Stats>) {
        let mut stopwatch = Stopwatch::start();
        let mut count_time = || {
            stopwatch.lap(Stage::Read);
            stopwatch.flush(&mut stats.lock());
        };
        while let Some(work) = self.queue.pop() {
            match work {
                Work::Read(read, window) => {
                    let records = self.reader.finish(read).into_iter();
                    let tasks =
                        window.deliver(records.map(|(at, it)| (at, it.map_err(Error::storage))));
                    if !tasks.is_empty() {
                        count_time();
                        self.ring.submit(tasks);
                    }
                }
                Work::Recover(mut task, slots, fault) => {
                    recover(&self.job, &self.reader, &mut task, fault, &self.substitutes);
                    drop(self.ring.tasks.push(vec![(*task, slots)], None));
                }
                Work::Save(unsaved) => self.save_now(&unsaved.points),
            }
        }
    }

    /// Has a reader thread see to the task's next record, and give the task to the workers again.
    pub(super) fn recover(&self, task: Task, slots: Slots, fault: Fault) {
        self.queue.push_front(Work::Recover(Box::new(task), slots, fault));
    }

    /// Has a reader thread write seek points.
    pub(super) fn save(&self, unsaved: Unsaved) {
        if !unsaved.points.is_empty() {
            self.queue.push_front(Work::Save(unsaved));
        }
    }

    fn save_now(&self, points: &[NewSeekPoints]) {
        for (position, store) in self.job.snapshot.seek_stores().iter().enumerate() {
            let own = points.iter().filter(|it| it.store == position);
            store.put(own.map(|it| (&it.record, it.points.as_slice())));
        }
    }

    /// Ends every wait of the scheduler's threads, but for those for storage.
    pub(super) fn close(&self) {
        self.queue.close();
        [&self.records, &self.substitutes, &self.windows].iter().for_each(|budget| budget.close());
    }

    /// Once all threads have ended: cancels the reads that are left, and saves the last seek points.
    pub(super) fn finish(&self) {
        for work in self.queue.drain() {
            if let Work::Save(unsaved) = work {
                self.save_now(&unsaved.points);
            }
        }
    }

    /// The most that records have taken.
    pub(super) fn peak_bytes(&self) -> usize {
        self.records.peak() + self.substitutes.peak()
    }
}
