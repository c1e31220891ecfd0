//! The value that users build, save and load from.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;
use std::{fmt, fs};

use infeed_augment::Key;
use infeed_formats::OpenOptions;
use infeed_runtime::{count, warn};
use infeed_tensor::Array;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::batch::SEVERAL_SHAPES;
use crate::loader::LastCache;
use crate::order::{Batching, Order, Position};
use crate::plan::StepPlan;
use crate::records::{LastChoice, Listing};
use crate::sample::{Mixing, Recipe};
use crate::snapshot::Snapshot;
use crate::spec::{Spec, ensure};
use crate::{
    Batch, Dataset, Error, FieldShape, LoadOptions, Loader, Names, OnError, PipelineBuilder,
    Records, Result, Role, SampleInfo, State,
};

/// A validated description of a stream of batches. It has no threads and holds no files.
///
/// The global batch at a step depends only on the dataset, this description and that step.
#[derive(Clone)]
pub struct Pipeline {
    spec: Arc<Spec>,
    recipe: Arc<Recipe>,
    choice: Arc<LastChoice>,
    cache: Arc<LastCache>,
    loaded_from_start: Arc<AtomicBool>,
    /// The dataset, if this pipeline is pinned to one opening of it.
    snapshot: Option<Arc<Snapshot>>,
}

impl Pipeline {
    /// Starts describing a pipeline over a dataset.
    pub fn builder(dataset: Dataset) -> PipelineBuilder {
        PipelineBuilder::new(Spec::new(dataset))
    }

    /// A builder that starts from this pipeline, to make a variation of it.
    pub fn to_builder(&self) -> PipelineBuilder {
        PipelineBuilder::new(Spec::clone(&self.spec))
    }

    pub(crate) fn new(spec: Spec) -> Result<Self> {
        let recipe = Recipe::new(&spec)?.into();
        Ok(Self {
            spec: spec.into(),
            recipe,
            choice: Arc::default(),
            cache: Arc::default(),
            loaded_from_start: Arc::default(),
            snapshot: None,
        })
    }

    /// Reads a spec.
    pub fn from_toml(text: &str) -> Result<Self> {
        Self::new(Spec::from_toml(text)?)
    }

    /// Reads a spec from a file. Paths in it are relative to the working directory.
    pub fn from_file(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let bytes =
            fs::read(path).map_err(|error| Error::spec(format!("cannot read the spec: {error}")));
        let pipeline = bytes.and_then(|bytes| Self::from_toml(&crate::text::decode(&bytes)?));
        pipeline.map_err(|error| error.at(path.display()))
    }

    /// The spec as TOML. Only a custom op makes this fail.
    pub fn to_toml(&self) -> Result<String> {
        self.spec.to_toml()
    }

    /// The dataset.
    pub fn dataset(&self) -> &Dataset {
        &self.spec.dataset
    }

    /// The samples in a batch, over all hosts.
    pub fn batch_size(&self) -> usize {
        self.spec.batch_size
    }

    /// The number of epochs, or `None` if they never end.
    pub fn epochs(&self) -> Option<u64> {
        self.spec.epochs
    }

    /// The tensors of the global batch, known without reading any data.
    ///
    /// Under aspect buckets it warns and gives the first's; see [`possible_shapes`](Self::possible_shapes).
    pub fn shapes(&self) -> &[FieldShape] {
        if self.recipe.buckets().count() > 1 {
            warn(SEVERAL_SHAPES);
        }
        self.recipe.shapes()
    }

    /// The tensors that a global batch may have: one list for each aspect bucket, or just one.
    pub fn possible_shapes(&self) -> Vec<&[FieldShape]> {
        self.recipe.buckets().map(Recipe::shapes).collect()
    }

    /// Each field's name and meaning.
    #[doc(hidden)]
    pub fn roles(&self) -> impl Iterator<Item = (&str, Role<'_>)> {
        self.spec.fields.iter().map(|(name, field)| (name.as_str(), Role::of(&field.0, &self.spec)))
    }

    /// What each field's numbers stand for, as far as the dataset can be opened to tell.
    #[doc(hidden)]
    pub fn names(&self) -> Vec<Names> {
        let schemas: Vec<_> = self.records().iter().flat_map(Records::schemas).collect();
        self.spec.fields.values().map(|field| Names::of(&field.0, &schemas)).collect()
    }

    /// Whether any op draws random numbers.
    #[doc(hidden)]
    pub fn has_random_ops(&self) -> bool {
        self.recipe.is_random()
    }

    /// The dataset's records, opened under this pipeline's limits and policy for damage.
    pub fn records(&self) -> Result<Records> {
        Ok(self.open()?.records.clone())
    }

    /// An equal pipeline that keeps the dataset as it is now, and so never opens it again.
    ///
    /// With another snapshot's [`listing`](Self::listing), it opens those shards and no others.
    #[doc(hidden)]
    pub fn snapshot(&self, listing: Option<Vec<Vec<PathBuf>>>) -> Result<Self> {
        let snapshot = match listing {
            Some(_) => self.open_afresh(&LoadOptions::new(), listing)?,
            None => self.open()?,
        };
        Ok(Self { snapshot: Some(snapshot), ..self.clone() })
    }

    /// The shards of each dataset that names some, for a snapshot in another process.
    #[doc(hidden)]
    pub fn listing(&self) -> Result<Vec<Vec<PathBuf>>> {
        Ok(self.open()?.listing())
    }

    /// Measures the records now, if batches are made by their sizes. Returns the field that was
    /// measured, and the files that were written `beside` the shards.
    #[doc(hidden)]
    pub fn index_sizes(
        &self,
        threads: usize,
        beside: bool,
    ) -> Result<Option<(String, Vec<PathBuf>)>> {
        let snapshot = self.open()?;
        Ok(snapshot.index_sizes(threads, beside)?.map(|(field, files)| (field.into(), files)))
    }

    /// The steps in one epoch, the same on every host.
    pub fn steps_per_epoch(&self) -> Result<u64> {
        Ok(self.order()?.steps_per_epoch())
    }

    /// The steps in all epochs, or `None` if they never end.
    pub fn steps(&self) -> Result<Option<u64>> {
        let steps_per_epoch = self.steps_per_epoch()?;
        Ok(self.spec.epochs.map(|epochs| epochs.saturating_mul(steps_per_epoch)))
    }

    /// The state from which a loader continues with `step`, for runs that saved only their step.
    pub fn state_at(&self, step: u64) -> Result<State> {
        Ok(self.order()?.state_before(step))
    }

    /// Refuses a saved state as resuming would, without starting a loader.
    #[doc(hidden)]
    pub fn check_state(&self, state: &State) -> Result<()> {
        state.check_against(&self.state_at(0)?)
    }

    /// Starts loading with the default options.
    pub fn load(&self) -> Result<Loader> {
        self.load_with(LoadOptions::new())
    }

    /// Indexes and checks the shards, then starts the threads.
    pub fn load_with(&self, options: LoadOptions) -> Result<Loader> {
        options.context().run(|| self.start(options, None, false))
    }

    /// The global batch at any step, made directly.
    pub fn batch_at(&self, step: u64) -> Result<Batch> {
        self.replay(step, false)
    }

    /// The records and random parameters in the valid slots of the global batch at a step.
    pub fn samples_at(&self, step: u64) -> Result<Vec<SampleInfo>> {
        Ok(self.replay(step, true)?.traces)
    }

    /// Mixes rows that were loaded without the mix, and adds the fields of partners and weights.
    ///
    /// Each position counts the samples before one mixing group in the epoch, over all hosts.
    #[doc(hidden)]
    pub fn mix_arrays(
        &self,
        epoch: u64,
        positions: &[u64],
        valid: &[bool],
        arrays: &mut Vec<(String, Array)>,
    ) -> Result<()> {
        let root = Key::new(self.spec.seed);
        let is_per_batch = self.recipe.mixing().is_some_and(Mixing::is_per_batch);
        let span = if is_per_batch { self.spec.batch_size as u64 } else { 1 };
        let position = |index: u64| Position { epoch, index: index / span * span };
        let keys = positions.iter().map(|&index| position(index).key(root, "mix"));
        self.recipe.mix_arrays(keys, valid, arrays)
    }

    fn replay(&self, step: u64, traced: bool) -> Result<Batch> {
        ensure(step < u64::MAX - 1, "that step is beyond the last that can be counted")?;
        let options = LoadOptions::new().host(0, 1).prefetch(1);
        let mut loader = self.start(options, Some(step), traced)?;
        while !loader.wait(Duration::from_millis(20)) {
            Error::if_cancelled()?;
        }
        loader.next().expect("a loader of one step yields a batch or an error")
    }

    /// Loads the steps that the options name, or else just one.
    fn start(&self, options: LoadOptions, only_step: Option<u64>, traced: bool) -> Result<Loader> {
        let rows = options.host_rows(&self.spec, self.recipe.group_size())?;
        let snapshot = self.open_with(&options)?;
        let order = Arc::clone(snapshot.order()?);
        let steps =
            only_step.map_or_else(|| options.steps(&self.spec, &order), |it| Ok(it..it + 1))?;
        let mut plan = StepPlan::new(order, steps, rows, &self.recipe);
        if let Some(host) = options.remainder_host() {
            plan.spread_remainder(host, self.spec.batch_size, self.recipe.group_size());
        }
        if only_step.is_none() {
            self.warn_of_surprises(&snapshot, &plan, &options);
        }
        let mut cache_limit = options.cache_limit();
        if cache_limit.take_if(|_| self.spec.pack.is_some()).is_some() {
            warn("packed rows are made anew in each epoch, so the cache is not used; leave it out");
        }
        let cache = cache_limit.map(|it| self.cache.get(snapshot.shards_digest(), it));
        Loader::start(snapshot, plan, &options, cache, traced)
    }

    fn warn_of_surprises(&self, snapshot: &Snapshot, plan: &StepPlan, options: &LoadOptions) {
        let is_first_epoch_again = self.spec.shuffle.is_on()
            && self.spec.epochs == Some(1)
            && (options.epoch, options.resume) == (None, None)
            && plan.rows(0).of_slot(0) == 0
            && self.loaded_from_start.swap(true, Ordering::Relaxed);
        if is_first_epoch_again {
            warn(
                "this pipeline was loaded before, so the same order and augmentations will repeat; \
                 pass epoch=, or set epochs",
            );
        }
        if self.spec.dataset.resamples_validation() {
            warn(
                "this is the validation part of a fold, but it is balanced or weighted, so some of \
                 its records repeat and others are left out; do that only to the training part",
            );
        }
        if let Ok(Batching::Buckets(buckets)) = snapshot.order().map(|order| order.batching())
            && let records @ 1.. = buckets.never_delivered()
        {
            warn(&format!(
                "no epoch delivers the {} whose aspect buckets have too few for one batch; remove \
                 those sizes, lower batch_size or set remainder=\"pad\"",
                count(records as usize, "record")
            ));
        }
        if snapshot.met_unknown_size() {
            warn(
                "some records are bad and could not be measured, so the batches differ from those \
                 of an intact copy; give every host the same shards, or run `infeed repair`",
            );
        }
        if snapshot.records.selection_met_damage() {
            warn(
                "some records are bad, so filters, folds and fractions may not choose what they \
                 choose on an intact copy; run `infeed repair` and split the result",
            );
        }
    }

    fn order(&self) -> Result<Arc<Order>> {
        self.open()?.order().cloned()
    }

    fn open(&self) -> Result<Arc<Snapshot>> {
        self.open_with(&LoadOptions::new())
    }

    fn open_with(&self, load: &LoadOptions) -> Result<Arc<Snapshot>> {
        self.snapshot.clone().map_or_else(|| self.open_afresh(load, None), Ok)
    }

    fn open_afresh(&self, load: &LoadOptions, listing: Option<Listing>) -> Result<Arc<Snapshot>> {
        let Spec { limits, on_error, shuffle, .. } = &*self.spec;
        let options = OpenOptions {
            threads: load.thread_count()?,
            download_ahead: OpenOptions::DEFAULT_DOWNLOAD_AHEAD.min(load.memory_cap() / 4),
            tolerate_damage: *on_error != OnError::Fail,
            max_record_bytes: limits.max_record_bytes,
            max_inflated_bytes: limits.max_inflated_bytes,
            inflate_in_place: shuffle.blocks().is_some(),
            ..OpenOptions::default()
        };
        Snapshot::open(&self.spec, &self.recipe, listing, &options, &self.choice).map(Arc::new)
    }
}

/// Equal specs.
impl PartialEq for Pipeline {
    fn eq(&self, other: &Self) -> bool {
        self.spec == other.spec
    }
}

impl fmt::Debug for Pipeline {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Pipeline").field(&self.spec).finish()
    }
}

impl Serialize for Pipeline {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.spec.as_ref().serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Pipeline {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::new(Spec::deserialize(deserializer)?).map_err(serde::de::Error::custom)
    }
}
