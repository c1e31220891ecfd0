//! What one loader is to make: fixed before its threads start, and read by all of them.

use std::ops::Range;
use std::sync::Arc;

use infeed_augment::Key;
use infeed_formats::{IoMode, map_in_parallel};

use crate::order::{Order, Position};
use crate::records::{Features, Records, Source};
use crate::sample::{Recipe, SeekStores};
use crate::spec::Spec;
use crate::{Error, ErrorKind, OnError, Result};

/// The cache's name for the marks of datasets that passed [`Job::check_features`].
const CHECKED: &str = "checked-v1";

/// When bad records are tolerated, a shard is refused only if this many in a row do not fit.
const TOLERANT_TRIES: u64 = 16;

pub(crate) struct Job {
    pub(crate) spec: Arc<Spec>,
    pub(crate) recipe: Arc<Recipe>,
    pub(crate) records: Records,
    pub(crate) order: Order,
    pub(crate) seek_stores: SeekStores,
    pub(crate) steps: Range<u64>,
    /// This host's slots of the global batch.
    pub(crate) slots: Range<usize>,
    /// Whether records are ordered far ahead, because each read is slow.
    pub(crate) is_scouted: bool,
    /// Whether to note each slot's record and parameters.
    pub(crate) traced: bool,
}

impl Job {
    /// The position of one of this host's slots.
    pub(super) fn position(&self, step: u64, slot: usize) -> Position {
        self.order.position(step, self.slots.start + slot)
    }

    /// The records in some of this host's slots, up to any padding, and the budget that they take.
    pub(super) fn records_of(&self, step: u64, slots: Range<usize>) -> (Vec<u64>, usize) {
        let strings = slots.len() * self.recipe.string_overhead();
        let ids: Vec<_> =
            slots.map_while(|slot| self.order.record(self.position(step, slot))).collect();
        let bytes: usize =
            ids.iter().map(|&id| self.cost_of(self.records.shards().record_len(id))).sum();
        (ids, bytes + strings)
    }

    /// The memory that a fetched record takes. The scout adds its books, and seek points.
    pub(super) fn cost_of(&self, len: u64) -> usize {
        const BOOKS: u64 = 256;
        (if self.is_scouted { len + len / 16 + BOOKS } else { len }) as usize
    }

    pub(super) fn features<'a>(&'a self, id: u64, payload: &'a [u8]) -> Result<Features<'a>> {
        let source = match self.records.sources() {
            [only] => only,
            sources => Source::of(sources, self.records.shards().locate(id).0),
        };
        Features::parse(payload, source)
    }

    /// Checks the start of every shard against the fields, so that a shard with other features
    /// fails now and not hours into the run.
    pub(super) fn check_features(&self, threads: usize) -> Result<()> {
        let (shards, chosen, cache) =
            (self.records.shards(), self.records.chosen(), self.records.cache());
        let key = Key::new(shards.fingerprint()).with(self.records.selection_digest()).named(
            format!("{:?}", (&self.spec.fields, self.records.sources(), self.spec.on_error)),
        );
        if cache.load(CHECKED, key.bits()).is_some() {
            return Ok(());
        }
        let tries = if self.spec.on_error == OnError::Fail { 1 } else { TOLERANT_TRIES };
        map_in_parallel(shards.shards(), shards.threads_for(threads), |shard| {
            let start = chosen.rank(shard.first_record());
            let end = chosen.rank(shard.first_record() + shard.records());
            // Too few records cannot show whether the fields or the records are at fault.
            if end - start < tries {
                return Ok(());
            }
            let mut first_misfit = None;
            for index in start..start + tries {
                let Some(misfit) = self.misfit(chosen.get(index))? else { return Ok(()) };
                first_misfit.get_or_insert(misfit);
            }
            first_misfit.map_or(Ok(()), Err)
        })?;
        cache.store(CHECKED, key.bits(), &[]);
        Ok(())
    }

    /// Why a record does not fit the fields. Damage is left for its own step to report.
    fn misfit(&self, id: u64) -> Result<Option<Error>> {
        let shards = self.records.shards();
        let checked = shards.fetch(id, IoMode::Read).and_then(|fetched| {
            let features = self.features(id, fetched.payload()?);
            Ok(features.and_then(|features| self.recipe.check_features(&features)).err())
        });
        match checked.map_err(Error::storage) {
            Ok(misfit) => Ok(misfit.map(|error| error.at(shards.place(id)))),
            Err(error) if error.kind() == ErrorKind::Data => Ok(None),
            Err(error) => Err(error),
        }
    }
}
