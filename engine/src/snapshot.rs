//! A pipeline's dataset, opened once for any number of loaders, lengths and states.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use infeed_augment::Key;
use infeed_formats::{SeekStore, ShardInfo};
use infeed_runtime::map_in_parallel;
use infeed_storage::Kind;

use crate::sample::Recipe;
use crate::spec::Spec;
use crate::{Error, ErrorKind, OnError, Records, Result};

/// When bad records are tolerated, a shard is refused only if this many in a row do not fit.
const TOLERANT_TRIES: u64 = 16;

pub(crate) struct Snapshot {
    pub(crate) spec: Arc<Spec>,
    pub(crate) recipe: Arc<Recipe>,
    pub(crate) records: Records,
    /// The stored names of the features whose JPEGs have seek points, sorted.
    pub(crate) seek_features: Vec<String>,
    /// One for each of those.
    seek_stores: OnceLock<Arc<[SeekStore]>>,
    fits_fields: AtomicBool,
}

impl Snapshot {
    pub(crate) fn new(spec: &Arc<Spec>, recipe: &Arc<Recipe>, records: Records) -> Self {
        let stored = |name| records.names().iter().map(move |it| it.stored_name(name).to_owned());
        let mut seek_features: Vec<_> = recipe.seekable_features().flat_map(stored).collect();
        seek_features.sort();
        seek_features.dedup();
        let (spec, recipe) = (Arc::clone(spec), Arc::clone(recipe));
        Self {
            spec,
            recipe,
            records,
            seek_features,
            seek_stores: OnceLock::new(),
            fits_fields: false.into(),
        }
    }

    pub(crate) fn seek_stores(&self) -> &Arc<[SeekStore]> {
        let open = |feature: &String| SeekStore::open(self.records.shards(), feature);
        self.seek_stores.get_or_init(|| self.seek_features.iter().map(open).collect())
    }

    /// Checks the start of every shard against the fields, so that a shard with other features
    /// fails now and not hours into the run.
    pub(crate) fn check_features(&self, threads: usize) -> Result<()> {
        if self.fits_fields.load(Relaxed) {
            return Ok(());
        }
        let (Spec { dataset, fields, on_error, .. }, shards) = (&*self.spec, self.records.shards());
        // A custom op cannot be described, so its pipeline is checked at every opening.
        let key = serde_json::to_vec(&(dataset, fields, on_error)).ok().map(|described| {
            Key::new(shards.fingerprint())
                .with(self.records.selection_digest())
                .named(described)
                .bits()
        });
        if key.and_then(|key| shards.cache().load(Kind::Checked, key)).is_none() {
            map_in_parallel(shards.shards(), shards.threads_for(threads), |it| {
                self.check_shard(it)
            })?;
            key.inspect(|&key| shards.cache().store(Kind::Checked, key, &[]));
        }
        self.fits_fields.store(true, Relaxed);
        Ok(())
    }

    fn check_shard(&self, shard: &ShardInfo) -> Result<()> {
        let tries = if self.spec.on_error == OnError::Fail { 1 } else { TOLERANT_TRIES };
        let chosen = self.records.chosen();
        let (start, end) = (chosen.rank(shard.ids().start), chosen.rank(shard.ids().end));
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
    }

    /// Why a record does not fit the fields. Damage is left for its own step to report.
    fn misfit(&self, id: u64) -> Result<Option<Error>> {
        let shards = self.records.shards();
        let checked = shards.fetch(id).and_then(|fetched| {
            let payload = fetched.payload()?;
            let features = self.records.features(fetched.location().shard, &payload);
            Ok(features.and_then(|features| self.recipe.check_features(&features)).err())
        });
        match checked.map_err(Error::storage) {
            Ok(misfit) => Ok(misfit.map(|error| error.at(shards.place(id)))),
            Err(error) if error.kind() == ErrorKind::Data => Ok(None),
            Err(error) => Err(error),
        }
    }
}
