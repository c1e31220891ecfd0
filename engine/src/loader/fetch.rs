//! The read-ahead threads: they walk the known order, so that workers never wait on storage.

use std::sync::atomic::Ordering;

use infeed_formats::Fetched;

use super::budget::Lease;
use super::crew::Shared;
use super::slots::Slots;
use crate::stats::{Stage, Stopwatch};
use crate::{Error, ErrorKind, Result};

/// A range of slots with its records in memory.
pub(super) struct Task {
    pub(super) step: u64,
    pub(super) slots: Slots,
    /// For each slot that is not padding, the record's id and bytes.
    pub(super) records: Vec<(u64, Result<Fetched>)>,
    pub(super) lease: Lease,
}

/// A range of slots whose records are still to be read.
struct Claim {
    step: u64,
    slots: Slots,
    ids: Vec<u64>,
    lease: Lease,
}

/// The first slots that no thread has claimed yet.
pub(super) struct Cursor {
    next_step: u64,
    rest_of_batch: Option<Slots>,
}

impl Cursor {
    pub(super) fn new(first_step: u64) -> Self {
        Self { next_step: first_step, rest_of_batch: None }
    }
}

/// The life of a fetch thread.
pub(super) fn run(shared: &Shared) -> Result<()> {
    let mut stopwatch = Stopwatch::start();
    while let Some(Claim { step, slots, ids, lease }) = claim(shared)? {
        stopwatch.skip();
        let shards = shared.job.records.shards();
        let ids = ids.into_iter().take_while(|_| !shared.is_stopping());
        let records =
            ids.map(|id| (id, shards.fetch(id, shared.io).map_err(Error::storage))).collect();
        stopwatch.lap(Stage::Read);
        stopwatch.flush(&shared.stats);
        shared.pool.push(Task { step, slots, records, lease });
        shared.ranges_being_read.fetch_sub(1, Ordering::Relaxed);
    }
    Ok(())
}

/// The next range, once there is a buffer for its batch and budget for its records.
///
/// The cursor stays locked while waiting, so memory goes to the oldest work: all that holds memory
/// can finish without more, and the loader cannot deadlock under any cap.
fn claim(shared: &Shared) -> Result<Option<Claim>> {
    let job = &shared.job;
    let mut cursor = shared.cursor.lock();
    let unclaimed = match cursor.rest_of_batch.take() {
        Some(rest) => rest,
        None if cursor.next_step == job.steps.end || !shared.ring.admit() => return Ok(None),
        None => {
            cursor.next_step += 1;
            let buffers = shared.buffers.iter().map(|pool| pool.take()).collect::<Option<_>>();
            let buffers = buffers.ok_or_else(|| {
                Error::new(ErrorKind::Io, "the system has no memory for another batch; keep fewer batches, or lower batch_size")
            })?;
            Slots::new(buffers, &shared.slot_lens, job.slots.len())
        }
    };
    let step = cursor.next_step - 1;
    let (slots, rest) = unclaimed.split(shared.sizing.range_slots);
    cursor.rest_of_batch = rest;
    let ids: Vec<u64> =
        slots.range().map_while(|slot| job.order.record(job.position(step, slot))).collect();
    let bytes: u64 = ids.iter().map(|&id| job.records.shards().record_len(id)).sum();
    let strings = slots.range().len() * job.recipe.string_overhead();
    let lease = shared.budget.take((bytes as usize + strings).min(shared.sizing.range_bytes));
    shared.ranges_being_read.fetch_add(1, Ordering::Relaxed);
    Ok(lease.map(|lease| Claim { step, slots, ids, lease }))
}
