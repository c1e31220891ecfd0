//! Opening shards for a tool, and telling what their features are for.

use std::collections::{BTreeMap, HashSet};
use std::fmt::Display;
use std::path::{Path, PathBuf};

use infeed_codec::{Decoder, Format, Options, Request};
use infeed_engine::{Error, ErrorKind, Result};
pub use infeed_formats::names::{LABEL_NAMES, OBJECT_LABEL};
use infeed_formats::{Example, Feature, FeatureKind, OpenOptions, ShardSet, Tfds, resolve};
use infeed_tensor::{Rect, Size};

use crate::raw::RawForm;

/// The distinct shards that files, folders and globs name. A TFDS folder gives all that are there.
pub fn find_shards(sources: &[String]) -> Result<Vec<PathBuf>> {
    let mut paths = Vec::new();
    let mut others = Vec::new();
    for source in sources {
        match Tfds::named_by(source) {
            Some((tfds, None)) => {
                let listed = tfds.splits.into_iter().flat_map(|split| split.shards);
                paths.extend(listed.map(|(path, _)| path).filter(|path| path.exists()));
            }
            _ => others.push(source.clone()),
        }
    }
    if paths.is_empty() || !others.is_empty() {
        paths.extend(resolve(&others).map_err(Error::storage)?);
    }
    let mut seen = HashSet::new();
    paths.retain(|path| seen.insert(path.clone()));
    Ok(paths)
}

/// Whether a file is named as shards of records usually are.
pub fn is_shard_name(name: &str) -> bool {
    [".tfrec", ".array_record", ".arrayrecord"].iter().any(|mark| name.contains(mark))
}

pub fn as_strings(sources: impl IntoIterator<Item = impl AsRef<Path>>) -> Vec<String> {
    sources
        .into_iter()
        .map(|source| infeed_storage::hide_query(&source.as_ref().to_string_lossy()))
        .collect()
}

/// Damage is for the tool to report, and limits are each pipeline's own affair. The cache's cap
/// still bounds inflating.
pub fn tolerant(threads: usize) -> OpenOptions {
    OpenOptions {
        threads,
        tolerate_damage: true,
        max_record_bytes: u64::MAX,
        max_inflated_bytes: u64::MAX,
        ..OpenOptions::default()
    }
}

/// Calls `visit` with a record's payload, once its checksums hold.
pub fn with_payload<T>(set: &ShardSet, id: u64, visit: impl FnOnce(&[u8]) -> T) -> Result<T> {
    let fetched = set.fetch(id).map_err(Error::storage)?;
    Ok(visit(&fetched.payload().map_err(Error::storage)?))
}

/// Sets an error of the data apart from one that must end the work.
pub fn split_damage<T>(result: Result<T>) -> Result<Result<T>> {
    match result {
        Err(error) if error.kind() != ErrorKind::Data => Err(error),
        result => Ok(result),
    }
}

/// The example in a payload. Other messages can parse as one that has no features.
pub fn example_in(payload: &[u8]) -> Option<Example<'_>> {
    let example = Example::parse(payload).ok()?;
    (payload.len() <= 4 || all_features(&example).next().is_some()).then_some(example)
}

/// An example's features, then its sequences.
pub fn all_features<'a>(example: &Example<'a>) -> impl Iterator<Item = (&'a str, Feature<'a>)> {
    example.iter().chain(example.sequences())
}

/// How the record says that `bytes`, of its feature `name`, hold pixels.
pub fn raw_form(name: &str, bytes: &[u8], example: &Example) -> Option<RawForm> {
    RawForm::stated(name, bytes, |other| Some(example.get(other)?.ints().take(4).collect()))
}

/// What a feature holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Holds {
    EncodedImages,
    RawImages,
    Other,
}

/// The features of some records of every shard.
pub fn survey(set: &ShardSet) -> Result<BTreeMap<String, Holds>> {
    let per_shard = (64 / set.shards().len().max(1) as u64).max(2);
    let mut votes = BTreeMap::<String, [usize; 3]>::new();
    let mut vote = |payload: &[u8]| {
        let Some(example) = example_in(payload) else { return };
        for (name, feature) in all_features(&example) {
            let [encoded, raw, values] = votes.entry(name.to_owned()).or_default();
            for value in feature.bytes().filter(|value| !value.is_empty()) {
                *encoded += usize::from(Format::of(value).is_some());
                *raw += usize::from(raw_form(name, value, &example).is_some());
                *values += 1;
            }
        }
    };
    for shard in set.shards() {
        let count = shard.records().min(per_shard);
        for id in (0..count).map(|i| shard.first_record() + i * shard.records() / count) {
            let _damaged_records_have_no_vote = split_damage(with_payload(set, id, &mut vote))?;
        }
    }
    // Raw pixels or text may happen to start like an image, but not often.
    let verdict = |[encoded, raw, values]: [usize; 3]| match values {
        1.. if encoded * 4 >= values => Holds::EncodedImages,
        1.. if raw * 2 > values => Holds::RawImages,
        _ => Holds::Other,
    };
    Ok(votes.into_iter().map(|(name, votes)| (name, verdict(votes))).collect())
}

/// Decodes enough of an image to know that all of it can be, and gives a JPEG's seek points.
pub fn check_image(
    decoder: &mut Decoder,
    bytes: &[u8],
) -> Result<Option<Vec<u8>>, infeed_codec::Error> {
    let corner = Request::new(Rect::whole(Size::new(1, 1)));
    let decoded = decoder.open(bytes, Options::default())?.decode(&corner)?;
    Ok(decoded.new_seek_points.map(<[u8]>::to_vec))
}

/// A feature's type, as reports and manifests spell it.
pub fn type_name(kind: FeatureKind) -> &'static str {
    match kind {
        FeatureKind::Bytes => "bytes",
        FeatureKind::Float => "float",
        FeatureKind::Int => "int",
    }
}

/// An image that cannot be decoded is bad data, unless it is the machine that lacks memory.
pub fn image_error(place: impl Display, fault: &(dyn std::error::Error + 'static)) -> Error {
    let is_ours = fault.downcast_ref().is_some_and(infeed_codec::Error::is_out_of_memory);
    Error::new(
        if is_ours { ErrorKind::Io } else { ErrorKind::Data },
        format_args!("{place}: {fault}"),
    )
}
