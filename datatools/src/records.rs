//! Opening shards for a tool, and reading their records.

use std::collections::HashSet;
use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use infeed_catalog::{FolderLayout, holds_loose_images, open_folder};
use infeed_codec::{Decoder, Format, Options, Request};
use infeed_engine::{Error, ErrorKind, Result};
pub use infeed_formats::names::LABEL_NAMES;
use infeed_formats::{
    Example, Feature, OpenOptions, Part, RecordSource, ShardSet, Tfds, derive_features,
    open_shards, resolve,
};
use infeed_storage::Storage;
use infeed_tensor::{Rect, Size};

use crate::raw::RawForm;

/// The distinct shards that files, folders and globs name. A TFDS folder gives all that are there, a
/// slice its whole split, and a folder of images itself.
pub fn find_shards(sources: &[String]) -> Result<Vec<PathBuf>> {
    let mut paths = Vec::new();
    let mut others = Vec::new();
    for source in Part::all_of(sources).iter().flat_map(|part| &part.sources) {
        match Tfds::named_by(source) {
            None if holds_loose_images(source.as_ref()) => paths.push(source.into()),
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

/// Opens what [`find_shards`] found.
pub fn open_all(paths: &[PathBuf], options: &OpenOptions) -> Result<ShardSet> {
    let mut sources = open_sources(paths, options)?;
    derive_features(&mut sources, &options.cache).map_err(Error::storage)?;
    Ok(ShardSet::of(sources, options.cache.clone()))
}

/// The same, without the features that depend on the whole dataset.
pub fn open_sources(
    paths: &[PathBuf],
    options: &OpenOptions,
) -> Result<Vec<Arc<dyn RecordSource>>> {
    let (options, storage) = (options.for_new_dataset(), Storage::default());
    let is_folder = |path: &&PathBuf| path.is_dir() || holds_loose_images(path);
    let open = || {
        let shards = paths.iter().filter(|path| !is_folder(path)).map(|path| (path, None));
        let shards = open_shards(shards, &storage, &options)?;
        let (mut shards, layout) = (shards.into_iter(), FolderLayout::new());
        let source = |path: &PathBuf| match is_folder(&path) {
            true => open_folder(std::slice::from_ref(path), &layout, &options),
            false => Ok(shards.next().expect("each shard has a source")),
        };
        paths.iter().map(source).collect::<Result<Vec<_>, _>>()
    };
    open().map_err(Error::storage)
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

/// An example's features, then its sequences.
pub fn all_features<'a>(example: &Example<'a>) -> impl Iterator<Item = (&'a str, Feature<'a>)> {
    example.iter().chain(example.sequences())
}

/// How the record says that `bytes`, of its feature `name`, hold pixels.
pub fn raw_form(name: &str, bytes: &[u8], example: &Example) -> Option<RawForm> {
    RawForm::stated(name, bytes, |other| Some(example.get(other)?.ints().take(4).collect()))
}

/// Decodes enough of an image to know that all of it can be, and gives a JPEG's seek points.
pub fn check_image(
    decoder: &mut Decoder,
    bytes: &[u8],
) -> Result<Option<Vec<u8>>, infeed_codec::Error> {
    let corner = Request::new(Rect::whole(Size::new(1, 1)));
    // Depth maps and images of many bands cannot be decoded as RGB.
    let stored = decoder.open(bytes, Options::default())?;
    let options = match stored.format() {
        Format::Jpeg => Options::default(),
        _ => Options { channels: stored.stored_channels(), keep_depth: true, ..Options::default() },
    };
    drop(stored);
    let decoded = decoder.open(bytes, options)?.decode(&corner)?;
    Ok(decoded.new_seek_points.map(<[u8]>::to_vec))
}

/// An image that cannot be decoded is bad data, unless it is the machine that lacks memory.
pub fn image_error(place: impl Display, fault: &(dyn std::error::Error + 'static)) -> Error {
    let is_ours = fault.downcast_ref().is_some_and(infeed_codec::Error::is_out_of_memory);
    Error::new(
        if is_ours { ErrorKind::Io } else { ErrorKind::Data },
        format_args!("{place}: {fault}"),
    )
}
