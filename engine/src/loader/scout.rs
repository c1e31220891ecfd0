//! For storage that is slow to answer: a thread that runs far ahead of the batches and orders
//! their records, a wave at a time, so that neighbours share a request.

use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender};

use infeed_formats::{Promise, ReadAhead, Run};
use infeed_tensor::sync::Mutex;

use super::budget::Lease;
use super::crew::Shared;
use super::sizing::LEAST_RECORD_COST;
use crate::Result;
use crate::stats::{Stage, Stopwatch};

/// The records of one range of slots, on their way.
pub(super) struct Booking {
    pub(super) records: Vec<(u64, Promise)>,
    pub(super) lease: Lease,
    /// The wave's place among those under way, given up with its last booking.
    _wave: Arc<Lease>,
}

/// Ranges that have their memory, and are yet to be ordered.
struct Wave {
    ranges: Vec<(Vec<u64>, Lease)>,
    cost: usize,
    place: Lease,
}

/// The life of the scout. Its bookings come in the order in which the fetch threads claim ranges.
pub(super) fn run(
    shared: &Shared,
    bookings: &Sender<Booking>,
    runs: &Sender<Arc<Run>>,
) -> Result<()> {
    let (job, sizing) = (&shared.job, &shared.sizing);
    let mut ahead = ReadAhead::new(job.records.shards(), shared.io)
        .with_seek_points(job.seek_stores.values().cloned().collect());
    if let Some(limit) = shared.disk_cache.filter(|_| job.records.shards().is_remote()) {
        ahead = ahead.with_disk_cache(job.records.cache(), limit);
    }
    let order = |wave: Option<Wave>| {
        let Some(Wave { ranges, place, .. }) = wave else { return };
        let ids: Vec<_> = ranges.iter().flat_map(|(ids, _)| ids).copied().collect();
        let (promises, waiting) = ahead.start(&ids);
        let (mut promises, place) = (promises.into_iter(), Arc::new(place));
        // Sending fails only when the loader is stopping.
        waiting.into_iter().for_each(|run| drop(runs.send(run)));
        for (ids, lease) in ranges {
            let records = ids.into_iter().zip(&mut promises).collect();
            drop(bookings.send(Booking { records, lease, _wave: Arc::clone(&place) }));
        }
    };

    let mut wave: Option<Wave> = None;
    for step in job.steps.clone() {
        if sizing.window_steps.is_some_and(|steps| job.order.starts_window(step, steps)) {
            order(wave.take());
        }
        for start in (0..job.slots.len()).step_by(sizing.range_slots) {
            let slots = start..job.slots.len().min(start + sizing.range_slots);
            let (ids, bytes) = job.records_of(step, slots.clone());
            let bytes = bytes.min(sizing.range_bytes);
            let cost = if sizing.window_steps.is_some() {
                bytes
            } else {
                bytes.max(slots.len() * LEAST_RECORD_COST)
            };
            if let Some(wave) = wave.as_mut().filter(|wave| wave.cost + cost <= sizing.wave_bytes)
                && let Some(lease) = shared.budget.try_take(bytes)
            {
                wave.ranges.push((ids, lease));
                wave.cost += cost;
                continue;
            }
            // Never wait with ranges in hand: the memory waited for may depend on them.
            order(wave.take());
            let Some(place) = shared.waves.take(1) else { return Ok(()) };
            let Some(lease) = shared.budget.take(bytes) else { return Ok(()) };
            wave = Some(Wave { ranges: vec![(ids, lease)], cost, place });
        }
    }
    order(wave);
    Ok(())
}

/// The life of a reader, which does the reads that no network thread can.
pub(super) fn read(shared: &Shared, runs: &Mutex<Receiver<Arc<Run>>>) -> Result<()> {
    let mut stopwatch = Stopwatch::start();
    while !shared.is_stopping() {
        let Ok(run) = runs.lock().recv() else { break };
        stopwatch.skip();
        run.finish();
        stopwatch.lap(Stage::Read);
        stopwatch.flush(&shared.stats);
    }
    Ok(())
}
