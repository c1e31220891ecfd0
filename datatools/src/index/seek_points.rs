//! One pass over a dataset that leaves seek points for its JPEGs.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use infeed_codec::{Decoder, Format, Options, Request};
use infeed_engine::{Error, ErrorKind, Result};
use infeed_formats::{Example, Feature, Fetched, OpenOptions, SeekStore, ShardInfo, ShardSet};
use infeed_runtime::map_in_parallel;
use infeed_tensor::{Rect, Size};

use super::{IndexedFeature, MOST_PROBLEMS, check_writable};
use crate::control::Meter;

/// The records of each shard that are looked at to find the features with JPEGs.
const SAMPLED: u64 = 16;
/// The records that a thread takes at a time.
const RUN: u64 = 64;
/// The runs that are shared out at a time, which keeps memory flat on any dataset.
const RUNS_PER_ROUND: u64 = 4096;

pub struct Pass<'a> {
    set: &'a ShardSet,
    stores: Vec<(String, SeekStore)>,
}

/// What some records held.
pub struct Tally {
    pub features: Vec<IndexedFeature>,
    pub bad_records: u64,
    pub problems: Vec<Error>,
}

impl Tally {
    fn add(&mut self, other: Self) {
        for (sum, part) in self.features.iter_mut().zip(other.features) {
            sum.jpegs += part.jpegs;
            sum.seekable += part.seekable;
            sum.created += part.created;
        }
        self.bad_records += other.bad_records;
        self.problems.extend(other.problems);
        self.problems.truncate(MOST_PROBLEMS);
    }
}

impl<'a> Pass<'a> {
    /// A pass for the `named` features, or else for those that hold JPEGs.
    pub fn new(set: &'a Arc<ShardSet>, named: &[String], threads: usize) -> Result<Self> {
        let samples = map_in_parallel(set.shards(), threads, |shard| sample_features(set, shard))?;
        let mut seen = BTreeMap::new();
        for (name, is_jpeg) in samples.into_iter().flatten() {
            *seen.entry(name).or_default() |= is_jpeg;
        }
        if let Some(name) = named.iter().find(|&name| !seen.contains_key(name)) {
            let (first, present) = (set.shards()[0].path().display(), Vec::from_iter(seen.keys()));
            let message = format_args!(
                "{first}: there is no feature {name:?} (the records have {present:?}); name one of \
                 those, or none to have the JPEGs found"
            );
            return Err(Error::new(ErrorKind::Spec, message));
        }
        seen.retain(|name, is_jpeg| if named.is_empty() { *is_jpeg } else { named.contains(name) });
        let stores = seen.into_keys().map(|name| (name.clone(), SeekStore::open(set, &name)));
        Ok(Self { set, stores: stores.collect() })
    }

    pub fn run(&self, threads: usize, meter: &Meter) -> Result<Tally> {
        let mut total = self.empty_tally();
        for round in split(0..self.set.len(), RUN * RUNS_PER_ROUND) {
            let runs: Vec<_> = split(round, RUN).collect();
            let tallies = map_in_parallel(&runs, threads, |ids| {
                let tally = self.visit_run(ids.clone())?;
                meter.advance(ids.end - ids.start)?;
                check_writable(self.set.cache()).map(|()| tally)
            })?;
            tallies.into_iter().for_each(|tally| total.add(tally));
        }
        Ok(total)
    }

    /// Writes the seek points beside the shards, and returns the files.
    pub fn export(&self) -> Result<Vec<PathBuf>> {
        let files = self.stores.iter().map(|(_, store)| store.export().map_err(Error::storage));
        Ok(files.collect::<Result<Vec<_>>>()?.concat())
    }

    fn empty_tally(&self) -> Tally {
        let names = self.stores.iter().map(|(name, _)| name.clone());
        let features = names.map(|name| IndexedFeature { name, ..Default::default() }).collect();
        Tally { features, bad_records: 0, problems: Vec::new() }
    }

    fn visit_run(&self, ids: Range<u64>) -> Result<Tally> {
        let (mut tally, mut decoder) = (self.empty_tally(), Decoder::new());
        // With no JPEGs to look for, only lost spans are visited, which have no length.
        let longest =
            if self.stores.is_empty() { 0 } else { OpenOptions::DEFAULT_MAX_RECORD_BYTES };
        let ids = ids.filter(|&id| self.set.record_len(id) <= longest);
        for (id, fetched) in ids.clone().zip(self.set.fetch_all(ids)) {
            let fetched = fetched.map_err(Error::storage);
            match fetched.and_then(|it| self.visit(id, &it, &mut decoder, &mut tally.features)) {
                Err(problem) if problem.kind() == ErrorKind::Data => {
                    tally.bad_records += 1;
                    tally.problems.push(problem);
                }
                result => result?,
            }
        }
        Ok(tally)
    }

    fn visit(
        &self,
        id: u64,
        fetched: &Fetched,
        decoder: &mut Decoder,
        counts: &mut [IndexedFeature],
    ) -> Result<()> {
        let payload = fetched.payload().map_err(Error::storage)?;
        let Ok(example) = Example::parse(&payload) else {
            return Ok(());
        };
        for ((name, store), count) in self.stores.iter().zip(counts) {
            let Some(jpeg) = example.get(name).and_then(only_jpeg) else { continue };
            let broken = |cause| {
                let place = self.set.place(id);
                Error::new(ErrorKind::Data, format_args!("{place}: feature {name:?}: {cause}"))
            };
            count.jpegs += 1;
            let encoded = decoder.open(jpeg, Options::default()).map_err(broken)?;
            if !encoded.uses_seek_points() {
                continue;
            }
            // Any region gives all the seek points, or checks those that are stored.
            let stored = store.get(fetched.location());
            let corner = Request::new(Rect::whole(Size::new(1, 1)));
            let request = Request { seek_points: stored.as_deref(), ..corner };
            let created = encoded.decode(&request).map_err(broken)?.new_seek_points;
            if let Some(points) = created {
                store.put([(fetched.location(), points)]);
                count.created += 1;
            }
            count.seekable += u64::from(created.is_some() || stored.is_some());
        }
        Ok(())
    }
}

/// The features of some evenly spread records, and whether each held a JPEG.
fn sample_features(set: &ShardSet, shard: &ShardInfo) -> Result<BTreeSet<(String, bool)>> {
    let mut seen = BTreeSet::new();
    let count = shard.records().min(SAMPLED);
    for id in (0..count).map(|i| shard.first_record() + i * shard.records() / count) {
        let fetched = fetch(set, id)?;
        let payload = fetched.as_ref().and_then(|fetched| fetched.payload().ok());
        let example = payload.as_ref().and_then(|payload| Example::parse(payload).ok());
        for (name, feature) in example.iter().flat_map(Example::iter) {
            seen.insert((name.to_owned(), only_jpeg(feature).is_some()));
        }
    }
    Ok(seen)
}

/// A record, unless it is so large that only a pipeline with a raised limit would read it.
fn fetch(set: &ShardSet, id: u64) -> Result<Option<Fetched<'_>>> {
    let is_usual = set.record_len(id) <= OpenOptions::DEFAULT_MAX_RECORD_BYTES;
    is_usual.then(|| set.fetch(id).map_err(Error::storage)).transpose()
}

fn only_jpeg(feature: Feature<'_>) -> Option<&[u8]> {
    let is_jpeg = |bytes: &&[u8]| Format::of(bytes) == Some(Format::Jpeg);
    feature.bytes().next().filter(is_jpeg).filter(|_| feature.len() == 1)
}

fn split(ids: Range<u64>, len: u64) -> impl Iterator<Item = Range<u64>> {
    ids.clone().step_by(len as usize).map(move |start| start..ids.end.min(start + len))
}
