//! One number for each record, by which batches are made: its tokens, or its image's ratio.
//!
//! A shard's column is a little-endian `u32` for each record. It is kept in the cache, and may be
//! put beside the shard.

use std::ops::Range;
use std::path::PathBuf;

use infeed_augment::Key;
use infeed_formats::{Fetched, ShardInfo};
use infeed_runtime::{Thousands, for_each_in_order, map_in_parallel};
use infeed_storage::Kind;

use super::scan::{in_parts, with_features};
use super::{Features, Names, Records};
use crate::{Error, ErrorKind, Result};

/// The size of a record that cannot be measured.
pub(crate) const UNKNOWN_SIZE: u32 = u32::MAX;

/// A way to find a record's size.
pub(crate) trait Measure: Sync {
    /// What one thread reuses from record to record.
    type Scratch: Default;

    /// The feature that it looks at.
    fn feature(&self) -> &str;
    /// A digest of all else that decides the size. Stored columns depend on it.
    fn key(&self) -> Key;
    fn size(&self, features: &Features, scratch: &mut Self::Scratch) -> Result<u32>;
}

/// Where one shard's column is kept.
struct Column<'a> {
    shard: &'a ShardInfo,
    measure: u64,
}

impl Column<'_> {
    /// Damage to a payload leaves the fingerprint as it was, so the file's version counts too.
    fn cache_key(&self) -> u64 {
        Key::new(self.key_beside()).with(self.shard.version()).bits()
    }

    /// A copy of the shard has another version.
    fn key_beside(&self) -> u64 {
        Key::new(self.shard.fingerprint()).with(self.measure).bits()
    }

    fn suffix(&self) -> String {
        format!(".{:016x}.{}", self.measure, Kind::Sizes.folder())
    }
}

impl Records {
    /// The size of each record by id, from the cache, from beside the shards, or else measured now.
    /// It is 0 in shards of which no record is chosen.
    pub(crate) fn sizes(&self, measure: &impl Measure, threads: usize) -> Result<Vec<u32>> {
        self.find_sizes(measure, threads, |column| {
            column.shard.source().file().blob_beside(&column.suffix(), column.key_beside())
        })
    }

    /// Leaves the sizes in the cache, and beside the shards if asked. Returns the files there.
    pub(crate) fn index_sizes(
        &self,
        measure: &impl Measure,
        threads: usize,
        beside: bool,
    ) -> Result<Vec<PathBuf>> {
        // What lies beside the shards is not trusted here, so that it can be replaced.
        let sizes = self.find_sizes(measure, threads, |_| None)?;
        let columns = if beside { self.columns(measure) } else { Vec::new() };
        let mut files = map_in_parallel(&columns, self.shards.threads_for(1), |column| {
            let (file, bytes) = (column.shard.source().file(), encode(&sizes[span(column.shard)]));
            file.export_blob(&column.suffix(), column.key_beside(), &bytes).map_err(Error::storage)
        })?;
        files.sort();
        files.dedup();
        Ok(files)
    }

    /// Measures one record afresh.
    pub(crate) fn size_of<M: Measure>(&self, measure: &M, id: u64) -> Result<u32> {
        let fetched = self.shards.fetch(id).map_err(Error::storage)?;
        self.measure(measure, &fetched, &mut M::Scratch::default())
    }

    fn columns<'a>(&'a self, measure: &impl Measure) -> Vec<Column<'a>> {
        let is_read =
            |it: &ShardInfo| self.chosen().rank(it.ids().start) < self.chosen().rank(it.ids().end);
        let shards = self.shards.shards().iter().enumerate().filter(|(_, shard)| is_read(shard));
        let column = |(at, shard): (usize, &'a ShardInfo)| {
            let key = Names::of(&self.names, at)
                .stored_names(measure.feature())
                .fold(measure.key(), Key::named);
            let additions = Some(shard.source().additions()).filter(|&digest| digest != 0);
            let measure = additions.into_iter().fold(key, Key::with);
            Column { shard, measure: measure.bits() }
        };
        shards.map(column).collect()
    }

    fn find_sizes(
        &self,
        measure: &impl Measure,
        threads: usize,
        beside: impl Fn(&Column) -> Option<Vec<u8>> + Sync,
    ) -> Result<Vec<u32>> {
        let (set, columns) = (&*self.shards, self.columns(measure));
        let (mut sizes, mut lacking) = (vec![0; set.len() as usize], Vec::new());
        let find = |(): &mut (), at: usize| {
            let column = &columns[at];
            let stored = match set.cache().load(Kind::Sizes, column.cache_key()) {
                Some(cached) if !cached.as_chunks().0.contains(&UNKNOWN_SIZE.to_le_bytes()) => {
                    Some(cached)
                }
                // Those beside the shard may be from before it was damaged.
                cached => beside(column).or(cached),
            };
            Error::if_cancelled().map(|()| (column, stored))
        };
        for_each_in_order(columns.len(), set.threads_for(1), find, |(column, stored)| {
            let sizes = &mut sizes[span(column.shard)];
            match stored.filter(|bytes| bytes.len() == size_of_val(sizes)) {
                Some(bytes) => decode(&bytes, sizes),
                None => lacking.push(column),
            }
            Ok(())
        })?;

        let shards: Vec<_> = lacking.iter().map(|column| column.shard).collect();
        let read = |_, ids: Range<u64>| Ok((ids.start as usize, self.measure_all(measure, ids)?));
        let describe = |done, total| {
            format!("measuring records, once: {} of {}", Thousands(done), Thousands(total))
        };
        in_parts((set, &shards), describe, threads, read, |at, (start, found), is_last| {
            sizes[start..][..found.len()].copy_from_slice(&found);
            if is_last {
                let column = encode(&sizes[span(shards[at])]);
                set.cache().store(Kind::Sizes, lacking[at].cache_key(), &column);
            }
        })?;
        Ok(sizes)
    }

    fn measure_all<M: Measure>(&self, measure: &M, ids: Range<u64>) -> Result<Vec<u32>> {
        let mut scratch = M::Scratch::default();
        let sizes = self.shards.fetch_all(ids).map(|fetched| {
            Error::if_cancelled()?;
            let fetched = fetched.map_err(Error::storage);
            match fetched.and_then(|it| self.measure(measure, &it, &mut scratch)) {
                Err(error) if error.kind() == ErrorKind::Data => Ok(UNKNOWN_SIZE),
                size => size,
            }
        });
        sizes.collect()
    }

    fn measure<M: Measure>(
        &self,
        measure: &M,
        fetched: &Fetched,
        scratch: &mut M::Scratch,
    ) -> Result<u32> {
        let (names, id) = (Names::of(&self.names, fetched.location().shard), fetched.location().id);
        with_features(&self.shards, fetched, names, |features| measure.size(features, scratch))?
            .map_err(|error| error.at(self.shards.place(id)))
    }
}

fn span(shard: &ShardInfo) -> Range<usize> {
    shard.ids().start as usize..shard.ids().end as usize
}

fn encode(sizes: &[u32]) -> Vec<u8> {
    sizes.iter().flat_map(|size| size.to_le_bytes()).collect()
}

fn decode(bytes: &[u8], sizes: &mut [u32]) {
    sizes
        .iter_mut()
        .zip(bytes.as_chunks().0)
        .for_each(|(size, &it)| *size = u32::from_le_bytes(it));
}
