//! The workers: they turn records in memory into slots, and never touch storage.

use std::mem;

use crossbeam_deque::Worker as Queue;
use infeed_runtime::Cancel;
use infeed_runtime::sync::Mutex;

use super::job::Job;
use super::ring::Ring;
use super::scheduler::{Scheduler, Unsaved};
use super::slot_writer::SlotWriter;
use super::slots::Slots;
use super::task::{Content, Task, set_back};
use crate::Stats;
use crate::sample::{STRING_OVERHEAD, Workspace};
use crate::stats::Stage;

/// Seek points are saved for so many records at a time, which share a wake-up and their shards' files.
const SAVED_TOGETHER: usize = 64;

/// One worker thread.
pub(super) struct Worker<'a> {
    pub(super) job: &'a Job,
    pub(super) ring: &'a Ring,
    pub(super) scheduler: &'a Scheduler,
    pub(super) cancel: &'a Cancel,
    /// Its own figures, which others only read.
    pub(super) stats: &'a Mutex<Stats>,
}

impl Worker<'_> {
    /// Works on tasks until the loader closes.
    pub(super) fn run(&self, index: usize, queue: &Queue<(Task, Slots)>, mut workspace: Workspace) {
        let (tasks, mut unsaved) = (&self.ring.tasks, Unsaved::default());
        loop {
            let ready = if unsaved.points.is_empty() { None } else { tasks.try_next(queue) };
            // Never sleep with leases in hand: the scheduler may be waiting for their memory.
            if ready.is_none() || unsaved.points.len() >= SAVED_TOGETHER {
                self.scheduler.save(mem::take(&mut unsaved));
            }
            let Some((task, slots)) = ready.or_else(|| tasks.next(index, queue)) else { return };
            workspace.for_task(|workspace| self.work(task, slots, workspace, &mut unsaved));
        }
    }

    /// Fills a task's slots, up to the first record that needs a reader thread.
    fn work(
        &self,
        mut task: Task,
        mut slots: Slots,
        workspace: &mut Workspace,
        unsaved: &mut Unsaved,
    ) {
        task.filled.strings.resize(self.job.snapshot.recipe.string_fields().count(), Vec::new());
        let mut filled = mem::take(&mut task.filled);
        let mut writer = SlotWriter::new(self.job, task.step, &mut slots, &mut filled);
        let (mut samples, mut hits, mut bytes, mut fault) = (0, 0, 0, None);
        let is_packed = self.job.snapshot.spec.pack.is_some();
        while writer.slot() < task.slots.end && writer.filled.error.is_none() && fault.is_none() {
            if self.cancel.is_cancelled() {
                return;
            }
            let count = task.parts_of(writer.slot());
            let parts = &mut task.inputs.make_contiguous()[..count];
            let (mut is_blank, mut is_cached) = (count == 0, count > 0);
            for input in &*parts {
                is_cached &= matches!(input.content, Content::Cached(_));
                match &input.content {
                    Content::Record(record, _lease) => bytes += record.location.extent.len,
                    Content::Masked => is_blank = true,
                    Content::Failed(error) => _ = writer.filled.error.get_or_insert(error.clone()),
                    // Only what comes with a masked or failed part is still pending.
                    Content::Cached(_) | Content::Pending => {}
                }
            }
            match writer.filled.error {
                Some(_) => {}
                None if is_packed => fault = writer.fill_row(parts, workspace).err(),
                None if is_blank => {
                    writer.blank_slot(parts.first().map_or(-1, |it| it.draw.id as i64), workspace);
                }
                None => fault = writer.fill_slot(parts, workspace).err(),
            }
            if let Some(fault) = &fault {
                set_back(parts, fault.part());
            } else {
                task.inputs.drain(..count);
                samples += u64::from(count > 0);
                hits += u64::from(is_cached);
            }
        }
        let SlotWriter { new_seek_points, new_entries, .. } = writer;
        task.filled = filled;
        if let Some(cache) = self.job.cache.as_ref().filter(|_| !new_entries.is_empty()) {
            cache.extend(new_entries);
        }

        workspace.stopwatch.lap(Stage::Parse);
        let mut stats = self.stats.lock();
        workspace.stopwatch.flush(&mut stats);
        stats.samples_made += samples;
        stats.cache_hits += hits;
        stats.bytes_read += bytes;
        drop(stats);
        if !new_seek_points.is_empty() {
            let bytes = new_seek_points.iter().map(|it| it.points.len()).sum();
            unsaved.leases.push(task.lease.split_off(bytes));
            unsaved.points.extend(new_seek_points);
        }
        match fault {
            Some(fault) => self.scheduler.recover(task, slots, fault),
            None => self.finish(task, slots),
        }
    }

    fn finish(&self, Task { step, mut filled, mut lease, .. }: Task, slots: Slots) {
        let strings = filled.strings.iter().flatten();
        lease.shrink_to(strings.map(|string| string.len() + STRING_OVERHEAD).sum());
        filled.lease = Some(lease);
        self.ring.finish(step, slots, filled);
    }
}
