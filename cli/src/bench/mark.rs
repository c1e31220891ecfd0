//! A feed's totals at one moment, and the rates between two such moments.

use std::collections::BTreeMap;

use infeed::Stats;
use serde::Deserialize;

use super::report::Pass;
use super::system::cpu_seconds;

#[derive(Debug, Deserialize)]
pub struct Mark {
    /// The time since the feed started.
    pub seconds: f64,
    /// The whole process's CPU time.
    cpu_seconds: f64,
    /// The samples taken from the feed.
    pub samples: u64,
    pub totals: Totals,
}

/// Some of a loader's statistics, under their names in Python, which adds to those of [`Stats`].
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Totals {
    pub threads: usize,
    pub memory_peak_bytes: u64,
    samples_made: u64,
    bytes_read: u64,
    storage_wait_seconds: f64,
    memory_wait_seconds: f64,
    seek_hits: u64,
    seek_misses: u64,
    cache_hits: u64,
    cache_bytes: u64,
    stage_seconds: BTreeMap<String, f64>,
    op_seconds: BTreeMap<String, f64>,
    pub function_seconds: BTreeMap<String, f64>,
    /// The functions and the adapter, on the thread that runs ahead.
    python_seconds: f64,
    /// The taker's own time in getting batches, when it was not waiting for that thread or ours.
    taking_seconds: f64,
}

impl Mark {
    pub fn now(seconds: f64, samples: u64, stats: &Stats) -> Self {
        let totals = serde_json::to_value(stats).and_then(serde_json::from_value);
        let totals = totals.expect("the totals are some of the statistics");
        Self { seconds, cpu_seconds: cpu_seconds(), samples, totals }
    }

    pub fn since(&self, earlier: &Self) -> Pass {
        let (old, new) = (&earlier.totals, &self.totals);
        let (elapsed, samples) = (self.seconds - earlier.seconds, self.samples - earlier.samples);
        let made = new.samples_made.saturating_sub(old.samples_made).max(1) as f64;
        let each = |count: f64, old: &BTreeMap<String, f64>, new: &BTreeMap<String, f64>| {
            let gain = |(name, total): (&String, &f64)| {
                (name.clone(), (total - old.get(name).unwrap_or(&0.0)) / count)
            };
            new.iter().map(gain).collect::<BTreeMap<_, _>>()
        };
        let share = |seconds: f64| (seconds / (elapsed * new.threads as f64)).min(1.0);
        let hits = new.seek_hits.saturating_sub(old.seek_hits);
        let misses = new.seek_misses.saturating_sub(old.seek_misses);
        let stages = each(made, &old.stage_seconds, &new.stage_seconds);
        // With Ray, the stages run in other processes.
        let cpu_seconds =
            ((self.cpu_seconds - earlier.cpu_seconds) / made).max(stages.values().sum());
        let taken = samples.max(1) as f64;
        let functions = each(taken, &old.function_seconds, &new.function_seconds);
        let adapter =
            (new.python_seconds - old.python_seconds) / taken - functions.values().sum::<f64>();
        Pass {
            samples_per_second: samples as f64 / elapsed,
            samples,
            samples_per_core_second: 1.0 / cpu_seconds,
            read_bytes_per_second: new.bytes_read.saturating_sub(old.bytes_read) as f64 / elapsed,
            storage_wait_fraction: share(new.storage_wait_seconds - old.storage_wait_seconds),
            memory_wait_fraction: share(new.memory_wait_seconds - old.memory_wait_seconds),
            seek_hit_fraction: (hits + misses > 0).then(|| hits as f64 / (hits + misses) as f64),
            cache_hit_fraction: (new.cache_bytes > 0)
                .then(|| new.cache_hits.saturating_sub(old.cache_hits) as f64 / made),
            stage_cpu_seconds_per_sample: stages,
            op_cpu_seconds_per_sample: each(made, &old.op_seconds, &new.op_seconds),
            function_seconds_per_sample: functions,
            // The two threads work at the same time, so the slower one counts.
            handover_seconds_per_sample: adapter
                .max((new.taking_seconds - old.taking_seconds) / taken)
                .max(0.0),
        }
    }
}
