//! The workers: they turn records in memory into slots, and never touch storage.

use std::mem;

use infeed_runtime::Cancel;
use infeed_runtime::sync::Mutex;

use super::job::Job;
use super::ring::Ring;
use super::scheduler::Scheduler;
use super::slot_writer::SlotWriter;
use super::slots::Slots;
use super::task::{Content, Task};
use crate::Stats;
use crate::sample::{STRING_OVERHEAD, Workspace};
use crate::stats::Stage;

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
    /// Fills a task's slots, up to the first record that needs a reader thread.
    pub(super) fn work(&self, mut task: Task, mut slots: Slots, workspace: &mut Workspace) {
        task.filled.strings.resize(self.job.snapshot.recipe.string_fields().count(), Vec::new());
        let mut writer = SlotWriter::new(self.job, task.step, &mut slots, &mut task.filled);
        let (mut samples, mut hits, mut bytes, mut fault) = (0, 0, 0, None);
        while writer.slot() < task.slots.end && writer.filled.error.is_none() && fault.is_none() {
            if self.cancel.is_cancelled() {
                return;
            }
            let Some(input) = task.inputs.front_mut().filter(|it| it.draw.slot == writer.slot())
            else {
                writer.blank_slot(-1, workspace);
                continue;
            };
            match mem::replace(&mut input.content, Content::Pending) {
                Content::Record(record, _lease) => {
                    fault = writer.fill_from_record(&record, workspace).err();
                    bytes += record.location.extent.len;
                }
                Content::Cached(entry) => {
                    fault = writer.fill_from_cache(input.draw.id, &entry, workspace).err();
                    hits += u64::from(fault.is_none());
                }
                Content::Masked => writer.blank_slot(input.draw.id as i64, workspace),
                Content::Failed(error) => writer.filled.error = Some(error),
                Content::Pending => unreachable!("a task starts once it has all its records"),
            }
            if fault.is_none() {
                task.inputs.pop_front();
                samples += 1;
            }
        }
        let SlotWriter { new_seek_points, new_entries, .. } = writer;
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
            let lease =
                task.lease.split_off(new_seek_points.iter().map(|it| it.points.len()).sum());
            self.scheduler.save(new_seek_points, lease);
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
