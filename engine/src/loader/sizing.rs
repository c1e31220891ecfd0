//! Shares the memory cap out among batches, fetched records and scratch.

use std::ops::RangeInclusive;

use infeed_formats::ReadAhead;

use super::{Job, LoadOptions};
use crate::spec::ensure;
use crate::{OnError, Result, system, text};

/// A range of slots is about this many bytes of input and output: long enough to make handing it
/// out cheap, short enough to keep every worker busy to the end of a batch.
const RANGE_BYTES: usize = 1 << 20;
const MAX_RANGE_SLOTS: usize = 128;

/// The room that the least cap leaves for each string: enough for an id.
const USUAL_STRING: usize = 64;

/// The most buffers kept for reuse: a feeder holds up to four batches and returns them together.
const SPARE_BATCHES: usize = 5;

/// Fetch threads mostly sleep. Their number is how many reads a disk or a mount sees at once.
const FETCH_THREADS: RangeInclusive<usize> = 4..=32;
/// Each reader of a compressed object has only one request in flight.
const REMOTE_READERS: RangeInclusive<usize> = 16..=128;

/// The scout orders this much ahead for each worker: a quarter of a second's photos, which covers
/// a request and its retry.
const AHEAD_BYTES: usize = 48 << 20;
/// Without windows, it orders a third of that at a time, up to this much.
const WAVE_BYTES: usize = 32 << 20;
/// A shuffled epoch up to this size is ordered whole, so that all neighbours share requests.
const SMALL_EPOCH_BYTES: usize = 256 << 20;

/// A request costs about as much memory and time as this many bytes.
pub(super) const LEAST_RECORD_COST: usize = 16 << 10;

#[derive(Clone, Copy, Debug)]
pub(super) struct Sizing {
    pub(super) cap: usize,
    /// Batches in progress or waiting for delivery.
    pub(super) depth: usize,
    /// `depth`, and the spare buffers.
    pub(super) pooled_batches: usize,
    pub(super) range_slots: usize,
    /// The most that one range's records can come to.
    pub(super) range_bytes: usize,
    /// The budget for fetched records and for the strings copied out of them.
    pub(super) record_bytes: usize,
    pub(super) scratch_bytes: usize,
    pub(super) fetch_threads: usize,
    /// The scout's waves that may be under way.
    pub(super) waves: usize,
    pub(super) wave_bytes: usize,
    /// The steps of a block shuffle's window, or of a small epoch. They are one wave, as far as
    /// `wave_bytes` allows.
    pub(super) window_steps: Option<u64>,
    pub(super) readers: usize,
}

impl Sizing {
    pub(super) fn new(job: &Job, options: &LoadOptions, threads: usize) -> Result<Self> {
        let (shards, slots) = (job.records.shards(), job.slots.len());
        let slot_bytes: usize = job.recipe.slot_lens().iter().sum();
        let batch = (slot_bytes * slots).max(1);
        let largest = job.cost_of(shards.largest_record().max(1));
        let (group, overhead) = (job.recipe.group_size(), job.recipe.string_overhead());
        let strings: usize = job.recipe.string_fields().map(|(_, count)| count).sum();
        let strings = slots * (overhead + strings * USUAL_STRING);
        // A worker reads a substitute itself, outside the budget for records.
        let inflating = if shards.inflates_in_place() { ReadAhead::INFLATING_BYTES } else { 0 };
        let substitutes = if job.spec.on_error == OnError::Substitute {
            threads * (largest + inflating)
        } else {
            0
        };
        let largest = largest + overhead;
        let least_records = group * largest + strings + substitutes + inflating;
        let least_scratch = job.recipe.least_scratch();

        let least = batch + least_records + least_scratch;
        let cap = options
            .memory
            .map_or_else(|| system::memory_share() / 2, |cap| cap.try_into().unwrap_or(usize::MAX));
        ensure(
            cap >= least,
            format_args!(
                "a memory cap of {} is too small: this pipeline needs at least {} (a batch {}, \
                 records {}, scratch {}); raise memory, or lower batch_size",
                text::bytes(cap),
                text::bytes(least),
                text::bytes(batch),
                text::bytes(least_records),
                text::bytes(least_scratch),
            ),
        )?;
        ensure(options.prefetch != Some(0), "prefetch must be at least 1")?;

        // Of the memory beyond the least, batches may take half, scratch gets three eighths, and
        // records the rest.
        let spare = cap - least;
        let range_budget = group * largest + spare / 8;
        let mean_record = (job.records.stored_bytes() / shards.len().max(1)) as usize;
        let range_slots = (RANGE_BYTES / (mean_record + slot_bytes).max(1))
            .min(slots / threads)
            .min(range_budget / (largest * 2 * threads))
            .min(MAX_RANGE_SLOTS);
        let range_slots = (range_slots / group).max(1) * group;
        let enough_for_workers = (2 * threads * range_slots).div_ceil(slots) + 2;
        let wanted = options.prefetch.unwrap_or(enough_for_workers);
        let pooled_batches = (1 + spare / 2 / batch).min(wanted.saturating_add(SPARE_BATCHES));
        // With few buffers, one spare still saves mapping fresh memory for every batch.
        let depth =
            wanted.min(if pooled_batches > 2 { pooled_batches - 1 } else { pooled_batches });
        let scratch_bytes = if least_scratch > 0 { least_scratch + spare / 8 * 3 } else { 0 };
        let record_bytes = cap - pooled_batches * batch - scratch_bytes - substitutes - inflating;

        let usual = threads.clamp(*FETCH_THREADS.start(), *FETCH_THREADS.end());
        let (fetch_threads, readers) = match spare.checked_div(32 * inflating) {
            None => (usual, usual),
            // Whoever inflates needs memory for it, and that may be the fetch thread too.
            Some(affordable) if shards.is_remote() => (
                1,
                affordable.min((8 * threads).clamp(*REMOTE_READERS.start(), *REMOTE_READERS.end())),
            ),
            Some(affordable) => (1, affordable.min(usual)),
        };
        let record_bytes = record_bytes - readers * inflating;
        let step_bytes = slots * job.cost_of(mean_record as u64).max(LEAST_RECORD_COST);
        let bytes_of = |steps: u64| (steps as usize).saturating_mul(step_bytes);
        // A second epoch that is ordered with the first would miss the disk cache.
        let small_epoch = Some(job.order.steps_per_epoch()).filter(|&steps| {
            job.order.is_shuffled()
                && options.disk_cache.is_none()
                && bytes_of(steps) <= SMALL_EPOCH_BYTES.min(record_bytes / 2)
        });
        let window_steps = job.order.steps_per_window().or(small_epoch);
        let ahead = (threads * AHEAD_BYTES).min(record_bytes);
        let (wave_bytes, usual_wave) = match window_steps {
            Some(steps) => (usize::MAX, bytes_of(steps)),
            None => (WAVE_BYTES.min(ahead / 3), WAVE_BYTES.min(ahead / 3)),
        };
        let waves = (ahead / usual_wave.max(1)).max(2);
        Ok(Self {
            cap,
            depth,
            pooled_batches,
            range_slots,
            range_bytes: range_slots * largest,
            record_bytes,
            scratch_bytes,
            fetch_threads,
            waves,
            wave_bytes: wave_bytes.min(record_bytes / 2),
            window_steps,
            readers,
        })
    }
}
