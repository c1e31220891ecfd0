//! Which shards a pipeline reads, and which of their records.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use infeed_catalog::{FolderLayout, holds_loose_images};
use infeed_formats::{self as formats, Format, format_of, resolve};
use infeed_storage::hide_query;
use serde::{Deserialize, Serialize};

use super::{Filter, Fold, Join, Part, Selection, ensure, forms};
use crate::{Error, Result};

/// The records of TFRecord shards. Each source is a file, a folder or a glob, given as a path or as
/// a `gs://`, `s3://` or `http(s)://` URL.
///
/// The list keeps its order and its repeats. A folder or glob is sorted bytewise, and passes over
/// hidden files, indexes and notes. Nothing is read until the dataset is used.
pub fn tfrecord(sources: impl IntoIterator<Item = impl AsRef<Path>>) -> Dataset {
    Dataset { tfrecord: as_text(sources), ..Dataset::default() }
}

/// The records of ArrayRecord files, as TensorFlow Datasets and MaxText write them. The sources are
/// as for [`tfrecord`].
pub fn arrayrecord(sources: impl IntoIterator<Item = impl AsRef<Path>>) -> Dataset {
    Dataset { arrayrecord: as_text(sources), ..Dataset::default() }
}

/// The samples of WebDataset's tar files. The sources are as for [`tfrecord`].
///
/// A sample's features are `image`, `id`, `label` from `.cls`, `txt`, each key of `.json`, and its
/// other files by their extensions.
pub fn webdataset(sources: impl IntoIterator<Item = impl AsRef<Path>>) -> Dataset {
    Dataset { webdataset: as_text(sources), ..Dataset::default() }
}

/// The rows of Parquet files, as Hugging Face publishes them. The sources are as for [`tfrecord`].
///
/// Each column is a feature. The first column of images is `image`, and their file names are `id`.
pub fn parquet(sources: impl IntoIterator<Item = impl AsRef<Path>>) -> Dataset {
    Dataset { parquet: as_text(sources), ..Dataset::default() }
}

/// The image files in folders, or in zip or tar archives, with the features that `convert` gives them.
///
/// Each sub-folder is a class, unless [`Dataset::layout`] says otherwise.
pub fn folder(sources: impl IntoIterator<Item = impl AsRef<Path>>) -> Dataset {
    Dataset { folder: as_text(sources), ..Dataset::default() }
}

fn as_text(sources: impl IntoIterator<Item = impl AsRef<Path>>) -> Vec<String> {
    sources.into_iter().map(|path| hide_query(&path.as_ref().to_string_lossy())).collect()
}

/// One source or a list of them. A spec never holds the query of a URL, which may be signed.
mod sources {
    pub use super::forms::list::serialize;

    pub fn deserialize<'de, D: serde::Deserializer<'de>>(from: D) -> Result<Vec<String>, D::Error> {
        super::forms::list::deserialize::<String, D>(from).map(super::as_text)
    }
}

/// Several datasets as one: end to end, or in the shares that [`Dataset::weight`] gives them.
pub fn mixture(parts: impl IntoIterator<Item = Dataset>) -> Dataset {
    Dataset { mixture: parts.into_iter().collect(), ..Dataset::default() }
}

/// A description of records to read, made by [`tfrecord`], [`arrayrecord`], [`webdataset`],
/// [`parquet`], [`folder`] or [`mixture`].
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Dataset {
    #[serde(with = "sources", skip_serializing_if = "Vec::is_empty")]
    tfrecord: Vec<String>,
    #[serde(with = "sources", skip_serializing_if = "Vec::is_empty")]
    arrayrecord: Vec<String>,
    #[serde(with = "sources", skip_serializing_if = "Vec::is_empty")]
    webdataset: Vec<String>,
    #[serde(with = "sources", skip_serializing_if = "Vec::is_empty")]
    parquet: Vec<String>,
    #[serde(with = "sources", skip_serializing_if = "Vec::is_empty")]
    folder: Vec<String>,
    /// The key under which a Python object is registered in this process.
    #[serde(skip_serializing_if = "Option::is_none")]
    from_python: Option<String>,
    #[serde(skip_serializing_if = "forms::is_default")]
    pub(crate) layout: Box<FolderLayout>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) weight: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) balance: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) weighted: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) samples_per_epoch: Option<u64>,
    /// From the name in the records to the name that fields and selections use.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) rename: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) join: Vec<Join>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) select: Vec<Selection>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) mixture: Vec<Dataset>,
}

impl Dataset {
    /// Shards in whatever format the first of them has, for programs that are given only paths.
    #[doc(hidden)]
    pub fn recognise(sources: &[String]) -> Result<Self> {
        if sources.first().is_some_and(|first| holds_loose_images(first.as_ref())) {
            return Ok(folder(sources));
        }
        let whole: Vec<_> =
            formats::Part::all_of(sources).into_iter().flat_map(|it| it.sources).collect();
        let paths = resolve(&whole).map_err(Error::storage)?;
        Ok(match format_of(&paths[0]).map_err(Error::storage)? {
            Format::Arrayrecord => arrayrecord(sources),
            Format::Webdataset => webdataset(sources),
            Format::Parquet => parquet(sources),
            _ => tfrecord(sources),
        })
    }

    setters! {
        /// How to find the labels, masks and boxes of a [`folder`].
        layout: FolderLayout;
        /// This dataset's share of a [`mixture`], relative to the other parts' weights.
        weight: f64;
        /// The length of an epoch; by default, the number of records.
        ///
        /// Records are taken in turn over epochs, so all are used equally often.
        samples_per_epoch: u64;
    }

    /// Keeps the records that pass a test.
    #[must_use]
    pub fn filter(self, filter: Filter) -> Self {
        self.selecting(Selection::Filter(filter))
    }

    /// Keeps a random part: `0.0..0.1` is a tenth, and `0.1..1.0` with the same seed the rest.
    #[must_use]
    pub fn fraction(self, part: std::ops::Range<f64>, seed: u64) -> Self {
        self.selecting(Selection::Fraction { start: part.start, stop: part.end, seed, key: None })
    }

    /// Like [`fraction`](Self::fraction), but decided by the values of the feature `key`, such as
    /// an id, so that it outlasts any other change to the records.
    #[must_use]
    pub fn fraction_by(
        self,
        key: impl Into<String>,
        part: std::ops::Range<f64>,
        seed: u64,
    ) -> Self {
        self.selecting(Selection::Fraction {
            start: part.start,
            stop: part.end,
            seed,
            key: Some(key.into()),
        })
    }

    /// Keeps the records at these indices, in this order and with any repeats.
    #[must_use]
    pub fn take(self, indices: impl IntoIterator<Item = u64>) -> Self {
        self.selecting(Selection::Take { indices: indices.into_iter().collect() })
    }

    /// Adds or replaces features from a table, before any selection.
    ///
    /// Join before you [`fold`](Self::fold). If only one part has a table that changes what the fold
    /// depends on, the two parts overlap.
    #[must_use]
    pub fn join(mut self, join: Join) -> Self {
        self.join.push(join);
        self
    }

    /// Splits into the training records and the validation records of a fold. The second has each
    /// record once, however this dataset is balanced or weighted.
    pub fn fold(self, fold: Fold) -> (Self, Self) {
        let part = |part| Selection::Fold(Fold { part, ..fold.clone() });
        (
            self.clone().selecting(part(Part::Train)),
            self.each_once().selecting(part(Part::Validation)),
        )
    }

    fn each_once(self) -> Self {
        let mixture = self.mixture.into_iter().map(Self::each_once).collect();
        Self {
            weight: None,
            balance: None,
            weighted: None,
            samples_per_epoch: None,
            mixture,
            ..self
        }
    }

    /// Draws each record in proportion to a feature's number, after all selections.
    #[must_use]
    pub fn weighted(mut self, feature: impl Into<String>) -> Self {
        self.weighted = Some(feature.into());
        self
    }

    /// Draws each value of a feature equally often, after all selections.
    #[must_use]
    pub fn balance(mut self, feature: impl Into<String>) -> Self {
        self.balance = Some(feature.into());
        self
    }

    /// Lets fields and selections read the feature `stored` under the name `used`.
    #[must_use]
    pub fn rename(mut self, stored: impl Into<String>, used: impl Into<String>) -> Self {
        self.rename.insert(stored.into(), used.into());
        self
    }

    fn selecting(mut self, selection: Selection) -> Self {
        self.select.push(selection);
        self
    }

    /// The files, folders and globs that it names itself, and their format. A mixture names none.
    pub(crate) fn sources(&self) -> Option<(Format, &[String])> {
        self.named_sources().next()
    }

    fn named_sources(&self) -> impl Iterator<Item = (Format, &[String])> {
        let all = [
            (Format::Tfrecord, &self.tfrecord[..]),
            (Format::Arrayrecord, &self.arrayrecord),
            (Format::Webdataset, &self.webdataset),
            (Format::Parquet, &self.parquet),
            (Format::Folder, &self.folder),
            (Format::Computed, self.from_python.as_slice()),
        ];
        all.into_iter().filter(|(_, sources)| !sources.is_empty())
    }

    /// Whether an epoch holds some records more or less often than once.
    pub(crate) fn is_resampled(&self) -> bool {
        self.balance.is_some()
            || self.weighted.is_some()
            || self.samples_per_epoch.is_some()
            || self.has_resampled_part()
    }

    pub(crate) fn has_resampled_part(&self) -> bool {
        self.mixture.iter().any(|part| part.weight.is_some() || part.is_resampled())
    }

    /// Whether an epoch holds some of a fold's validation records more or less often than once.
    pub(crate) fn resamples_validation(&self) -> bool {
        self.is_resampled() && self.has_validation()
    }

    fn has_validation(&self) -> bool {
        let is_validation =
            |it: &Selection| matches!(it, Selection::Fold(it) if it.part == Part::Validation);
        self.select.iter().any(is_validation) || self.mixture.iter().any(Self::has_validation)
    }

    pub(crate) fn check(&self) -> Result<()> {
        ensure(
            self.named_sources().count() + usize::from(!self.mixture.is_empty()) == 1,
            "a dataset needs either `tfrecord`, `arrayrecord`, `webdataset`, `parquet` or `folder`, \
             with at least one file, folder or glob, or `mixture`, with at least one dataset",
        )?;
        ensure(
            !self.folder.is_empty() || forms::is_default(&self.layout),
            "only a `folder` has a `layout`",
        )?;
        self.layout.check().map_err(Error::storage)?;
        ensure(
            self.balance.is_none() || self.weighted.is_none(),
            "a dataset is either balanced or weighted, not both",
        )?;
        ensure(
            self.weight.is_none_or(|weight| weight.is_finite() && weight > 0.0),
            "a dataset's weight must be above 0; leave the dataset out of the mixture instead",
        )?;
        ensure(
            self.samples_per_epoch.is_none_or(|count| (1..1 << 48).contains(&count)),
            "samples_per_epoch must be from 1 to 2^48",
        )?;
        let weighted = self.mixture.iter().filter(|part| part.weight.is_some()).count();
        ensure(
            weighted == 0 || weighted == self.mixture.len(),
            "some parts of the mixture have a weight and some have none; give each a weight",
        )?;
        ensure(
            self.balance.is_none() && self.weighted.is_none()
                || (weighted == 0 && !self.mixture.iter().any(Self::is_resampled)),
            "balancing a mixture would undo its parts' weights; balance each part instead",
        )?;
        let repeats = |it: &Selection| matches!(it, Selection::Take { indices } if BTreeSet::from_iter(indices).len() < indices.len());
        ensure(
            !self.has_resampled_part() || !self.select.iter().any(repeats),
            "take cannot repeat records of a mixture that has weights; take from its parts instead",
        )?;
        let mut names: Vec<_> = self.rename.values().collect();
        names.sort();
        if let Some(pair) = names.windows(2).find(|pair| pair[0] == pair[1]) {
            return ensure(false, format_args!("two features are both renamed to {:?}", pair[0]));
        }
        let mut sources = self.named_sources().flat_map(|(_, sources)| sources);
        sources
            .try_for_each(|it| infeed_storage::check_for_credentials(it).map_err(Error::spec))?;
        self.join.iter().try_for_each(Join::check)?;
        self.select.iter().try_for_each(Selection::check)?;
        self.mixture.iter().try_for_each(Self::check)
    }
}
