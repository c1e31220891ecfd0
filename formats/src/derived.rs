//! The features that depend on a whole dataset, and not on one shard.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::Arc;

use infeed_storage::{Cache, Error, ErrorKind, Result};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::names::{LABEL, LABEL_NAMES};
use crate::{
    Cell, Example, ExampleBuilder, Extended, Extension, FeatureKind, Format, RecordSource, ShardSet,
};

/// How many samples at a dataset's start are looked at for labels.
const MOST_TRIED: u64 = 16;

/// Gives the shards of one dataset what `convert` would add to their records.
pub fn derive_features(sources: &mut [Arc<dyn RecordSource>], cache: &Cache) -> Result<()> {
    check_image_columns(sources)?;
    let (mut next, mut firsts) = (0, HashMap::new());
    for source in sources.iter_mut() {
        if let Some(feature) = source.schema().and_then(|schema| schema.row_number.clone()) {
            // A file that is listed twice repeats its rows, and so their names.
            let first = *firsts.entry(source.file().path().to_owned()).or_insert(next);
            Extended::wrap(source, Arc::new(RowNumber { feature, first }));
        }
        next += source.summary().records;
    }
    let is_tar = |source: &Arc<dyn RecordSource>| source.format() == Format::Webdataset;
    let tars = ShardSet::of(sources.iter().filter(|it| is_tar(it)).cloned(), cache.clone());
    if let Some(label) = Label::of(&tars)?.map(Arc::new) {
        let tars = sources.iter_mut().filter(|source| is_tar(source));
        tars.for_each(|source| Extended::wrap(source, Arc::clone(&label) as _));
    }
    Ok(())
}

/// Each file chooses by itself which column is `image`, so one might give its masks.
fn check_image_columns(sources: &[Arc<dyn RecordSource>]) -> Result<()> {
    let mut columns = sources
        .iter()
        .filter_map(|it| Some((it.schema()?.image_column.as_ref()?, it.file().path())));
    let Some((column, path)) = columns.next() else { return Ok(()) };
    columns.find(|other| other.0 != column).map_or(Ok(()), |(other, other_path)| {
        let cause = format_args!(
            "its first column of images is {other:?}, but that of {} is {column:?}; call the one \
             that you mean \"image\" in every file, or open them as the parts of a mixture",
            path.display()
        );
        Err(Error::new(ErrorKind::Invalid, other_path.display(), cause))
    })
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
    /// The first sample decides, unless one of the next has a label of its own. `None` if it has no
    /// label, or if the labels need nothing done.
    fn of(tars: &ShardSet) -> Result<Option<Self>> {
        let is_name = |cell: Cell| matches!(cell, Cell::Text(_)) && cell.whole_number().is_none();
        let mut chosen = None;
        for id in 0..tars.len().min(MOST_TRIED) {
            let payload = match tars.fetch(id).and_then(|fetched| fetched.to_vec()) {
                Err(error) if error.kind() == ErrorKind::Damaged => continue,
                payload => payload?,
            };
            let example = Example::parse(&payload).ok();
            let found = LABEL_NAMES.into_iter().find_map(|key| Some((key, example?.get(key)?)));
            let found = found.map(|(key, stored)| {
                let is_text = stored.cells().map(Cell::trimmed).any(is_name);
                (Self { key, is_text }, stored.kind() == Some(FeatureKind::Int))
            });
            match found {
                Some((own, is_int)) if own.key == LABEL => return Ok((!is_int).then_some(own)),
                _ if chosen.is_some() => {}
                Some((other, _)) => chosen = Some(other),
                None => break,
            }
        }
        Ok(chosen)
    }
}

impl Extension for Label {
    fn features(&self, _: u64, example: &Example) -> Cow<'_, [u8]> {
        // Another key never replaces a sample's own label.
        let Some(stored) = example.get(LABEL).or(example.get(self.key)) else {
            return Cow::default();
        };
        let (label, stored) = (ExampleBuilder::new(), stored.cells().map(Cell::trimmed));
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
