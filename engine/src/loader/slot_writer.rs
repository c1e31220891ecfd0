//! Filling a task's slots from the first to the last, from records and from the sample cache.

use std::borrow::Cow;
use std::mem;
use std::ops::Range;
use std::panic::{self, AssertUnwindSafe};

use infeed_formats::Record;
use smallvec::SmallVec;

use super::job::Job;
use super::sample_cache::{Entry, Room, SampleCache};
use super::scheduler::NewSeekPoints;
use super::slots::Slots;
use super::task::{Content, Fault, Filled, Input};
use crate::sample::{CachedSample, DecodedSample, Group, Output, Recipe, Sample, Workspace};
use crate::snapshot::Snapshot;
use crate::{Error, Parameter, Result, SampleInfo};

/// One item for each of a slot's records. Most slots have one, which needs no allocation.
type Parts<T> = SmallVec<[T; 1]>;

/// A record of the slot that is being filled.
enum Part<'a> {
    /// With its payload.
    Read(&'a Record, Cow<'a, [u8]>),
    Cached(&'a Entry),
}

pub(super) struct SlotWriter<'a> {
    pub(super) job: &'a Job,
    step: u64,
    pub(super) recipe: &'a Recipe,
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
        let recipe = job.plan.recipe(step);
        Self { job, step, recipe, slots, filled, parameters, new_seek_points, new_entries }
    }

    /// The slot being filled.
    pub(super) fn slot(&self) -> usize {
        self.filled.first_slot + self.filled.ids.len()
    }

    /// Fills the slot from its records, each of which has been read or is in the sample cache.
    pub(super) fn fill_slot(
        &mut self,
        inputs: &[Input],
        workspace: &mut Workspace,
    ) -> Result<(), Fault> {
        let (job, mut parts) = (self.job, Parts::new());
        for (index, input) in inputs.iter().enumerate() {
            parts.push(match &input.content {
                Content::Record(record, _) => {
                    let payload = record.payload(job.shards().source_of(&record.location));
                    Part::Read(record, payload.ok_or(Fault::Unverified(index))?)
                }
                Content::Cached(entry) => Part::Cached(entry),
                _ => unreachable!("a slot starts once it has all its records"),
            });
        }
        let outcome = self.attempt(workspace, |writer, workspace| writer.fill(&parts, workspace));
        let has_changed =
            |part: &Part| matches!(part, Part::Read(record, _) if !record.is_intact());
        if let Some(index) = parts.iter().position(has_changed) {
            return Err(Fault::Unverified(index));
        }
        for made in workspace.new_seek_points.drain(..) {
            if let Part::Read(record, _) = parts[made.part] {
                let (store, record, points) = (made.store, record.location.clone(), made.points);
                self.new_seek_points.push(NewSeekPoints { store, record, points });
            }
        }
        let entries = outcome.map_err(|error| {
            let place = job.shards().place(inputs[workspace.part].draw.id);
            Fault::Unusable(workspace.part, error.at(place))
        })?;
        // A substitute may have been given the size of another aspect bucket than its own.
        if inputs[0].substitutes == 0 || job.snapshot.spec.aspect_buckets.is_none() {
            self.new_entries.extend(entries);
        }
        if job.traced {
            self.trace(inputs);
        }
        self.end_slot(inputs[0].draw.id as i64, true, workspace);
        Ok(())
    }

    /// Runs `fill` on a slot that an earlier attempt may have begun, and makes a panic an error.
    pub(super) fn attempt<T>(
        &mut self,
        workspace: &mut Workspace,
        fill: impl FnOnce(&mut Self, &mut Workspace) -> Result<T>,
    ) -> Result<T> {
        self.parameters.clear();
        workspace.new_seek_points.clear();
        workspace.part = 0;
        self.cut_strings_to(self.filled.ids.len());
        panic::catch_unwind(AssertUnwindSafe(|| fill(self, workspace))).unwrap_or_else(|cause| {
            workspace.start_afresh(0);
            Err(Error::of_panic(&*cause))
        })
    }

    /// Also makes the entries for the sample cache that it has room for, each with its record's id.
    fn fill(&mut self, parts: &[Part], workspace: &mut Workspace) -> Result<Vec<(u64, Entry)>> {
        let Job { snapshot, plan, cache, .. } = self.job;
        let (recipe, key) = (self.recipe, plan.key("augment", self.step, self.slot()));
        let mut samples = Parts::new();
        for (index, part) in parts.iter().enumerate() {
            let (shard, payload, images, seek_points) = match part {
                Part::Read(it, payload) => {
                    (it.location.shard, &**payload, &[][..], it.seek_points())
                }
                Part::Cached(Entry { sample: CachedSample::Decoded(it), shard, .. }) => {
                    (*shard, &it.payload[..], &it.images[..], &it.seek_points[..])
                }
                Part::Cached(Entry { sample: CachedSample::Finished(sample), .. }) => {
                    recipe.fill_finished(sample, self);
                    return Ok(Vec::new());
                }
            };
            workspace.part = index;
            let features = snapshot.records.features(shard, payload)?;
            let Snapshot { seek_features, encoders, .. } = &**snapshot;
            let part = index;
            samples.push(Sample {
                part,
                features,
                images,
                seek_points,
                key,
                seek_features,
                encoders,
            });
        }
        match (cache, parts) {
            (Some(cache), _) if recipe.is_random() => {
                self.fill_and_keep(cache, parts, &samples, workspace)
            }
            (Some(cache), [Part::Read(record, _)]) => {
                recipe.fill(&samples, workspace, self)?;
                let room = cache.reserve(recipe.finished_bytes(self));
                let finished =
                    |room| entry(record, CachedSample::Finished(recipe.copy_slot(self)), room);
                Ok(room.map(finished).into_iter().collect())
            }
            _ => recipe.fill(&samples, workspace, self).map(|()| Vec::new()),
        }
    }

    /// Fills the slot from whole images, as far as the cache has room to keep them.
    fn fill_and_keep(
        &mut self,
        cache: &SampleCache,
        parts: &[Part],
        samples: &[Sample],
        workspace: &mut Workspace,
    ) -> Result<Vec<(u64, Entry)>> {
        let (job, recipe) = (self.job, self.recipe);
        // What cannot be decoded whole is left to succeed or fail as it would with no cache.
        let decode = |(part, sample): (&Part, &Sample)| -> Option<(Room, DecodedSample)> {
            let Part::Read(record, _) = part else { return None };
            let images = recipe.decoded_bytes(sample, workspace).ok()?;
            let room = cache.reserve(images + job.cost_of(record.location.extent.len))?;
            Some((room, recipe.decode(sample, workspace).ok()?))
        };
        let decoded: Vec<_> = parts.iter().zip(samples).map(decode).collect();
        let whole = samples.iter().zip(&decoded).map(|(sample, decoded)| Sample {
            images: decoded.as_ref().map_or(sample.images, |(_, it)| &it.images),
            ..*sample
        });
        recipe.fill(&whole.collect::<Vec<_>>(), workspace, self)?;

        let mut entries = Vec::new();
        for (index, pair) in parts.iter().zip(decoded).enumerate() {
            let (Part::Read(record, _), Some((mut room, mut decoded))) = pair else { continue };
            // Those that were just made supersede any that came with the record.
            let made = workspace.new_seek_points.iter().rev().filter(|it| it.part == index);
            decoded.seek_points.splice(..0, made.map(|it| (it.store, it.points.clone())));
            room.shrink_to(decoded.held_bytes());
            entries.push(entry(record, CachedSample::Decoded(decoded), room));
        }
        Ok(entries)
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
        let (plan, recipe) = (&self.job.plan, self.recipe);
        let (end, size) = (self.slot(), recipe.group_size());
        if let Some(mixing) = recipe.mixing().filter(|_| end.is_multiple_of(size)) {
            let key = match mixing.is_per_batch() {
                true => plan.step_key("mix", self.step),
                false => plan.key("mix", self.step, end - size),
            };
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
        let counts = self.recipe.string_fields().map(|(_, count)| count);
        for (strings, count) in self.filled.strings.iter_mut().zip(counts) {
            strings.resize(slots * count, Vec::new());
        }
    }

    fn trace(&mut self, inputs: &[Input]) {
        self.parameters.extend(inputs[1..].iter().map(|input| Parameter::partner(input.draw.id)));
        let parameters = mem::take(&mut self.parameters);
        self.trace_record(inputs[0].draw.id, parameters);
    }

    pub(super) fn trace_record(&mut self, id: u64, parameters: Vec<Parameter>) {
        let place = self.job.shards().place(id);
        self.filled.traces.push(SampleInfo {
            slot: self.job.plan.rows(self.step).of_slot(self.slot()),
            id,
            path: place.path,
            record: place.record,
            offset: place.offset,
            parameters,
        });
    }
}

fn entry(record: &Record, sample: CachedSample, room: Room) -> (u64, Entry) {
    (record.location.id, Entry { sample, shard: record.location.shard, _room: room })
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
