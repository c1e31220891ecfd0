//! The features that depend on a whole dataset, and not on one shard.

use std::borrow::Cow;
use std::sync::Arc;

use infeed_storage::{Cache, ErrorKind, Result};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::names::{LABEL, LABEL_NAMES};
use crate::{
    Cell, Example, ExampleBuilder, Extended, Extension, FeatureKind, Format, RecordSource, ShardSet,
};

/// So many damaged samples at a dataset's start leave it without a derived label.
const MOST_TRIED: u64 = 16;

/// Gives the shards of one dataset what `convert` would add to their records.
pub fn derive_features(sources: &mut [Arc<dyn RecordSource>], cache: &Cache) -> Result<()> {
    let mut first = 0;
    for source in sources.iter_mut() {
        if let Some(feature) = source.schema().and_then(|schema| schema.row_number.clone()) {
            Extended::wrap(source, Arc::new(RowNumber { feature, first }));
        }
        first += source.summary().records;
    }
    let is_tar = |source: &Arc<dyn RecordSource>| source.format() == Format::Webdataset;
    let tars = ShardSet::of(sources.iter().filter(|it| is_tar(it)).cloned(), cache.clone());
    if let Some(label) = Label::of(&tars)?.map(Arc::new) {
        let tars = sources.iter_mut().filter(|source| is_tar(source));
        tars.for_each(|source| Extended::wrap(source, Arc::clone(&label) as _));
    }
    Ok(())
}

/// Names a row that has no file name by its number over all shards.
struct RowNumber {
    feature: String,
    first: u64,
}

impl Extension for RowNumber {
    fn features(&self, record: u64, example: &Example) -> Cow<'_, [u8]> {
        if example.get(&self.feature).is_some() {
            return Cow::default();
        }
        ExampleBuilder::new()
            .bytes(&self.feature, [(self.first + record).to_string()])
            .encode()
            .into()
    }

    fn most_bytes(&self) -> u64 {
        64
    }

    fn digest(&self) -> u64 {
        self.first
    }
}

/// Gives `label` from one and the same key of every sample's JSON, and with one type.
struct Label {
    key: &'static str,
    is_text: bool,
}

impl Label {
    /// The first sample decides. `None` if it has no label, or needs nothing done.
    fn of(tars: &ShardSet) -> Result<Option<Self>> {
        for id in 0..tars.len().min(MOST_TRIED) {
            let payload = match tars.fetch(id).and_then(|fetched| fetched.to_vec()) {
                Err(error) if error.kind() == ErrorKind::Damaged => continue,
                payload => payload?,
            };
            let example = Example::parse(&payload).ok();
            let found = LABEL_NAMES.into_iter().find_map(|key| Some((key, example?.get(key)?)));
            let found =
                found.filter(|(key, it)| (*key, it.kind()) != (LABEL, Some(FeatureKind::Int)));
            let is_name =
                |cell: Cell| matches!(cell, Cell::Text(_)) && cell.whole_number().is_none();
            return Ok(found.map(|(key, first)| Self { key, is_text: first.cells().any(is_name) }));
        }
        Ok(None)
    }
}

impl Extension for Label {
    fn features(&self, _: u64, example: &Example) -> Cow<'_, [u8]> {
        let Some(stored) = example.get(self.key) else { return Cow::default() };
        let (label, stored) = (ExampleBuilder::new(), stored.cells());
        let numbers = stored.clone().map(|cell| cell.whole_number().unwrap_or(cell));
        match self.is_text {
            true => label.bytes(LABEL, stored.map(|cell| cell.text().into_owned())),
            false => label.cells(LABEL.into(), numbers),
        }
        .encode()
        .into()
    }

    fn most_bytes(&self) -> u64 {
        64
    }

    fn digest(&self) -> u64 {
        xxh3_64_with_seed(self.key.as_bytes(), self.is_text.into())
    }
}
