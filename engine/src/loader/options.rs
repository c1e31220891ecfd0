//! How to run a pipeline. Nothing here changes the global batch at any step.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use infeed_runtime::{Context, WarningHandler, warn};
use infeed_storage::IoMode;

use super::sample_cache::limit_for_all;
use super::sizing::Resources;
use crate::order::Order;
use crate::plan::Rows;
use crate::spec::{Spec, ensure};
use crate::{Error, Result, State, system, text};

const MAX_THREADS: usize = 4096;

/// The arguments of [`Pipeline::load_with`](crate::Pipeline::load_with).
#[derive(Clone, Default)]
pub struct LoadOptions {
    host: Option<(usize, usize)>,
    rows: Option<Vec<Range<usize>>>,
    spreads_remainder: bool,
    threads: Option<usize>,
    memory: Option<u64>,
    prefetch: Option<usize>,
    pub(super) io: IoMode,
    pub(super) disk_cache: Option<u64>,
    cache: Option<u64>,
    pub(crate) epoch: Option<u64>,
    pub(crate) resume: Option<State>,
    on_warning: Option<WarningHandler>,
}

impl LoadOptions {
    /// The defaults: the whole of every batch, from step 0, on all usable cores.
    pub fn new() -> Self {
        Self::default()
    }

    /// Loads the `index`-th of `count` equal, contiguous slices of every batch.
    ///
    /// Under a launcher of several processes this must be given, if only as `host(0, 1)`.
    #[must_use]
    pub fn host(mut self, index: usize, count: usize) -> Self {
        self.host = Some((index, count));
        self
    }

    /// Loads these rows of every batch, in place of a [`host`](Self::host)'s slice. The ranges must
    /// rise and not overlap.
    #[doc(hidden)]
    #[must_use]
    pub fn rows(mut self, rows: Vec<Range<usize>>) -> Self {
        self.rows = Some(rows);
        self
    }

    /// Shares the records of an epoch's padded batch evenly among the [`host`](Self::host)s, in
    /// order, for trainers that cut the padding off. All hosts must agree on this.
    #[doc(hidden)]
    #[must_use]
    pub fn spread_remainder(mut self, spreads_remainder: bool) -> Self {
        self.spreads_remainder = spreads_remainder;
        self
    }

    /// The number of decoding threads. By default, the ranks on a machine share its cores evenly.
    #[must_use]
    pub fn threads(mut self, threads: usize) -> Self {
        self.threads = Some(threads);
        self
    }

    /// The cap, in bytes, on fetched records, scratch and undelivered batches together.
    ///
    /// The default is half of this process's share of the machine's or the cgroup's memory.
    #[must_use]
    pub fn memory(mut self, bytes: u64) -> Self {
        self.memory = Some(bytes);
        self
    }

    /// How many batches to work on ahead of the trainer, as far as the memory cap allows.
    #[must_use]
    pub fn prefetch(mut self, batches: usize) -> Self {
        self.prefetch = Some(batches);
        self
    }

    /// Whether shards are mapped or read.
    #[must_use]
    pub fn io(mut self, mode: IoMode) -> Self {
        self.io = mode;
        self
    }

    /// Keeps what is downloaded from buckets in the cache folder, up to this many bytes, so that
    /// later epochs and runs read it from there. Off by default.
    #[must_use]
    pub fn disk_cache(mut self, bytes: u64) -> Self {
        self.disk_cache = Some(bytes);
        self
    }

    /// Keeps up to this many bytes of samples in memory, so that later epochs neither read nor
    /// decode them. They stay with the pipeline and its clones, for the next loader too.
    ///
    /// This is on top of [`memory`](Self::memory), and off by default.
    #[must_use]
    pub fn cache(mut self, bytes: u64) -> Self {
        self.cache = Some(bytes);
        self
    }

    /// Loads this one epoch, whatever the pipeline's `epochs` is.
    #[must_use]
    pub fn epoch(mut self, epoch: u64) -> Self {
        self.epoch = Some(epoch);
        self
    }

    /// Continues after the batch that had this state. With [`epoch`](Self::epoch), loads what is
    /// left of that epoch: nothing if it lies before the state, all if after.
    #[must_use]
    pub fn resume(mut self, state: &State) -> Self {
        self.resume = Some(*state);
        self
    }

    /// Receives warnings in place of standard error. Those of bad records come on the caller's
    /// thread, and those about the cache folder on any.
    #[must_use]
    pub fn on_warning(mut self, handler: impl Fn(&str) + Send + Sync + 'static) -> Self {
        self.on_warning = Some(Arc::new(handler));
        self
    }

    pub(crate) fn context(&self) -> Context {
        Context { on_warning: self.on_warning.clone(), cancel: None }
    }

    pub(crate) fn thread_count(&self) -> Result<usize> {
        let threads = self.threads.unwrap_or_else(|| system::default_threads().min(MAX_THREADS));
        ensure(
            (1..=MAX_THREADS).contains(&threads),
            format_args!("threads must be from 1 to {MAX_THREADS}, not {threads}"),
        )?;
        Ok(threads)
    }

    pub(crate) fn memory_cap(&self) -> usize {
        let stated = self.memory.map(|cap| cap.try_into().unwrap_or(usize::MAX));
        stated.unwrap_or_else(|| system::memory_share() / 2)
    }

    /// What the sample cache may hold, if it is on.
    pub(crate) fn cache_limit(&self) -> Option<usize> {
        let stated = self.cache.filter(|&bytes| bytes > 0)?.try_into().unwrap_or(usize::MAX);
        let most = limit_for_all();
        if stated > most {
            warn(&format!(
                "a cache of {} would leave this process too little memory, so it is cut to {}, \
                 which is the most for all of its caches together; ask for less",
                text::bytes(stated),
                text::bytes_at_most(most)
            ));
        }
        Some(stated.min(most))
    }

    pub(super) fn resources(&self) -> Result<Resources> {
        Ok(Resources {
            cap: self.memory_cap(),
            workers: self.thread_count()?,
            cores: system::cores(),
            descriptors: infeed_storage::descriptor_limit().try_into().unwrap_or(usize::MAX),
            prefetch: self.prefetch,
        })
    }

    /// This host's rows of the global batch.
    pub(crate) fn host_rows(&self, spec: &Spec, group_size: usize) -> Result<Rows> {
        let Some(rows) = &self.rows else {
            return Ok(Rows::new([self.host_slice(spec, group_size)?]));
        };
        let edges = || rows.iter().flat_map(|range| [range.start, range.end]);
        ensure(
            !rows.is_empty()
                && !rows.iter().any(Range::is_empty)
                && edges().chain([spec.batch_size]).is_sorted(),
            format_args!(
                "the rows {rows:?} are not rising parts of a batch of {}",
                spec.batch_size
            ),
        )?;
        ensure(
            edges().all(|row| row.is_multiple_of(group_size)),
            format_args!(
                "this host's devices hold the rows {rows:?}, which split a mixing group of \
                 {group_size}; use a larger batch or smaller groups"
            ),
        )?;
        Ok(Rows::new(rows.iter().cloned()))
    }

    /// This host, if it takes an even share of the padded batch.
    pub(crate) fn remainder_host(&self) -> Option<(usize, usize)> {
        self.host.filter(|_| self.spreads_remainder && self.rows.is_none())
    }

    fn host_slice(&self, spec: &Spec, group_size: usize) -> Result<Range<usize>> {
        let batch_size = spec.batch_size;
        let (index, count) = match (self.host, system::launcher()) {
            (Some(host), _) => host,
            (None, None) => (0, 1),
            (None, Some((variable, count))) => {
                return Err(Error::spec(format!(
                    "{variable} shows that this is one of {count} processes, and each would load \
                     the same data; pass host=(rank, {count}), or host=(0, 1) if that is meant"
                )));
            }
        };
        ensure(
            index < count,
            format_args!("there is no host {index} of {count}: hosts count from 0"),
        )?;
        ensure(
            batch_size.is_multiple_of(count),
            format_args!(
                "{count} hosts cannot share a batch of {batch_size} equally; batch_size counts all \
                 hosts' samples, so make it a multiple of {count}"
            ),
        )?;
        let blocks = spec.shuffle.blocks().filter(|_| spec.pack.is_none());
        let lanes = blocks.map_or(count, |blocks| blocks.lane_count(batch_size));
        ensure(
            lanes.is_multiple_of(count),
            format_args!(
                "{count} hosts cannot share the block shuffle's {lanes} lanes equally; make lanes a \
                 multiple of {count}, and of any number of hosts that the run may resume on"
            ),
        )?;
        let share = batch_size / count;
        ensure(
            share.is_multiple_of(group_size),
            format_args!(
                "each of {count} hosts would get {share} samples, which splits a mixing group of \
                 {group_size}; use fewer hosts, a larger batch or smaller groups"
            ),
        )?;
        Ok(index * share..(index + 1) * share)
    }

    /// The steps to load.
    pub(crate) fn steps(&self, spec: &Spec, order: &Order) -> Result<Range<u64>> {
        let start_of = |epoch: u64| epoch.saturating_mul(order.steps_per_epoch());
        let steps = match self.epoch {
            Some(epoch) => start_of(epoch)..start_of(epoch.saturating_add(1)),
            None => 0..spec.epochs.map_or(u64::MAX, start_of),
        };
        ensure(!steps.is_empty(), "that epoch is beyond the last step that can be counted")?;
        let Some(state) = &self.resume else { return Ok(steps) };
        state.check_against(&order.state_before(0))?;
        ensure(
            self.epoch.is_some() || state.step() <= steps.end,
            format_args!(
                "the state is in epoch {0}, past the pipeline's last; raise epochs, or pass \
                 epoch={0} with it",
                state.epoch()
            ),
        )?;
        Ok(state.step().clamp(steps.start, steps.end)..steps.end)
    }
}

impl fmt::Debug for LoadOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("LoadOptions")
            .field("host", &self.host)
            .field("threads", &self.threads)
            .field("memory", &self.memory)
            .field("prefetch", &self.prefetch)
            .field("io", &self.io)
            .field("disk_cache", &self.disk_cache)
            .field("cache", &self.cache)
            .field("epoch", &self.epoch)
            .field("resume", &self.resume)
            .finish_non_exhaustive()
    }
}
