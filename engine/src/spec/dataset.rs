//! Which shards a pipeline reads, and which of their records.

use std::collections::BTreeMap;
use std::path::Path;

use infeed_formats::{Format, ShardSet, resolve};
use infeed_storage::hide_query;
use serde::{Deserialize, Serialize};

use super::{Filter, Fold, Part, Selection, ensure, forms};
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

/// A description of records to read, made by [`tfrecord`], [`arrayrecord`], [`webdataset`] or
/// [`mixture`].
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Dataset {
    #[serde(with = "sources", skip_serializing_if = "Vec::is_empty")]
    tfrecord: Vec<String>,
    #[serde(with = "sources", skip_serializing_if = "Vec::is_empty")]
    arrayrecord: Vec<String>,
    #[serde(with = "sources", skip_serializing_if = "Vec::is_empty")]
    webdataset: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) weight: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) balance: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) samples_per_epoch: Option<u64>,
    /// From the name in the records to the name that fields and selections use.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) rename: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) select: Vec<Selection>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) mixture: Vec<Dataset>,
}

impl Dataset {
    /// Shards in whatever format the first of them has, for programs that are given only paths.
    #[doc(hidden)]
    pub fn recognise(sources: &[String]) -> Result<Self> {
        let paths = resolve(sources).map_err(Error::storage)?;
        Ok(match ShardSet::format_of(&paths[0]).map_err(Error::storage)? {
            Format::Tfrecord => tfrecord(sources),
            Format::Arrayrecord => arrayrecord(sources),
            Format::Webdataset => webdataset(sources),
        })
    }

    setters! {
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
        self.selecting(Selection::Fraction { start: part.start, stop: part.end, seed })
    }

    /// Splits into the training records and the validation records of a fold.
    pub fn fold(self, fold: Fold) -> (Self, Self) {
        let part = |part| self.clone().selecting(Selection::Fold(Fold { part, ..fold.clone() }));
        (part(Part::Train), part(Part::Validation))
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
    pub(crate) fn sources(&self) -> (Format, &[String]) {
        self.named_sources().next().unwrap_or((Format::Tfrecord, &[]))
    }

    fn named_sources(&self) -> impl Iterator<Item = (Format, &[String])> {
        let all = [
            (Format::Tfrecord, &self.tfrecord[..]),
            (Format::Arrayrecord, &self.arrayrecord),
            (Format::Webdataset, &self.webdataset),
        ];
        all.into_iter().filter(|(_, sources)| !sources.is_empty())
    }

    /// Whether an epoch holds some records more or less often than once.
    pub(crate) fn is_resampled(&self) -> bool {
        self.balance.is_some()
            || self.samples_per_epoch.is_some()
            || self.mixture.iter().any(|part| part.weight.is_some() || part.is_resampled())
    }

    pub(crate) fn check(&self) -> Result<()> {
        ensure(
            self.named_sources().count() + usize::from(!self.mixture.is_empty()) == 1,
            "a dataset needs either `tfrecord`, `arrayrecord` or `webdataset`, with at least one \
             file, folder or glob, or `mixture`, with at least one dataset",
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
            self.balance.is_none()
                || (weighted == 0 && !self.mixture.iter().any(Self::is_resampled)),
            "balancing a mixture would undo its parts' weights; balance each part instead",
        )?;
        let mut names: Vec<_> = self.rename.values().collect();
        names.sort();
        if let Some(pair) = names.windows(2).find(|pair| pair[0] == pair[1]) {
            return ensure(false, format_args!("two features are both renamed to {:?}", pair[0]));
        }
        let mut sources = self.sources().1.iter();
        sources
            .try_for_each(|it| infeed_storage::check_for_credentials(it).map_err(Error::spec))?;
        self.select.iter().try_for_each(Selection::check)?;
        self.mixture.iter().try_for_each(Self::check)
    }
}
