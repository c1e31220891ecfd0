//! Shares the memory cap out among batches, records and scratch, and says how far to read ahead.

use std::ops::RangeInclusive;

use infeed_storage::Access;

use crate::spec::ensure;
use crate::{Result, text};

/// A task is about this many bytes of input and output: long enough to make handing it out cheap,
/// short enough to keep every worker busy to the end of an epoch.
const TASK_BYTES: usize = 1 << 20;
const MOST_TASK_SLOTS: usize = 256;
/// Workers beyond so many for each core could not run at once, so no work is kept ready for them.
const BUSY_WORKERS_PER_CORE: usize = 4;

/// The room that the least cap leaves for each string: enough for an id.
const USUAL_STRING: usize = 64;
/// The most buffers kept for reuse: a feeder holds up to four batches and returns them together.
const SPARE_BATCHES: usize = 5;

/// A reader of mapped files has the kernel read many records at once.
const MAPPED_READERS: RangeInclusive<usize> = 2..=32;
/// Any other may have only one read in flight, and mostly sleeps.
const OTHER_READERS: RangeInclusive<usize> = 16..=256;

/// Local records are requested this much at a time, which spares small batches a wake-up each.
const LOCAL_WINDOW_BYTES: usize = 2 << 20;
/// Slow storage is read this far ahead for each worker: a quarter of a second's photos, which
/// covers a request and its retry.
const AHEAD_BYTES: usize = 48 << 20;
/// A third of that is requested at a time, up to this much.
const REMOTE_WINDOW_BYTES: usize = 32 << 20;
/// A shuffled epoch up to this size is requested whole, so that all neighbours share requests.
const SMALL_EPOCH_BYTES: usize = 256 << 20;
/// A request costs about as much memory and time as this many bytes.
const REQUEST_BYTES: usize = 16 << 10;

/// What a pipeline needs on one host. A record's size is all that it takes in memory, together
/// with any others in its slot.
#[derive(Clone, Copy, Debug)]
pub(super) struct Workload {
    pub(super) slots: usize,
    pub(super) slot_bytes: usize,
    /// The slots that are mixed, and so must be in one task.
    pub(super) group: usize,
    /// The strings in a slot, and what they take beside their bytes.
    pub(super) strings: (usize, usize),
    pub(super) mean_record: usize,
    pub(super) largest_record: usize,
    pub(super) least_scratch: usize,
    pub(super) has_substitutes: bool,
    pub(super) access: Access,
    /// The steps that a block shuffle mixes.
    pub(super) block_steps: Option<u64>,
    /// The steps of an epoch, if it is shuffled and may be requested whole.
    pub(super) shuffled_steps: Option<u64>,
}

/// What the user and the machine allow.
#[derive(Clone, Copy, Debug)]
pub(super) struct Resources {
    pub(super) cap: usize,
    pub(super) workers: usize,
    pub(super) cores: usize,
    pub(super) descriptors: usize,
    pub(super) prefetch: Option<usize>,
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Sizing {
    pub(super) slots: usize,
    pub(super) workers: usize,
    pub(super) readers: usize,
    /// Batches in progress or waiting for delivery.
    pub(super) depth: usize,
    /// `depth`, and the spare buffers.
    pub(super) pooled_batches: usize,
    pub(super) task_slots: usize,
    /// The most that one task's records can come to.
    pub(super) task_bytes: usize,
    /// The budget for records and for the strings copied out of them.
    pub(super) record_bytes: usize,
    pub(super) substitute_bytes: usize,
    pub(super) scratch_bytes: usize,
    /// The steps whose records are requested together, as far as `window_bytes` allows.
    pub(super) window_steps: u64,
    pub(super) window_bytes: usize,
    /// The windows that may be under way.
    pub(super) windows: usize,
}

impl Workload {
    fn batch_bytes(&self) -> usize {
        (self.slot_bytes * self.slots).max(1)
    }

    fn substitute_bytes(&self) -> usize {
        if self.has_substitutes { self.largest_record } else { 0 }
    }

    /// What `cap` leaves beyond one batch, one group's records and one usual sample's scratch.
    fn spare_memory(&self, cap: usize) -> Result<usize> {
        let strings = self.slots * (self.strings.0 * USUAL_STRING + self.strings.1);
        let records = self.group * self.largest_record
            + strings
            + self.substitute_bytes()
            + self.access.working_bytes;
        let least = self.batch_bytes() + records + self.least_scratch;
        ensure(
            cap >= least,
            format_args!(
                "a memory cap of {} is too small: this pipeline needs at least {} (a batch {}, \
                 records {}, scratch {}); raise memory, or lower batch_size",
                text::bytes(cap),
                text::bytes(least),
                text::bytes(self.batch_bytes()),
                text::bytes(records),
                text::bytes(self.least_scratch),
            ),
        )?;
        Ok(cap - least)
    }
}

impl Sizing {
    /// Of the memory beyond the least, batches may take half, scratch gets three eighths, and
    /// records the rest.
    pub(super) fn new(workload: &Workload, resources: &Resources) -> Result<Self> {
        let spare = workload.spare_memory(resources.cap)?;
        ensure(resources.prefetch != Some(0), "prefetch must be at least 1")?;
        let mut sizing =
            Self { slots: workload.slots, workers: resources.workers, ..Self::default() };
        sizing.size_batches_and_tasks(workload, resources, spare);
        sizing.count_readers(workload.access, resources, spare);
        sizing.substitute_bytes = workload.substitute_bytes();
        if workload.least_scratch > 0 {
            sizing.scratch_bytes = workload.least_scratch + spare / 8 * 3;
        }
        sizing.record_bytes = resources.cap
            - sizing.pooled_batches * workload.batch_bytes()
            - sizing.scratch_bytes
            - sizing.substitute_bytes
            - sizing.readers * workload.access.working_bytes;
        sizing.size_windows(workload);
        Ok(sizing)
    }

    /// The most that the strings of one batch may take, so that its next task still fits.
    pub(super) fn string_bytes(&self) -> usize {
        self.record_bytes - self.task_bytes
    }

    /// Memory that, once added, holds the strings of a batch of nothing but the largest record.
    pub(super) fn more_for_any_strings(&self) -> usize {
        // Strings get over a sixteenth of any memory that is added.
        (self.task_bytes / self.task_slots).saturating_mul(self.slots).saturating_mul(16)
    }

    fn size_batches_and_tasks(&mut self, workload: &Workload, resources: &Resources, spare: usize) {
        let &Workload { slots, group, mean_record, largest_record, .. } = workload;
        let busy = resources.workers.min(resources.cores * BUSY_WORKERS_PER_CORE);
        // More workers get more batches to share, and not smaller tasks.
        let task_slots = (TASK_BYTES / (mean_record + workload.slot_bytes).max(1))
            .min(spare / 64 / largest_record.max(1))
            .min(spare / 8 / (2 * busy * mean_record).max(1))
            .clamp(1, MOST_TASK_SLOTS.min(slots));
        let wanted = resources.prefetch.unwrap_or((2 * busy * task_slots).div_ceil(slots) + 2);
        self.pooled_batches =
            (1 + spare / 2 / workload.batch_bytes()).min(wanted.saturating_add(SPARE_BATCHES));
        // With few buffers, one spare still saves mapping fresh memory for every batch.
        self.depth = wanted.min(self.pooled_batches - usize::from(self.pooled_batches > 2));

        let groups = (task_slots.min(self.depth.saturating_mul(slots) / busy) / group).max(1);
        let tasks = (slots / group).div_ceil(groups);
        self.task_slots = (slots / group).div_ceil(tasks) * group;
        self.task_bytes = self.task_slots * largest_record;
    }

    fn count_readers(&mut self, access: Access, resources: &Resources, spare: usize) {
        let within =
            |count: usize, range: RangeInclusive<usize>| count.clamp(*range.start(), *range.end());
        let wanted = match access.is_mapped {
            true => within(resources.workers.min(resources.cores), MAPPED_READERS),
            // Each may have a file open.
            false => within(8 * resources.workers, OTHER_READERS).min(resources.descriptors / 16),
        };
        let affordable =
            spare.checked_div(32 * access.working_bytes).map_or(usize::MAX, |more| more + 1);
        self.readers = wanted.clamp(1, affordable);
    }

    fn size_windows(&mut self, workload: &Workload) {
        self.window_bytes = self.record_bytes / 2;
        if !workload.access.is_remote && workload.block_steps.is_none() {
            let steps = (LOCAL_WINDOW_BYTES / (self.slots * workload.mean_record).max(1))
                .clamp(1, self.depth);
            let for_readers = (2 * self.readers).div_ceil(steps * self.slots);
            (self.window_steps, self.windows) =
                (steps as u64, self.depth.div_ceil(steps).max(for_readers) + 1);
            return;
        }
        let step_bytes = self.slots * workload.mean_record.max(REQUEST_BYTES);
        let bytes_of = |steps: u64| (steps as usize).saturating_mul(step_bytes);
        let is_small = |&steps: &u64| bytes_of(steps) <= SMALL_EPOCH_BYTES.min(self.window_bytes);
        let ahead = (self.workers * AHEAD_BYTES).min(self.record_bytes);
        let usual = (REMOTE_WINDOW_BYTES.min(ahead / 3) / step_bytes).max(1) as u64;
        self.window_steps =
            workload.block_steps.or(workload.shuffled_steps.filter(is_small)).unwrap_or(usual);
        self.windows = (ahead / bytes_of(self.window_steps)).max(2);
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    const MAPPED: Access =
        Access { is_mapped: true, is_remote: false, widest_gap: 0, working_bytes: 0 };
    const PHOTOS: Workload = Workload {
        slots: 256,
        slot_bytes: 224 * 224 * 3,
        group: 1,
        strings: (0, 0),
        mean_record: 117_000,
        largest_record: 16 << 20,
        least_scratch: 6 << 20,
        has_substitutes: false,
        access: MAPPED,
        block_steps: None,
        shuffled_steps: Some(5000),
    };

    fn host(cores: usize) -> Resources {
        Resources { cap: 64 << 30, workers: cores, cores, descriptors: 8192, prefetch: None }
    }

    #[test]
    fn a_large_host_gets_tasks_as_long_as_a_small_one_and_enough_for_every_worker() {
        for workload in [PHOTOS, Workload { slot_bytes: 8, mean_record: 300, ..PHOTOS }] {
            let [small, large] =
                [2, 240].map(|cores| Sizing::new(&workload, &host(cores)).unwrap());
            assert!(small.task_slots >= 3 && large.task_slots == small.task_slots, "{large:?}");
            assert!(large.depth * large.slots / large.task_slots >= 2 * 240, "{large:?}");
        }
    }

    #[test]
    fn a_host_of_14_cores_reads_over_a_thousand_photos_ahead_from_a_bucket() {
        let remote = Workload { access: Access { is_remote: true, ..Access::default() }, ..PHOTOS };
        let Sizing { windows, window_steps, slots, .. } = Sizing::new(&remote, &host(14)).unwrap();
        assert!((windows - 1) * window_steps as usize * slots > 2000);
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 2000, rng_seed: RngSeed::Fixed(0), failure_persistence: None, ..ProptestConfig::default()
        })]

        #[test]
        fn the_shares_fit_the_cap_and_advice_to_raise_it_suffices(
            (groups, group, slot_bytes) in (1..300usize, 1..5usize, 0..200_000usize),
            (mean_record, larger, least_scratch) in (1..500_000usize, 1..40usize, 0..2usize),
            (has_substitutes, is_mapped, is_remote, inflates) in any::<(bool, bool, bool, bool)>(),
            (workers, cores, prefetch) in (1..300usize, 1..300usize, prop::option::of(1..9usize)),
            cap_bits in 16..36usize,
        ) {
            let working_bytes = usize::from(inflates) << 20;
            let workload = Workload {
                slots: groups * group, slot_bytes, group, mean_record, has_substitutes,
                largest_record: mean_record * larger,
                least_scratch: least_scratch << 22,
                access: Access { is_mapped, is_remote, widest_gap: 0, working_bytes },
                ..PHOTOS
            };
            let resources = Resources { cap: 1usize << cap_bits, workers, cores, prefetch, ..host(1) };
            let Ok(it) = Sizing::new(&workload, &resources) else { return Ok(()) };
            let others = it.scratch_bytes + it.substitute_bytes + it.readers * working_bytes;
            prop_assert!(it.pooled_batches * workload.batch_bytes() + it.record_bytes + others <= resources.cap);
            prop_assert!(it.task_bytes <= it.record_bytes && it.task_slots % group == 0);
            prop_assert!((1..=it.pooled_batches).contains(&it.depth) && it.readers >= 1 && it.windows >= 2);

            let raised = |more| Sizing::new(&workload, &Resources { cap: resources.cap + more, ..resources }).unwrap();
            prop_assert!(raised(it.more_for_any_strings()).string_bytes() >= it.slots * workload.largest_record);
            prop_assert!(least_scratch == 0 || raised(3 << 20).scratch_bytes >= it.scratch_bytes + (1 << 20));
        }
    }
}
