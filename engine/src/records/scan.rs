//! Reading all the columns that a dataset's selections need, in one pass over each shard.

use std::collections::{BTreeSet, HashMap};
use std::ops::Range;

use infeed_augment::Key;
use infeed_formats::spliced::may_be_hole;
use infeed_formats::{Example, Fetched, ShardInfo, ShardSet};
use infeed_runtime::{Progress, Thousands, for_each_in_order};
use infeed_storage::Kind;

use super::cell::{CELL_BYTES, Cell};
use super::{Features, Names};
use crate::{Error, ErrorKind, Result};

/// A thread reads about this much of a shard at a time, so that one large shard keeps all busy.
const PART_BYTES: u64 = 16 << 20;
const MOST_PART_RECORDS: u64 = 1 << 16;

/// Encoded cells for each record of some shards, for some features under their stored names.
pub(super) struct Scanned(HashMap<u64, Vec<u8>>);

/// Some records of a shard, and the features that the cache lacks for it.
struct Part<'a> {
    shard: &'a ShardInfo,
    features: &'a [&'a str],
    ids: Range<u64>,
}

impl Scanned {
    /// Finds the `wanted` features of each shard in the cache, or reads them and leaves them there.
    pub(super) fn new(
        shards: &ShardSet,
        wanted: &[BTreeSet<&str>],
        threads: usize,
    ) -> Result<Self> {
        let (mut columns, mut lacking) = (HashMap::new(), HashMap::<_, (_, Vec<&str>)>::new());
        for (shard, features) in shards.shards().iter().zip(wanted) {
            for &feature in features {
                // Parts of a mixture may share a shard, which is read once for them all.
                columns.entry(key(shard, feature)).or_insert_with_key(|&column| {
                    let len = shard.records() as usize * CELL_BYTES;
                    let cached =
                        shards.cache().load(Kind::Column, column).filter(|it| it.len() == len);
                    cached.unwrap_or_else(|| {
                        lacking
                            .entry(key(shard, ""))
                            .or_insert((shard, Vec::new()))
                            .1
                            .push(feature);
                        Vec::with_capacity(len)
                    })
                });
            }
        }
        let (lacking, features): (Vec<_>, Vec<_>) = lacking.into_values().unzip();
        let read =
            |at: usize, ids| Part { shard: lacking[at], features: &features[at], ids }.read(shards);
        let describe = |done, total| {
            let (done, total) = (Thousands(done), Thousands(total));
            format!("reading features for a selection, once: {done} of {total} records")
        };
        in_parts((shards, &lacking), describe, threads, read, |at, cells, is_last| {
            for (feature, cells) in features[at].iter().zip(cells) {
                let key = key(lacking[at], feature);
                let column = columns.entry(key).or_default();
                column.extend(cells);
                if is_last {
                    shards.cache().store(Kind::Column, key, column);
                }
            }
        })?;
        Ok(Self(columns))
    }

    /// A column that was wanted.
    pub(super) fn column(&self, shard: &ShardInfo, feature: &str) -> &[[u8; CELL_BYTES]] {
        self.0[&key(shard, feature)].as_chunks().0
    }
}

impl Part<'_> {
    /// Spares reading images where the source keeps the other features apart from them.
    fn read_outlines(&self) -> Option<Vec<Vec<u8>>> {
        let mut columns = vec![Vec::new(); self.features.len()];
        for id in self.ids.clone() {
            let outline = self.shard.source().outline(id - self.shard.first_record())?;
            let example = Example::parse(&outline).ok()?;
            for (column, feature) in
                columns.iter_mut().zip(self.features.iter().map(|it| example.get(it)))
            {
                if may_be_hole(feature) {
                    return None;
                }
                column.extend(Cell::of(feature).encode());
            }
        }
        Some(columns)
    }

    fn read(&self, shards: &ShardSet) -> Result<Vec<Vec<u8>>> {
        Error::if_cancelled()?;
        if let Some(columns) = self.read_outlines() {
            return Ok(columns);
        }
        let (mut columns, stored_names) = (vec![Vec::new(); self.features.len()], Names::new(0..0));
        for fetched in shards.fetch_all(self.ids.clone()) {
            Error::if_cancelled()?;
            let push = |features: &Features| {
                for (column, name) in columns.iter_mut().zip(self.features) {
                    column.extend(Cell::of(features.get(name)).encode());
                }
            };
            match with_features(shards, &fetched.map_err(Error::storage)?, &stored_names, push) {
                Err(error) if error.kind() == ErrorKind::Data => {
                    columns.iter_mut().for_each(|column| column.extend(Cell::Unreadable.encode()));
                }
                outcome => outcome?,
            }
        }
        Ok(columns)
    }
}

/// Reads all records of some shards on several threads, and shows the progress. `read` and `keep`
/// get the shard's place in the list. `keep` gets its parts in order, and whether each is its last.
pub(super) fn in_parts<T: Send>(
    (set, shards): (&ShardSet, &[&ShardInfo]),
    describe: fn(u64, u64) -> String,
    threads: usize,
    read: impl Fn(usize, Range<u64>) -> Result<T> + Sync,
    mut keep: impl FnMut(usize, T, bool) + Send,
) -> Result<()> {
    let part_len = (PART_BYTES / set.mean_record().max(1)).clamp(1, MOST_PART_RECORDS);
    let mut parts = Vec::new();
    for (at, shard) in shards.iter().enumerate() {
        let part = |start: u64| (at, start..shard.ids().end.min(start + part_len));
        parts.extend(shard.ids().step_by(part_len as usize).map(part));
    }
    parts.sort_unstable_by_key(|(_, ids)| ids.start);

    let total = shards.iter().map(|shard| shard.records()).sum();
    let progress = Progress::on_stderr(total, describe);
    let read = |(): &mut (), index: usize| {
        let (at, ids) = &parts[index];
        Ok((*at, ids, read(*at, ids.clone())?))
    };
    for_each_in_order(parts.len(), set.threads_for(threads), read, |(at, ids, found)| {
        keep(at, found, ids.end == shards[at].ids().end);
        progress.advance(ids.end - ids.start);
        Ok(())
    })
}

/// Looks at a record's features, once its checksums hold.
pub(super) fn with_features<T>(
    shards: &ShardSet,
    fetched: &Fetched,
    names: &Names,
    read: impl FnOnce(&Features) -> T,
) -> Result<T> {
    let payload = fetched.payload().map_err(Error::storage)?;
    let features = Features::parse(&payload, names);
    Ok(read(&features.map_err(|error| error.at(shards.place(fetched.location().id)))?))
}

/// Damage to a payload leaves the fingerprint as it was, so the file's version counts too.
fn key(shard: &ShardInfo, feature: &str) -> u64 {
    Key::new(shard.fingerprint()).with(shard.version()).named(feature).bits()
}
