//! Filling a task's slots from the first to the last, from records and from the sample cache.

use std::mem;
use std::ops::Range;
use std::panic::{self, AssertUnwindSafe};

use infeed_formats::Record;

use super::job::Job;
use super::sample_cache::{Entry, SampleCache};
use super::scheduler::NewSeekPoints;
use super::slots::Slots;
use super::task::{Fault, Filled};
use crate::sample::{CachedSample, DecodedSample, Group, Output, Sample, Workspace};
use crate::{Error, Parameter, Result, SampleInfo};

pub(super) struct SlotWriter<'a> {
    job: &'a Job,
    step: u64,
    slots: &'a mut Slots,
    pub(super) filled: &'a mut Filled,
    parameters: Vec<Parameter>,
    pub(super) new_seek_points: Vec<NewSeekPoints>,
    /// For the sample cache, each with its record's id.
    pub(super) new_entries: Vec<(u64, Entry)>,
}

impl<'a> SlotWriter<'a> {
    pub(super) fn new(
        job: &'a Job,
        step: u64,
        slots: &'a mut Slots,
        filled: &'a mut Filled,
    ) -> Self {
        let (parameters, new_seek_points, new_entries) = Default::default();
        Self { job, step, slots, filled, parameters, new_seek_points, new_entries }
    }

    /// The slot being filled.
    pub(super) fn slot(&self) -> usize {
        self.filled.first_slot + self.filled.ids.len()
    }

    pub(super) fn fill_from_record(
        &mut self,
        record: &Record,
        workspace: &mut Workspace,
    ) -> Result<(), Fault> {
        let (job, location) = (self.job, &record.location);
        let payload = record.payload(job.shards().source_of(location)).ok_or(Fault::Unverified)?;
        let outcome = self.attempt(workspace, |writer, workspace| {
            let sample = writer.sample(location.shard, &payload, record.seek_points())?;
            match &job.cache {
                Some(cache) => writer.fill_for(cache, record, &sample, workspace),
                None => job.snapshot.recipe.fill(&sample, workspace, writer).map(|()| None),
            }
        });
        if !record.is_intact() {
            return Err(Fault::Unverified);
        }
        let keep = |(store, points)| NewSeekPoints { store, record: location.clone(), points };
        self.new_seek_points.extend(workspace.new_seek_points.drain(..).map(keep));
        let entry = outcome.map_err(|error| self.unusable(location.id, error))?;
        self.new_entries.extend(entry.map(|entry| (location.id, entry)));
        if job.traced {
            self.trace(location.id);
        }
        self.end_slot(location.id as i64, true, workspace);
        Ok(())
    }

    pub(super) fn fill_from_cache(
        &mut self,
        id: u64,
        entry: &Entry,
        workspace: &mut Workspace,
    ) -> Result<(), Fault> {
        let recipe = &self.job.snapshot.recipe;
        let outcome = self.attempt(workspace, |writer, workspace| match &entry.sample {
            CachedSample::Decoded(sample) => writer.fill_decoded(entry.shard, sample, workspace),
            CachedSample::Finished(sample) => {
                recipe.fill_finished(sample, writer);
                Ok(())
            }
        });
        outcome.map_err(|error| self.unusable(id, error))?;
        self.end_slot(id as i64, true, workspace);
        Ok(())
    }

    /// Runs `fill` on a slot that an earlier attempt may have begun, and makes a panic an error.
    fn attempt<T>(
        &mut self,
        workspace: &mut Workspace,
        fill: impl FnOnce(&mut Self, &mut Workspace) -> Result<T>,
    ) -> Result<T> {
        self.parameters.clear();
        workspace.new_seek_points.clear();
        self.cut_strings_to(self.filled.ids.len());
        panic::catch_unwind(AssertUnwindSafe(|| fill(self, workspace))).unwrap_or_else(|cause| {
            workspace.start_afresh(0);
            Err(Error::of_panic(&*cause))
        })
    }

    fn unusable(&self, id: u64, error: Error) -> Fault {
        Fault::Unusable(error.at(self.job.shards().place(id)))
    }

    fn sample<'s>(
        &self,
        shard: usize,
        payload: &'s [u8],
        seek_points: &'s [(usize, Vec<u8>)],
    ) -> Result<Sample<'s>>
    where
        'a: 's,
    {
        let Job { snapshot, plan, .. } = self.job;
        Ok(Sample {
            features: snapshot.records.features(shard, payload)?,
            images: &[],
            seek_points,
            key: plan.key("augment", self.step, self.slot()),
            seek_features: &snapshot.seek_features,
        })
    }

    /// Fills the slot from a record, and makes that record's entry if the cache has room for it.
    fn fill_for(
        &mut self,
        cache: &SampleCache,
        record: &Record,
        sample: &Sample,
        workspace: &mut Workspace,
    ) -> Result<Option<Entry>> {
        let (recipe, shard) = (&self.job.snapshot.recipe, record.location.shard);
        if !recipe.is_random() {
            recipe.fill(sample, workspace, self)?;
            let room = cache.reserve(recipe.finished_bytes(self));
            return Ok(room.map(|room| Entry {
                sample: CachedSample::Finished(recipe.copy_slot(self)),
                shard,
                _room: room,
            }));
        }
        let images = recipe.decoded_bytes(sample, workspace).ok();
        let at_most = images.map(|it| it + self.job.cost_of(record.location.extent.len));
        let room = at_most.and_then(|bytes| cache.reserve(bytes));
        // What cannot be decoded whole is left to succeed or fail as it would with no cache.
        let decoded = room.and_then(|room| Some((room, recipe.decode(sample, workspace).ok()?)));
        let Some((mut room, mut decoded)) = decoded else {
            return recipe.fill(sample, workspace, self).map(|()| None);
        };
        let sample = Sample { images: &decoded.images, ..*sample };
        recipe.fill(&sample, workspace, self)?;
        // Those that were just made supersede any that came with the record.
        decoded.seek_points.splice(..0, workspace.new_seek_points.iter().rev().cloned());
        room.shrink_to(decoded.held_bytes());
        Ok(Some(Entry { sample: CachedSample::Decoded(decoded), shard, _room: room }))
    }

    fn fill_decoded(
        &mut self,
        shard: usize,
        decoded: &DecodedSample,
        workspace: &mut Workspace,
    ) -> Result<()> {
        let stored = self.sample(shard, &decoded.payload, &decoded.seek_points)?;
        self.job.snapshot.recipe.fill(
            &Sample { images: &decoded.images, ..stored },
            workspace,
            self,
        )
    }

    pub(super) fn blank_slot(&mut self, id: i64, workspace: &mut Workspace) {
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

impl Group for (&mut Slots, Range<usize>) {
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
