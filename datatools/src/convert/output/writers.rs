//! Writing all the shards of a conversion, with every thread busy from the first to the last.
//!
//! A file takes its samples one after the other, so one writer can serve only so many threads.
//! Beyond that, several writers each get some of the shards and some of the threads. A writer's
//! threads go straight on to its next shard, while one more waits for the disk to take the last.

use std::sync::mpsc;
use std::thread;

use infeed_engine::{Error, Result};
use infeed_runtime::sync::Mutex;

use super::shard::{Receipt, Written, find_receipt, threads_for, write_in_turn};
use crate::control::Meter;
use crate::convert::plan::Plan;
use crate::sink::Sink;

const THREADS_PER_WRITER: usize = 16;
/// Each has two shards open besides those that wait.
const MOST_WRITERS: usize = 16;
/// How many written shards may wait for the disk, over all writers.
const MOST_UNSYNCED: usize = 8;

/// Writes the shards that are not there yet, and returns every receipt and how many were there.
///
/// Unless bad samples may be skipped, a shard that has one is dropped and the rest go on, so that
/// one run finds them all and the next has little left to do.
pub fn write_missing(plan: &Plan, sink: &Sink) -> Result<(Vec<Receipt>, usize)> {
    let found: Vec<_> = (0..plan.shards).map(|index| find_receipt(sink, index)).collect();
    let missing: Vec<_> = (0..plan.shards).filter(|&index| found[index].is_none()).collect();
    let samples = missing.iter().map(|&index| plan.positions(index).len() as u64).sum();
    let meter = plan.options.control.meter(samples);
    let run = Run { plan, sink, meter, receipts: Mutex::new(found), failure: Mutex::new(None) };
    let writers = share_out(&missing, threads_for(plan)?);
    thread::scope(|scope| {
        for Writer { shards, threads } in &writers {
            let (to_disk, written) = mpsc::sync_channel(MOST_UNSYNCED / writers.len());
            scope.spawn(|| run.write(shards, *threads, to_disk));
            scope.spawn(|| run.publish(written));
        }
    });
    run.check_before(plan.shards)?;
    let receipts = run.receipts.lock().drain(..).flatten().collect();
    Ok((receipts, plan.shards - missing.len()))
}

#[derive(Debug, PartialEq)]
struct Writer {
    shards: Vec<usize>,
    threads: usize,
}

/// Deals the shards out in turn. A writer that gets more of them gets more of the threads, so that
/// all finish together.
fn share_out(shards: &[usize], threads: usize) -> Vec<Writer> {
    let writers = threads.div_ceil(THREADS_PER_WRITER).min(MOST_WRITERS).min(shards.len());
    let threads_of =
        |dealt: usize| (threads as u128 * dealt as u128 / shards.len() as u128) as usize;
    let mut dealt = 0;
    let writer = |first: usize| {
        let (shards, before): (Vec<_>, _) =
            (shards[first..].iter().copied().step_by(writers).collect(), dealt);
        dealt += shards.len();
        Writer { shards, threads: threads_of(dealt) - threads_of(before) }
    };
    (0..writers).map(writer).collect()
}

/// What the writers share.
struct Run<'a> {
    plan: &'a Plan,
    sink: &'a Sink,
    meter: Meter<'a>,
    receipts: Mutex<Vec<Option<Receipt>>>,
    /// The first shard that failed, and why. Those before it are still finished, so the error does
    /// not depend on the number of writers.
    failure: Mutex<Option<(usize, Error)>>,
}

impl Run<'_> {
    fn write(&self, shards: &[usize], threads: usize, to_disk: mpsc::SyncSender<Written>) {
        let mut left = shards;
        let outcome = write_in_turn(self.plan, shards, threads, self.sink, &self.meter, |shard| {
            self.receipts.lock()[shard.index] = Some(shard.receipt.clone());
            if shard.receipt.is_kept(self.plan) {
                // This fails only once publishing has, which has left its own error.
                drop(to_disk.send(shard));
            }
            left = &left[1..];
            left.first().map_or(Ok(()), |&next| self.check_before(next))
        });
        if let Err(error) = outcome {
            self.fail(left[0], error);
        }
    }

    fn publish(&self, written: mpsc::Receiver<Written>) {
        for shard in &written {
            let index = shard.index;
            if let Err(error) = shard.publish(self.sink) {
                return self.fail(index, error);
            }
        }
    }

    fn fail(&self, shard: usize, error: Error) {
        let mut failure = self.failure.lock();
        if failure.as_ref().is_none_or(|&(first, _)| shard < first) {
            *failure = Some((shard, error));
        }
    }

    /// Fails if a shard before this one has.
    fn check_before(&self, shard: usize) -> Result<()> {
        match &*self.failure.lock() {
            Some((first, error)) if *first < shard => Err(error.clone()),
            _ => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_shard_and_thread_is_dealt_once_and_in_proportion() {
        for threads in [1, 2, 16, 17, 33, 100, 240, 1000] {
            assert_eq!(share_out(&[], threads), []);
            for count in 1..70 {
                let shards: Vec<_> = (0..count).map(|index| index * 3).collect();
                let writers = share_out(&shards, threads);
                let mut dealt: Vec<_> = writers.iter().flat_map(|it| it.shards.clone()).collect();
                dealt.sort_unstable();
                assert_eq!(dealt, shards);
                assert_eq!(writers.iter().map(|it| it.threads).sum::<usize>(), threads);
                assert!(writers.len() <= MOST_WRITERS);
                for writer in writers {
                    let fair = (threads * writer.shards.len()) as f64 / count as f64;
                    assert!(writer.threads > 0 && (writer.threads as f64 - fair).abs() < 1.0);
                }
            }
        }
    }
}
