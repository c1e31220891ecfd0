//! A pipeline's dataset, opened once for any number of loaders, lengths and states.

mod ordering;

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use infeed_augment::Key;
use infeed_formats::{OpenOptions, SeekStore, ShardInfo};
use infeed_runtime::map_in_parallel;
use infeed_storage::Kind;

use crate::order::Order;
use crate::records::{LastChoice, Listing, Numbering, encodings, take_listing};
use crate::sample::{Recipe, in_field};
use crate::spec::Spec;
use crate::tokenizer::Encoder;
use crate::{Error, ErrorKind, OnError, Records, Result};

/// When bad records are tolerated, a shard is refused only if this many in a row do not fit.
const TOLERANT_TRIES: u64 = 16;

pub(crate) struct Snapshot {
    pub(crate) spec: Arc<Spec>,
    pub(crate) recipe: Arc<Recipe>,
    pub(crate) records: Records,
    /// For each `RecordIndex` field, its place among the tensors and its values.
    pub(crate) numberings: Vec<(usize, Numbering)>,
    /// One for each `Text` field.
    pub(crate) encoders: Vec<Encoder>,
    /// The stored names of the features whose JPEGs have seek points, sorted.
    pub(crate) seek_features: Vec<String>,
    /// One for each of those.
    seek_stores: OnceLock<Arc<[SeekStore]>>,
    shards_digest: OnceLock<u64>,
    fits_fields: AtomicBool,
    order: OnceLock<Arc<Order>>,
    met_unknown_size: AtomicBool,
    threads: usize,
}

impl Snapshot {
    /// Opens the pipeline's dataset and any that its fields name, as they are now or in a listing.
    pub(crate) fn open(
        spec: &Arc<Spec>,
        recipe: &Arc<Recipe>,
        mut listing: Option<Listing>,
        options: &OpenOptions,
        last: &LastChoice,
    ) -> Result<Self> {
        let encoders = recipe.open_encoders()?;
        let mut listed = |dataset| listing.as_mut().map(|rest| take_listing(rest, dataset));
        let records = Records::open(&spec.dataset, listed(&spec.dataset), options, last)?;
        let mut numberings = Vec::new();
        for (name, tensor, of) in recipe.index_fields() {
            let numbering = match of.filter(|&of| *of != spec.dataset) {
                None => Numbering::own(&records),
                Some(of) => Numbering::open((&spec.dataset, &records), of, listed(of), options)
                    .map_err(|error| in_field(name, error))?,
            };
            numberings.push((tensor, numbering));
        }
        let stored = |name| records.names().iter().map(move |it| it.stored_name(name).to_owned());
        let mut seek_features: Vec<_> = recipe.seekable_features().flat_map(stored).collect();
        seek_features.sort();
        seek_features.dedup();
        let (mut spec, recipe) = (Arc::clone(spec), Arc::clone(recipe));
        // No other record would fit a bad one's place in a packed row, which does without it.
        if spec.pack.is_some() && spec.on_error == OnError::Substitute {
            Arc::make_mut(&mut spec).on_error = OnError::Mask;
        }
        Ok(Self {
            spec,
            recipe,
            records,
            numberings,
            encoders,
            seek_features,
            seek_stores: OnceLock::new(),
            shards_digest: OnceLock::new(),
            fits_fields: false.into(),
            order: OnceLock::new(),
            met_unknown_size: false.into(),
            threads: options.threads,
        })
    }

    /// What another process needs to open the same shards.
    pub(crate) fn listing(&self) -> Listing {
        let others = self.numberings.iter().flat_map(|(_, numbering)| numbering.listing());
        self.records.listing().iter().chain(others).cloned().collect()
    }

    pub(crate) fn seek_stores(&self) -> &Arc<[SeekStore]> {
        let open = |feature: &String| SeekStore::open(self.records.shards(), feature);
        self.seek_stores.get_or_init(|| self.seek_features.iter().map(open).collect())
    }

    /// Equal for two snapshots of a pipeline only if each id names the same record in both,
    /// and their tokenizers are the same.
    pub(crate) fn shards_digest(&self) -> u64 {
        *self.shards_digest.get_or_init(|| {
            let counts = self.records.listing().iter().map(|paths| paths.len() as u64);
            let shards = self.records.shards().shards().iter();
            let files =
                shards.flat_map(|it| [it.fingerprint(), it.source().file().key(it.version())]);
            counts.chain(files).fold(Key::new(self.tokenizers_digest()), Key::with).bits()
        })
    }

    /// Of the contents of the fields' tokenizers, each counted once; 0 if there are none.
    fn tokenizers_digest(&self) -> u64 {
        let digests: BTreeSet<_> = self.encoders.iter().map(|encoder| encoder.digest).collect();
        digests.into_iter().fold(0, |all, digest| Key::new(all).with(digest).bits())
    }

    /// Checks the start of every shard against the fields, so that a shard with other features
    /// fails now and not hours into the run.
    pub(crate) fn check_features(&self, threads: usize) -> Result<()> {
        if self.fits_fields.load(Relaxed) {
            return Ok(());
        }
        let (Spec { dataset, fields, on_error, .. }, shards) = (&*self.spec, self.records.shards());
        for (schema, names) in self.records.encodings() {
            for (name, field) in fields {
                encodings::check(&field.0, &schema, names)
                    .map_err(|error| in_field(name, error))?;
            }
        }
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
