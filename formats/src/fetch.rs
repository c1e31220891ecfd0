//! Reading records on the caller's own thread, for tools and selections.

use std::borrow::Cow;
use std::iter;
use std::sync::{Arc, OnceLock};

use infeed_storage::{Error, IoMode, Result, try_copy};

use crate::reader::{copied, neighbours};
use crate::{Location, Record, RecordSource, ShardSet};

/// How much [`ShardSet::fetch_all`] holds at a time.
const STRETCH_BYTES: u64 = 2 << 20;

/// A copy of a record, which nothing that happens to its shard can change.
pub struct Fetched<'a> {
    source: &'a dyn RecordSource,
    record: Record,
    /// Fetched if the checks of a remote record fail, since it may have been harmed on its way.
    second_copy: OnceLock<Result<Vec<u8>>>,
}

impl Fetched<'_> {
    /// The payload, once its checks hold. Each call checks anew.
    pub fn payload(&self) -> Result<Cow<'_, [u8]>> {
        self.record.payload(self.source).map_or_else(|| self.try_again(), Ok)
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
    fn try_again(&self) -> Result<Cow<'_, [u8]>> {
        let (source, location) = (self.source, self.location());
        if !source.object().access(IoMode::Read).is_remote {
            return Err(source.explain(location.number, &self.record.bytes));
        }
        let fetch = || match Arc::clone(source.object()).read(vec![location.piece()])() {
            Ok(mut pieces) => Ok(pieces.remove(0)),
            Err(error) => Err(location.unreadable(source, &error)),
        };
        let bytes = self.second_copy.get_or_init(fetch).as_ref().map_err(Error::clone)?;
        source.payload(location.number, bytes).ok_or_else(|| source.explain(location.number, bytes))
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
        let fetched = |record: Record| Fetched {
            source: self.source_of(&record.location),
            record,
            second_copy: OnceLock::new(),
        };
        records.into_iter().map(|(_, record)| record.map(fetched)).collect()
    }
}
