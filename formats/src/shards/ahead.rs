//! Reading records that are known to be needed, in as few requests as their places allow.

use std::sync::Arc;

use super::checkpoints::SPACING;
use super::fetch::Fetched;
use super::mirror::Mirror;
use super::run::Run;
use super::shard::{Access, Shard};
use super::{IoMode, ShardSet};
use crate::error::Result;
use crate::tfrecord::inflating::INFLATING_BYTES;
use crate::tfrecord::scan::{Content, Span};
use crate::{Cache, SeekStore};

/// A longer request would gain little, and keep its first record waiting for its last.
const LONGEST_RUN: u64 = 8 << 20;

/// Starts reads of a dataset.
pub struct ReadAhead<'a> {
    set: &'a ShardSet,
    mode: IoMode,
    seek_stores: Vec<Arc<SeekStore>>,
    mirrors: Vec<Option<Mirror>>,
}

/// A record that is on its way.
pub struct Promise(Awaited);

enum Awaited {
    InRun(Arc<Run>, usize),
    /// A lost span, or a record whose index is gone.
    Settled(Result<Fetched>),
}

impl Promise {
    /// Blocks until the record is in memory, reading its run if no other thread has begun to.
    pub fn wait(self) -> Result<Fetched> {
        match self.0 {
            Awaited::InRun(run, index) => run.take(index),
            Awaited::Settled(fetched) => fetched,
        }
    }
}

impl<'a> ReadAhead<'a> {
    /// What a thread holds beside the records while it reads a compressed shard in place.
    pub const INFLATING_BYTES: usize = INFLATING_BYTES;

    /// Reads only records, and keeps none on disk.
    pub fn new(set: &'a ShardSet, mode: IoMode) -> Self {
        Self { set, mode, seek_stores: Vec::new(), mirrors: Vec::new() }
    }

    /// Also fetches the seek points that lie beside remote shards, into these stores.
    pub fn with_seek_points(self, seek_stores: Vec<Arc<SeekStore>>) -> Self {
        Self { seek_stores, ..self }
    }

    /// Keeps remote records in the cache, whose downloads may take `limit` bytes in all.
    pub fn with_disk_cache(self, cache: &Cache, limit: u64) -> Self {
        Self { mirrors: Mirror::of_each(self.set, cache, limit), ..self }
    }

    /// A promise for each id, and the runs that wait for a thread, the first needed first.
    pub fn start(&self, ids: &[u64]) -> (Vec<Promise>, Vec<Arc<Run>>) {
        let mut promises: Vec<_> = ids.iter().map(|_| None).collect();
        let mut wanted = Vec::with_capacity(ids.len());
        for (turn, &id) in ids.iter().enumerate() {
            let (position, record) = self.set.locate(id);
            let shard = &self.set.shards[position].shard;
            match shard.span(record) {
                Ok(span @ Span { content: Content::Record(_), .. }) => {
                    wanted.push(Wanted { id, turn, position, record, span });
                }
                lost => {
                    let fetched = lost.map(|span| Fetched::of(shard, record, span, None));
                    promises[turn] = Some(Awaited::Settled(fetched));
                }
            }
        }
        wanted.sort_unstable_by_key(|it| (it.id, it.turn));
        let mut groups = self.group(&wanted);
        groups.sort_by_cached_key(|group| group.iter().map(|it| it.turn).min());

        let mut waiting = Vec::new();
        for group in groups {
            let run = Arc::new(self.start_run(group));
            for (index, it) in group.iter().enumerate() {
                promises[it.turn] = Some(Awaited::InRun(Arc::clone(&run), index));
            }
            waiting.extend(run.needs_thread().then_some(run));
        }
        (promises.into_iter().flatten().map(Promise).collect(), waiting)
    }

    /// Splits sorted records into runs.
    fn group<'w>(&self, mut rest: &'w [Wanted]) -> Vec<&'w [Wanted]> {
        let mut groups = Vec::new();
        while let Some(first) = rest.first() {
            let widest_gap = widest_gap(&self.set.shards[first.position].shard);
            let follows = |pair: &&[Wanted]| {
                pair[1].position == first.position
                    && pair[1].span.end - first.span.start <= LONGEST_RUN
                    && pair[1]
                        .span
                        .start
                        .checked_sub(pair[0].span.end)
                        .is_some_and(|gap| gap <= widest_gap)
            };
            let (group, after) = rest.split_at(1 + rest.windows(2).take_while(follows).count());
            groups.push(group);
            rest = after;
        }
        groups
    }

    fn start_run(&self, group: &[Wanted]) -> Run {
        let position = group[0].position;
        let records = || group.iter().map(|it| (it.id, it.span.checksum()));
        let seek_points = self.seek_stores.iter().filter_map(|store| store.download(records()));
        Run::start(
            &self.set.shards[position].shard,
            group.iter().map(|it| (it.record, it.span)).collect(),
            self.mode,
            self.mirrors.get(position).cloned().flatten(),
            seek_points,
        )
    }
}

struct Wanted {
    id: u64,
    /// Its place among the ids asked for.
    turn: usize,
    position: usize,
    record: u64,
    span: Span,
}

/// A gap may be another host's, so it is read through only where starting again would cost more.
fn widest_gap(shard: &Shard) -> u64 {
    if matches!(shard.access, Access::Compressed(_)) { SPACING } else { 0 }
}
