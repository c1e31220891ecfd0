//! Where a loader's time goes.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use rustix::time::{ClockId, clock_gettime};
use serde::Serialize;

/// What a loader has done since it started. Times are in seconds, summed over threads.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Stats {
    /// Decoding threads.
    pub threads: usize,
    /// Batches delivered.
    pub batches: u64,
    /// Samples delivered, without padding.
    pub samples: u64,
    /// Samples that the workers have made, delivered or not: the CPU times belong to these.
    pub samples_made: u64,
    /// Bytes of the records that were read for `samples_made`.
    pub bytes_read: u64,
    /// Time since the loader started.
    pub elapsed_seconds: f64,
    /// Time that the first batch took to arrive, once asked for.
    pub first_batch_seconds: f64,
    /// Time that the trainer waited for later batches.
    pub wait_seconds: f64,
    /// `wait_seconds` as a share of the time since the first batch.
    pub wait_fraction: f64,
    /// Time that workers had nothing to do because records were still being read.
    pub storage_wait_seconds: f64,
    /// Time that workers waited for scratch memory under the cap.
    pub memory_wait_seconds: f64,
    /// CPU time of the stages `read`, `parse`, `decode`, `augment` and `mix`.
    pub stage_seconds: BTreeMap<&'static str, f64>,
    /// CPU time of each op or fused pass within `augment`.
    pub op_seconds: BTreeMap<&'static str, f64>,
    /// JPEGs decoded through stored seek points.
    pub seek_hits: u64,
    /// JPEGs whose seek points had to be found first.
    pub seek_misses: u64,
    /// How many of `samples_made` came from the sample cache.
    pub cache_hits: u64,
    /// What that cache holds, which is not counted against the cap.
    pub cache_bytes: u64,
    /// The cap on what the engine holds.
    pub memory_cap_bytes: u64,
    /// The most that it has set aside for batches, records and scratch.
    pub memory_peak_bytes: u64,
}

impl Stats {
    /// Adds the figures of one thread's work.
    pub(crate) fn add_work(&mut self, thread: &Self) {
        self.samples_made += thread.samples_made;
        self.bytes_read += thread.bytes_read;
        self.cache_hits += thread.cache_hits;
        self.seek_hits += thread.seek_hits;
        self.seek_misses += thread.seek_misses;
        for (sums, parts) in [
            (&mut self.stage_seconds, &thread.stage_seconds),
            (&mut self.op_seconds, &thread.op_seconds),
        ] {
            parts.iter().for_each(|(name, seconds)| *sums.entry(name).or_default() += seconds);
        }
    }
}

/// A part of the work on a sample.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Stage {
    Read,
    Parse,
    Decode,
    Mix,
    Op(&'static str),
}

/// One thread's figures for one task, added to its own [`Stats`] at the end.
///
/// Laps use the wall clock, which is cheap. The thread's CPU clock costs a system call, so it is
/// read once per task and shared out in proportion.
pub(crate) struct Stopwatch {
    cpu_at_start: Duration,
    lap_start: Instant,
    laps: Vec<(Stage, Duration)>,
    seek_hits: u64,
    seek_misses: u64,
}

impl Stopwatch {
    pub(crate) fn start() -> Self {
        Self {
            cpu_at_start: thread_cpu_time(),
            lap_start: Instant::now(),
            laps: Vec::new(),
            seek_hits: 0,
            seek_misses: 0,
        }
    }

    /// Charges the time since the last lap to `stage`.
    pub(crate) fn lap(&mut self, stage: Stage) {
        let time = self.skip();
        match self.laps.iter_mut().find(|(other, _)| *other == stage) {
            Some((_, total)) => *total += time,
            None => self.laps.push((stage, time)),
        }
    }

    /// Charges the time since the last lap to nothing, because it was spent waiting.
    pub(crate) fn skip(&mut self) -> Duration {
        let now = Instant::now();
        now - std::mem::replace(&mut self.lap_start, now)
    }

    pub(crate) fn count_seek(&mut self, hit: bool) {
        *(if hit { &mut self.seek_hits } else { &mut self.seek_misses }) += 1;
    }

    /// Moves the figures into `stats` and starts afresh.
    pub(crate) fn flush(&mut self, stats: &mut Stats) {
        let cpu_now = thread_cpu_time();
        let cpu = cpu_now.saturating_sub(std::mem::replace(&mut self.cpu_at_start, cpu_now));
        let wall: Duration = self.laps.iter().map(|&(_, time)| time).sum();
        let scale = cpu.as_secs_f64() / wall.as_secs_f64().max(1e-9);
        for (stage, time) in self.laps.drain(..) {
            let seconds = time.as_secs_f64() * scale;
            let name = match stage {
                Stage::Read => "read",
                Stage::Parse => "parse",
                Stage::Decode => "decode",
                Stage::Mix => "mix",
                Stage::Op(op) => {
                    *stats.op_seconds.entry(op).or_default() += seconds;
                    "augment"
                }
            };
            *stats.stage_seconds.entry(name).or_default() += seconds;
        }
        stats.seek_hits += std::mem::take(&mut self.seek_hits);
        stats.seek_misses += std::mem::take(&mut self.seek_misses);
    }
}

fn thread_cpu_time() -> Duration {
    let time = clock_gettime(ClockId::ThreadCPUTime);
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}
