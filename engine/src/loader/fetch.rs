//! The read-ahead threads: they walk the known order, so that workers never wait on storage.

use std::sync::atomic::Ordering;
use std::sync::mpsc::Receiver;

use infeed_formats::{Fetched, Promise};

use super::budget::Lease;
use super::crew::Shared;
use super::scout::Booking;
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
    /// Each with its promise, if the scout has ordered it.
    records: Vec<(u64, Option<Promise>)>,
    lease: Lease,
}

/// The first slots that no thread has claimed yet.
pub(super) struct Cursor {
    next_step: u64,
    rest_of_batch: Option<Slots>,
    bookings: Option<Receiver<Booking>>,
}

impl Cursor {
    pub(super) fn new(first_step: u64, bookings: Option<Receiver<Booking>>) -> Self {
        Self { next_step: first_step, rest_of_batch: None, bookings }
    }
}

/// The life of a fetch thread.
pub(super) fn run(shared: &Shared) -> Result<()> {
    let mut stopwatch = Stopwatch::start();
    while let Some(Claim { step, slots, records, lease }) = claim(shared)? {
        stopwatch.skip();
        let shards = shared.job.records.shards();
        let fetch = |(id, promise): (u64, Option<Promise>)| {
            let fetched = promise.map_or_else(|| shards.fetch(id, shared.io), Promise::wait);
            (id, fetched.map_err(Error::storage))
        };
        let records =
            records.into_iter().take_while(|_| !shared.is_stopping()).map(fetch).collect();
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
    let claimed = match &cursor.bookings {
        Some(bookings) => bookings.recv().ok().map(|Booking { records, lease, .. }| {
            (records.into_iter().map(|(id, promise)| (id, Some(promise))).collect(), lease)
        }),
        None => {
            let (ids, bytes) = job.records_of(step, slots.range());
            let lease = shared.budget.take(bytes.min(shared.sizing.range_bytes));
            lease.map(|lease| (ids.into_iter().map(|id| (id, None)).collect(), lease))
        }
    };
    shared.ranges_being_read.fetch_add(1, Ordering::Relaxed);
    Ok(claimed.map(|(records, lease)| Claim { step, slots, records, lease }))
}
