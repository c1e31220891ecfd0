//! The workers: they turn records in memory into slots, and never touch storage.

use std::mem;
use std::panic::{self, AssertUnwindSafe};

use infeed_formats::Record;
use infeed_runtime::Cancel;
use infeed_runtime::sync::Mutex;

use super::job::Job;
use super::ring::Ring;
use super::scheduler::{NewSeekPoints, Scheduler};
use super::slots::Slots;
use super::task::{Content, Fault, Filled, Task};
use crate::sample::{Group, Output, STRING_OVERHEAD, Sample, Workspace};
use crate::stats::Stage;
use crate::{Error, Parameter, SampleInfo, Stats};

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
        let mut writer = SlotWriter {
            job: self.job,
            step: task.step,
            slots: &mut slots,
            filled: &mut task.filled,
            parameters: Vec::new(),
            new_seek_points: Vec::new(),
        };
        let (mut samples, mut bytes, mut fault) = (0, 0, None);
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
                    fault = writer.fill_slot(&record, workspace).err();
                    bytes += record.location.extent.len;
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
        let new_seek_points = writer.new_seek_points;

        workspace.stopwatch.lap(Stage::Parse);
        let mut stats = self.stats.lock();
        workspace.stopwatch.flush(&mut stats);
        stats.samples_made += samples;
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

/// Fills a task's slots from the first to the last.
struct SlotWriter<'a> {
    job: &'a Job,
    step: u64,
    slots: &'a mut Slots,
    filled: &'a mut Filled,
    parameters: Vec<Parameter>,
    new_seek_points: Vec<NewSeekPoints>,
}

impl SlotWriter<'_> {
    /// The slot being filled.
    fn slot(&self) -> usize {
        self.filled.first_slot + self.filled.ids.len()
    }

    fn fill_slot(&mut self, record: &Record, workspace: &mut Workspace) -> Result<(), Fault> {
        let (Job { snapshot, plan, traced }, location) = (self.job, &record.location);
        let shards = self.job.shards();
        let payload = record.payload(shards.source_of(location)).ok_or(Fault::Unverified)?;
        self.parameters.clear();
        workspace.new_seek_points.clear();
        self.cut_strings_to(self.filled.ids.len());
        let outcome = panic::catch_unwind(AssertUnwindSafe(|| {
            let sample = Sample {
                features: snapshot.records.features(location.shard, &payload)?,
                record,
                key: plan.key("augment", self.step, self.slot()),
                seek_features: &snapshot.seek_features,
            };
            snapshot.recipe.fill(&sample, workspace, self)
        }));
        let outcome = outcome.unwrap_or_else(|cause| {
            workspace.start_afresh(0);
            Err(Error::of_panic(&*cause))
        });
        if !record.is_intact() {
            return Err(Fault::Unverified);
        }
        let keep = |(store, points)| NewSeekPoints { store, record: location.clone(), points };
        self.new_seek_points.extend(workspace.new_seek_points.drain(..).map(keep));
        outcome.map_err(|error| Fault::Unusable(error.at(shards.place(location.id))))?;
        if *traced {
            self.trace(location.id);
        }
        self.end_slot(location.id as i64, true, workspace);
        Ok(())
    }

    fn blank_slot(&mut self, id: i64, workspace: &mut Workspace) {
        self.slots.zero(self.slot());
        self.cut_strings_to(self.filled.ids.len());
        self.cut_strings_to(self.filled.ids.len() + 1);
        self.end_slot(id, false, workspace);
    }

    /// Also mixes the group that this slot completes, while its pixels are still in cache.
    fn end_slot(&mut self, id: i64, is_valid: bool, workspace: &mut Workspace) {
        for (tensor, numbering) in &self.job.snapshot.numberings {
            let index = u64::try_from(id).ok().and_then(|id| numbering.index_of(id));
            self.tensor(*tensor).copy_from_slice(&index.map_or(-1, |it| it as i64).to_ne_bytes());
        }
        self.filled.ids.push(id);
        self.filled.valid.push(is_valid);
        let Job { snapshot, plan, .. } = self.job;
        let (end, size) = (self.slot(), snapshot.recipe.group_size());
        if let Some(mixing) = snapshot.recipe.mixing().filter(|_| end.is_multiple_of(size)) {
            let key = plan.key("mix", self.step, end - size);
            let valid = &self.filled.valid[self.filled.valid.len() - size..];
            mixing.mix(key, valid, &mut (&mut *self.slots, end - size..end), workspace);
            let first = plan.rows(self.step).of_slot(end - size);
            for sample in self.filled.traces.iter_mut().filter(|sample| sample.slot >= first) {
                sample.parameters.extend(mixing.parameters(key, valid, first, sample.slot - first));
            }
        }
    }

    /// Cuts or pads every field of strings to a number of slots.
    fn cut_strings_to(&mut self, slots: usize) {
        let counts = self.job.snapshot.recipe.string_fields().map(|(_, count)| count);
        for (strings, count) in self.filled.strings.iter_mut().zip(counts) {
            strings.resize(slots * count, Vec::new());
        }
    }

    fn trace(&mut self, id: u64) {
        let place = self.job.shards().place(id);
        self.filled.traces.push(SampleInfo {
            slot: self.job.plan.rows(self.step).of_slot(self.slot()),
            id,
            path: place.path,
            record: place.record,
            offset: place.offset,
            parameters: mem::take(&mut self.parameters),
        });
    }
}

impl Group for (&mut Slots, std::ops::Range<usize>) {
    fn tensor(&mut self, index: usize) -> &mut [u8] {
        self.0.bytes(index, self.1.clone())
    }
}

impl Output for SlotWriter<'_> {
    fn tensor(&mut self, index: usize) -> &mut [u8] {
        let slot = self.slot();
        self.slots.bytes(index, slot..slot + 1)
    }

    fn strings(&mut self, index: usize) -> &mut Vec<Vec<u8>> {
        &mut self.filled.strings[index]
    }

    fn parameters(&mut self) -> Option<&mut Vec<Parameter>> {
        self.job.traced.then_some(&mut self.parameters)
    }
}
