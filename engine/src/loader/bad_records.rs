//! The tally of records that were masked or substituted.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::path::PathBuf;

use infeed_formats::Place;
use infeed_runtime::{Thousands, warn};
use serde::Serialize;

use crate::spec::Spec;
use crate::{Error, OnError, Result};

/// Later bad records are in the report only, so that they cannot flood a log.
const MOST_WARNINGS: usize = 10;

/// A record that a loader could not use.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct BadRecord {
    /// The record's number over all shards, as in [`Batch::ids`](crate::Batch::ids).
    pub id: u64,
    /// Its shard.
    pub path: PathBuf,
    /// Its number in the shard, from 0.
    pub record: u64,
    /// Its first byte in the shard, once inflated.
    pub offset: u64,
    /// The step at which it first failed.
    pub step: u64,
    /// The error that it would have caused.
    pub cause: String,
}

impl BadRecord {
    pub(super) fn new(id: u64, place: &Place, step: u64, error: &Error) -> Self {
        let (path, cause) = (place.path.to_path_buf(), error.to_string());
        Self { id, path, record: place.record, offset: place.offset, step, cause }
    }
}

#[derive(Default)]
pub(super) struct Tally {
    records: BTreeMap<u64, BadRecord>,
    epoch: u64,
    /// In this epoch. A record that is drawn twice counts twice.
    failures: u64,
}

impl Tally {
    /// Counts a bad record of a batch that is being delivered, and gives up if there are too many.
    /// This host has `share` of an epoch's samples, and mosaics and repeats read each `times` over.
    pub(super) fn add(
        &mut self,
        (bad, is_start): (BadRecord, bool),
        epoch: u64,
        spec: &Spec,
        (share, times): (f64, usize),
    ) -> Result<()> {
        if epoch != self.epoch {
            (self.epoch, self.failures) = (epoch, 0);
        }
        self.failures += u64::from(is_start);
        let (cause, known) = (bad.cause.clone(), self.records.len());
        if let Entry::Vacant(new) = self.records.entry(bad.id) {
            new.insert(bad);
            let done = if spec.on_error == OnError::Mask { "masked" } else { "replaced" };
            match known {
                0..MOST_WARNINGS => warn(&format!("{done} a bad record: {cause}")),
                MOST_WARNINGS => warn("more records are bad; loader.bad_records() lists them"),
                _ => {}
            }
        }
        let (limits, failures) = (&spec.limits, self.failures / times as u64);
        if failures > limits.max_bad_records && failures as f64 > limits.max_bad_fraction * share {
            return Err(Error::data(format!(
                "giving up: {} records were bad in epoch {epoch}, more than max_bad_records={} and \
                 max_bad_fraction={} allow; mend the data or raise either. The last: {cause}",
                Thousands(failures),
                limits.max_bad_records,
                limits.max_bad_fraction,
            )));
        }
        Ok(())
    }

    pub(super) fn report(&self) -> Vec<BadRecord> {
        self.records.values().cloned().collect()
    }
}
