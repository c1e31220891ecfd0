//! The workers: they turn fetched records into slots, and apply the policy for bad records.

use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::Ordering;
use std::time::Instant;

use crossbeam_deque::Worker;
use infeed_formats::Fetched;

use super::BadRecord;
use super::crew::{Shared, panic_error};
use super::fetch::Task;
use super::ring::Filled;
use super::slots::Slots;
use crate::order::Position;
use crate::sample::{Group, Output, STRING_OVERHEAD, Sample, Tools};
use crate::stats::Stage;
use crate::{Error, ErrorKind, OnError, Parameter, Result, SampleInfo};

/// If this many substitutes in a row are bad too, the dataset is beyond help.
const SUBSTITUTE_TRIES: u64 = 64;

/// The life of a worker.
pub(super) fn run(shared: &Shared, worker: usize, queue: &Worker<Task>) -> Result<()> {
    while !shared.is_stopping() {
        if let Some(task) = shared.pool.find(queue) {
            shared.toolshed.lend(worker, |tools| work(shared, task, tools));
            continue;
        }
        let starved = (shared.ranges_being_read.load(Ordering::Relaxed) > 0).then(Instant::now);
        if !shared.pool.wait() {
            break;
        }
        if let Some(since) = starved {
            shared.stats.lock().storage_wait_seconds += since.elapsed().as_secs_f64();
        }
    }
    Ok(())
}

fn work(shared: &Shared, Task { step, slots, records, mut lease }: Task, tools: &mut Tools) {
    let strings = shared.job.recipe.string_fields().map(|_| Vec::new()).collect();
    let filled = Filled { first_slot: slots.range().start, strings, ..Filled::default() };
    let mut range = RangeWriter { shared, step, slots, filled, parameters: Vec::new() };
    let bytes_read: u64 =
        records.iter().map(|&(id, _)| shared.job.records.shards().record_len(id)).sum();
    let samples = records.len() as u64;
    range.filled.error = range.fill_all(records, tools).err();
    let RangeWriter { slots, mut filled, .. } = range;

    let strings = filled.strings.iter().flatten();
    lease.shrink_to(strings.map(|string| string.len() + STRING_OVERHEAD).sum());
    filled.lease = Some(lease);
    tools.stopwatch.lap(Stage::Parse);
    tools.stopwatch.flush(&shared.stats);
    let mut stats = shared.stats.lock();
    stats.samples_made += samples;
    stats.bytes_read += bytes_read;
    drop(stats);
    shared.ring.finish(step, slots, filled);
}

/// Fills a range from its first slot to its last.
struct RangeWriter<'a> {
    shared: &'a Shared,
    step: u64,
    slots: Slots,
    filled: Filled,
    parameters: Vec<Parameter>,
}

impl RangeWriter<'_> {
    fn fill_all(&mut self, records: Vec<(u64, Result<Fetched>)>, tools: &mut Tools) -> Result<()> {
        for (id, fetched) in records {
            if self.shared.is_stopping() {
                return Ok(());
            }
            self.fill_slot(id, fetched, tools)?;
            self.mix_full_group(tools);
        }
        while self.slot() < self.slots.range().end {
            self.blank_slot(-1);
            self.mix_full_group(tools);
        }
        Ok(())
    }

    /// Mixes the last group if it has just been completed, while its pixels are still in cache.
    fn mix_full_group(&mut self, tools: &mut Tools) {
        let job = &self.shared.job;
        let (end, size) = (self.slot(), job.recipe.group_size());
        if let Some(mixing) = job.recipe.mixing().filter(|_| end.is_multiple_of(size)) {
            let key = job.order.key("mix", job.position(self.step, end - size));
            let valid = &self.filled.valid[self.filled.valid.len() - size..];
            mixing.mix(key, valid, &mut (&mut self.slots, end - size..end), tools);
            let first = job.slots.start + end - size;
            for sample in self.filled.traces.iter_mut().filter(|sample| sample.slot >= first) {
                sample.parameters.extend(mixing.parameters(key, valid, first, sample.slot - first));
            }
        }
    }

    /// The slot being filled.
    fn slot(&self) -> usize {
        self.filled.first_slot + self.filled.ids.len()
    }

    fn fill_slot(
        &mut self,
        mut id: u64,
        mut fetched: Result<Fetched>,
        tools: &mut Tools,
    ) -> Result<()> {
        let job = &self.shared.job;
        let position = job.position(self.step, self.slot());
        for attempt in 0.. {
            let error =
                match fetched.and_then(|fetched| self.try_record(id, &fetched, position, tools)) {
                    Ok(()) => break,
                    Err(error) if error.kind() == ErrorKind::Data => error,
                    // Storage that fails now may work later, so going on would make runs differ.
                    Err(error) => return Err(error),
                };
            if job.spec.on_error == OnError::Fail {
                return Err(error);
            }
            if attempt == SUBSTITUTE_TRIES {
                return Err(
                    error.at(format_args!("{attempt} substitutes in a row were bad too, the last"))
                );
            }
            let place = job.records.shards().place(id);
            self.filled.bad_records.push(BadRecord::new(id, &place, self.step, &error));
            if job.spec.on_error == OnError::Mask {
                self.blank_slot(id as i64);
                return Ok(());
            }
            id = job.order.substitute(position, attempt);
            fetched = job.records.shards().fetch(id, self.shared.io).map_err(Error::storage);
        }
        if job.traced {
            self.trace(id);
        }
        self.filled.ids.push(id as i64);
        self.filled.valid.push(true);
        Ok(())
    }

    fn try_record(
        &mut self,
        id: u64,
        fetched: &Fetched,
        position: Position,
        tools: &mut Tools,
    ) -> Result<()> {
        let job = &self.shared.job;
        let payload = fetched.payload().map_err(Error::storage)?;
        self.parameters.clear();
        self.cut_strings_to(self.filled.ids.len());
        let outcome = panic::catch_unwind(AssertUnwindSafe(|| {
            let sample = Sample {
                features: job.features(id, payload)?,
                id,
                checksum: fetched.checksum(),
                key: job.order.key("augment", position),
                seek_stores: &job.seek_stores,
            };
            job.recipe.fill(&sample, tools, self)
        }));
        let outcome =
            outcome.unwrap_or_else(|cause| tools.start_afresh(0).and(Err(panic_error(&*cause))));
        outcome.map_err(|error| error.at(job.records.shards().place(id)))
    }

    fn blank_slot(&mut self, id: i64) {
        self.slots.zero(self.slot());
        self.cut_strings_to(self.filled.ids.len());
        self.filled.ids.push(id);
        self.filled.valid.push(false);
        self.cut_strings_to(self.filled.ids.len());
    }

    /// Cuts or pads every field of strings to a number of slots.
    fn cut_strings_to(&mut self, slots: usize) {
        let counts = self.shared.job.recipe.string_fields().map(|(_, count)| count);
        for (strings, count) in self.filled.strings.iter_mut().zip(counts) {
            strings.resize(slots * count, Vec::new());
        }
    }

    fn trace(&mut self, id: u64) {
        let job = &self.shared.job;
        let place = job.records.shards().place(id);
        self.filled.traces.push(SampleInfo {
            slot: job.slots.start + self.slot(),
            id,
            path: place.path.to_path_buf(),
            record: place.record,
            offset: place.offset,
            parameters: std::mem::take(&mut self.parameters),
        });
    }
}

impl Group for (&mut Slots, std::ops::Range<usize>) {
    fn tensor(&mut self, index: usize) -> &mut [u8] {
        self.0.bytes(index, self.1.clone())
    }
}

impl Output for RangeWriter<'_> {
    fn tensor(&mut self, index: usize) -> &mut [u8] {
        let slot = self.slot();
        self.slots.bytes(index, slot..slot + 1)
    }

    fn strings(&mut self, index: usize) -> &mut Vec<Vec<u8>> {
        &mut self.filled.strings[index]
    }

    fn parameters(&mut self) -> Option<&mut Vec<Parameter>> {
        self.shared.job.traced.then_some(&mut self.parameters)
    }
}
