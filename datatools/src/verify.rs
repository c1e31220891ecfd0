//! Checking every checksum and every image.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use infeed_catalog::annotations::{Annotations, faulty_box};
use infeed_codec::Decoder;
use infeed_engine::{Error, ErrorKind, Result};
use infeed_formats::names::IMAGE;
use infeed_formats::{Example, FeatureType, FeatureTypes, Schema, ShardSet, Tfds, derive_features};
use infeed_runtime::{Thousands, map_in_parallel, warn};
use serde::{Deserialize, Serialize};

use crate::bad_data;
use crate::control::{Control, Meter, control_setters};
use crate::ordered::for_each_in_order;
use crate::records::{
    all_features, as_strings, check_image, find_shards, image_error, open_all, open_sources,
    split_damage, tolerant,
};
use crate::survey::{Holds, some_records, survey};
use crate::types::Typed;
use infeed_formats::manifest::{MANIFEST, Manifest};

/// How [`verify`] works.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[must_use]
pub struct VerifyOptions {
    #[serde(skip)]
    control: Control,
}

impl VerifyOptions {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    control_setters!();
}

/// What [`verify`] found.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct VerifyReport {
    /// The number of distinct shards.
    pub shards: usize,
    /// Their records, with each lost span counted as one.
    pub records: u64,
    /// The images that were decoded.
    pub images: u64,
    /// Everything that is wrong. The shards are sound if there is nothing.
    pub problems: Vec<Damage>,
}

/// A record or a shard that cannot be used.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Damage {
    /// The shard.
    pub path: String,
    /// The record's position in it, from 0; `None` where the whole shard is meant.
    pub record: Option<u64>,
    /// The place and the cause.
    pub message: String,
}

impl Damage {
    fn of_shard(path: &Path, message: impl ToString) -> Self {
        Self { path: path.display().to_string(), record: None, message: message.to_string() }
    }
}

/// Reads every record of the shards, checks its checksums and decodes its images.
///
/// Damage is listed in the report, and is no error. Shards that a manifest or a TensorFlow Datasets
/// folder lists must also be there, and hold as many records as it says.
pub fn verify(
    sources: impl IntoIterator<Item = impl AsRef<Path>>,
    options: &VerifyOptions,
) -> Result<VerifyReport> {
    let mut checker = Checker::open(&as_strings(sources), &options.control)?;
    let meter = options.control.meter(checker.report.records);
    for index in 0..checker.shards.len() {
        checker.check(index, &meter, || Ok(()), |(), _| Ok(()))?;
    }
    Ok(checker.report)
}

/// Sorts the records of shards into good and bad.
pub(crate) struct Checker {
    /// Those that are shards at all, each on its own.
    pub shards: Vec<ShardSet>,
    pub report: VerifyReport,
    threads: usize,
    image_features: Vec<String>,
    /// The masks and boxes, which must fit their image for a pipeline to read them.
    types: FeatureTypes,
}

impl Checker {
    pub fn open(sources: &[String], control: &Control) -> Result<Self> {
        let (threads, paths) = (control.threads()?, find_shards(sources)?);
        let opened = open_each(&paths, control)?;
        let mut report = VerifyReport { shards: paths.len(), ..VerifyReport::default() };
        let (mut shards, mut listed) = (Vec::new(), listed_shards(sources, &paths));
        let (mut image_features, mut features) = (Vec::new(), Vec::new());
        for (path, set) in paths.iter().zip(opened) {
            let expected = listed.remove(path);
            let Ok(set) = set.map_err(|error| report.problems.push(Damage::of_shard(path, error)))
            else {
                continue;
            };
            // Lost spans are reported anyway, and may each have held several records.
            let is_whole = set.shards()[0].lost_bytes() == 0;
            if let Some(expected) = expected.filter(|&expected| is_whole && expected != set.len()) {
                let (name, found, expected) =
                    (path.display(), Thousands(set.len()), Thousands(expected));
                let message = format_args!(
                    "{name}: it holds {found} records, but {expected} were written; copy it again"
                );
                report.problems.push(Damage::of_shard(path, message));
            }
            report.records += set.len();
            for (name, seen) in survey(&set, &some_records(&set), control).unwrap_or_default() {
                image_features.extend((seen.holds() == Holds::EncodedImages).then(|| name.clone()));
                features.extend((!features.contains(&name)).then_some(name));
            }
            // Parquet declares its images, however few rows have them.
            let tables = Schema::held_by(set.shards()).filter(|it| it.image_column.is_some());
            image_features.extend(tables.flat_map(|it| it.types.keys().cloned()));
            shards.push(set);
        }
        for path in listed.keys().filter(|path| !path.exists()) {
            let message =
                format_args!("{}: the shard is listed but missing; copy it again", path.display());
            report.problems.push(Damage::of_shard(path, message));
        }
        image_features.sort();
        image_features.dedup();
        let typed = |set: &ShardSet| {
            Typed::of_shards(set, &Schema::of(set.shards()), &features, &image_features).ok()
        };
        let types =
            shards.iter().find(|set| !set.is_empty()).and_then(typed).unwrap_or_default().types;
        Ok(Self { shards, report, threads, image_features, types })
    }

    /// Checks one shard, and passes each good record to `keep`, with the value that `start` made.
    pub fn check<T: Send>(
        &mut self,
        index: usize,
        meter: &Meter,
        start: impl Fn() -> Result<T>,
        keep: impl Fn(&mut T, &[u8]) -> Result<()> + Sync,
    ) -> Result<T> {
        let path = self.shards[index].shards()[0].path().to_owned();
        let mut outcome = self.pass(index, meter, start()?, &keep);
        // An index that came with the shard can hide damage until it is met, and is then rebuilt.
        if outcome.as_ref().is_err_and(|error| error.kind() == ErrorKind::Io)
            && let Some(set) = open_all(&[path], &tolerant(1))
                .ok()
                .filter(|it| it.fingerprint() != self.shards[index].fingerprint())
        {
            self.report.records = self.report.records - self.shards[index].len() + set.len();
            self.shards[index] = set;
            outcome = self.pass(index, meter, start()?, &keep);
        }
        let (kept, images, problems) = outcome?;
        self.report.images += images;
        self.report.problems.extend(problems);
        Ok(kept)
    }

    fn pass<T: Send>(
        &self,
        index: usize,
        meter: &Meter,
        mut kept: T,
        keep: &(impl Fn(&mut T, &[u8]) -> Result<()> + Sync),
    ) -> Result<(T, u64, Vec<Damage>)> {
        let set = &self.shards[index];
        let (mut images, mut problems) = (0, Vec::new());
        let check = |decoder: &mut Decoder, id: usize| {
            let id = id as u64;
            let fetched = set.fetch(id).map_err(Error::storage)?;
            let checked = fetched.payload().map_err(Error::storage).and_then(|payload| {
                Ok((payload.to_vec(), self.decode_images(&payload, set, id, decoder)?))
            });
            Ok((id, split_damage(checked)?))
        };
        for_each_in_order(
            set.len() as usize,
            set.threads_for(self.threads),
            check,
            |(id, checked)| {
                match checked {
                    Ok((payload, decoded)) => {
                        images += decoded;
                        keep(&mut kept, &payload)?;
                    }
                    Err(error) => {
                        let damage = Damage::of_shard(set.shards()[0].path(), error);
                        problems.push(Damage { record: Some(id), ..damage });
                    }
                }
                meter.advance(1)
            },
        )?;
        Ok((kept, images, problems))
    }

    fn decode_images(
        &self,
        payload: &[u8],
        set: &ShardSet,
        id: u64,
        decoder: &mut Decoder,
    ) -> Result<u64> {
        if self.image_features.is_empty() {
            return Ok(0);
        }
        let place = || set.place(id);
        let example = Example::recognise(payload)
            .ok_or_else(|| bad_data(place(), "not a tf.train.Example, as the others are"))?;
        let needs_image = Schema::held_by(set.shards()).any(|it| it.image_column.is_some());
        if needs_image && example.get(IMAGE).is_none() {
            return Err(bad_data(place(), "\"image\" holds no bytes; embed the images"));
        }
        let features = all_features(&example)
            .filter(|(name, _)| self.image_features.iter().any(|it| it == name));
        let mut images: Vec<_> =
            features.flat_map(|(name, it)| it.bytes().map(move |bytes| (name, bytes))).collect();
        // Beside another image, an empty one stands for one that the sample does not have.
        if images.iter().any(|(_, bytes)| !bytes.is_empty()) {
            images.retain(|(_, bytes)| !bytes.is_empty());
        }
        for (name, bytes) in &images {
            check_image(decoder, bytes).map_err(|fault| {
                image_error(format_args!("{}: feature {name:?}", place()), &fault)
            })?;
        }
        self.misfit(&example).map_or(Ok(images.len() as u64), |cause| Err(bad_data(place(), cause)))
    }

    /// Why a `Boxes` or a `Mask` field would refuse the record.
    fn misfit(&self, example: &Example) -> Option<String> {
        let mut masks = self.types.clone();
        masks.retain(|name, kind| {
            *kind == FeatureType::Mask && example.get(name).is_some_and(|it| !it.is_empty())
        });
        let mut pictures = self
            .image_features
            .iter()
            .filter(|&name| self.types.get(name) != Some(&FeatureType::Mask));
        let image = pictures.next().filter(|_| !masks.is_empty() && pictures.next().is_none());
        let examine = |image: &String| {
            let annotations = Annotations {
                image: image.clone(),
                types: masks,
                drawing: None,
                frame: None,
                has_exact_sizes: true,
            };
            annotations.examine(example).err()
        };
        image.and_then(examine).or_else(|| faulty_box(example, &self.types).map(Into::into))
    }
}

/// Each shard by itself, or its damage. They get the features that they have as one dataset.
fn open_each(paths: &[PathBuf], control: &Control) -> Result<Vec<Result<ShardSet>>> {
    let options = tolerant(1);
    let opened = map_in_parallel(paths, control.threads()?, |path| {
        control.check_stop()?;
        control.stoppable(|| split_damage(open_sources(std::slice::from_ref(path), &options)))
    })?;
    let mut sources: Vec<_> = opened.iter().flatten().flatten().cloned().collect();
    if let Err(error) = derive_features(&mut sources, &options.cache) {
        warn(&format!("these shards cannot be read as one dataset: {error}"));
        sources
            .chunks_mut(1)
            .try_for_each(|it| derive_features(it, &options.cache))
            .map_err(Error::storage)?;
    }
    let mut sources = sources.into_iter();
    let as_set =
        |opened: Result<_>| opened.map(|_| ShardSet::of(sources.next(), options.cache.clone()));
    Ok(opened.into_iter().map(as_set).collect())
}

/// The shards that the sources should have, with their numbers of records.
fn listed_shards(sources: &[String], found: &[PathBuf]) -> BTreeMap<PathBuf, u64> {
    let mut listed = BTreeMap::new();
    let mut folders: Vec<_> = found.iter().filter_map(|path| path.parent()).collect();
    folders.dedup();
    for folder in folders {
        let is_named = sources.iter().any(|source| Path::new(source) == folder);
        let shards = Manifest::at(&folder.join(MANIFEST)).into_iter().flat_map(|it| it.shards);
        let shards = shards.map(|shard| (folder.join(shard.name), shard.records));
        listed.extend(shards.filter(|(path, _)| is_named || found.contains(path)));
    }
    for (dataset, split) in sources.iter().filter_map(|source| Tfds::named_by(source)) {
        // People download only the splits that they need.
        let splits = dataset
            .splits
            .into_iter()
            .filter(|it| split.map_or(it.is_present(), |name| it.name == name));
        listed.extend(splits.flat_map(|split| split.shards));
    }
    listed
}
