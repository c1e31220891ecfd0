//! Reading records on the caller's own thread, for tools and selections.

use std::borrow::Cow;
use std::iter;
use std::sync::Arc;

use infeed_storage::{Error, IoMode, Result, try_copy};

use crate::reader::{copied, neighbours};
use crate::{Location, Record, RecordSource, ShardSet};

/// How much [`ShardSet::fetch_all`] holds at a time.
const STRETCH_BYTES: u64 = 2 << 20;

/// A copy of a record, which nothing that happens to its shard can change.
pub struct Fetched<'a> {
    source: &'a dyn RecordSource,
    record: Record,
}

impl Fetched<'_> {
    /// The payload, once its checks hold. Each call checks anew.
    pub fn payload(&self) -> Result<Cow<'_, [u8]>> {
        self.record.payload(self.source).ok_or_else(|| self.explain())
    }

    /// A copy of the [`payload`](Self::payload).
    pub fn to_vec(&self) -> Result<Vec<u8>> {
        try_copy(&self.payload()?).map_err(|error| self.location().unreadable(self.source, &error))
    }

    /// Where it came from.
    pub fn location(&self) -> &Location {
        &self.record.location
    }

    #[cold]
    fn explain(&self) -> Error {
        self.source.explain(self.location().number, &self.record.bytes)
    }
}

impl ShardSet {
    /// Blocks until a record's bytes are in memory. Damage is left for [`Fetched::payload`] to find.
    pub fn fetch(&self, id: u64) -> Result<Fetched<'_>> {
        self.fetch_together(&[id]).remove(0)
    }

    /// Reads records in turn, with neighbours in one read.
    pub fn fetch_all(
        &self,
        mut ids: impl Iterator<Item = u64>,
    ) -> impl Iterator<Item = Result<Fetched<'_>>> {
        let stretches = iter::from_fn(move || {
            let (mut stretch, mut bytes) = (Vec::new(), 0);
            while bytes < STRETCH_BYTES
                && let Some(id) = ids.next()
            {
                bytes += self.record_len(id).max(256);
                stretch.push(id);
            }
            (!stretch.is_empty()).then(|| self.fetch_together(&stretch))
        });
        stretches.flatten()
    }

    fn fetch_together(&self, ids: &[u64]) -> Vec<Result<Fetched<'_>>> {
        let (mut wanted, mut records) =
            (Vec::with_capacity(ids.len()), Vec::with_capacity(ids.len()));
        for (turn, &id) in ids.iter().enumerate() {
            match self.locate(id) {
                Ok(location) => wanted.push((turn, location)),
                Err(error) => records.push((turn, Err(error))),
            }
        }
        let object = |shard: usize| self.shards()[shard].source().object();
        let start = |group: Vec<(usize, Location)>| {
            let pieces = group.iter().map(|(_, location)| location.piece()).collect();
            (Arc::clone(object(group[0].1.shard)).read(pieces), group)
        };
        let groups = neighbours(wanted, |shard| object(shard).access(IoMode::Read).widest_gap);
        let started: Vec<_> = groups.into_iter().map(start).collect();
        records
            .extend(started.into_iter().flat_map(|(pending, group)| copied(self, group, pending)));
        records.sort_by_key(|(turn, _)| *turn);
        let fetched = |record: Record| Fetched { source: self.source_of(&record.location), record };
        records.into_iter().map(|(_, record)| record.map(fetched)).collect()
    }
}
