//! Recognising the input and reading it into a [`Catalog`].

mod archive;
mod coco;
mod files;
mod join;
mod listing;
mod matcher;
mod parquet;
mod records;
mod webdataset;

use std::path::{Path, PathBuf};

use infeed_engine::Result;

use self::listing::{Kind, Lister};
use super::ConvertOptions;
use super::catalog::Catalog;
use super::names::{self, is_image};
use super::options::DatasetFormat;
use crate::manifest::Manifest;
use crate::misuse;
use crate::text::{count, some_of};

/// Reads `inputs`, but nothing inside `output`.
pub fn read(
    inputs: &[PathBuf],
    output: &Path,
    options: &ConvertOptions,
    catalog: &mut Catalog,
) -> Result<()> {
    let lister = Lister::new(output, &options.control);
    let (mut kinds, mut found, mut blobs) = (Vec::new(), Vec::new(), Vec::new());
    let mut labels = options.labels.clone();
    for input in expand(inputs)? {
        let mut listed = lister.look_at(&input, options.input_format, catalog)?;
        if listed.kind == Kind::Table && labels.is_none() {
            listed = lister.images_beside(&input, catalog)?;
            labels = Some(input);
        }
        kinds.push(listed.kind);
        found.extend(listed.containers);
        blobs.extend(listed.blobs);
    }
    let is_files = |kind| matches!(kind, Kind::Images | Kind::Zip | Kind::Tar);
    let kind = kinds[0];
    if kinds.iter().any(|&other| other != kind && !(is_files(other) && is_files(kind))) {
        return Err(misuse("the inputs are of different kinds; convert each kind on its own"));
    }
    if let Some(path) = found.iter().find(|path| lister.is_in_output(path)) {
        let cause = "the input is in the output folder; write to another folder";
        return Err(misuse(format_args!("{}: {cause}", path.display())));
    }
    if !is_files(kind) && (labels.is_some() || !options.stack.is_empty()) {
        return Err(misuse("--labels and --stack are for image files, in folders or archives"));
    }
    if let Some([a, b]) = Manifest::disagreement(&found).map(|folders| folders.map(Path::display)) {
        return Err(misuse(format_args!(
            "{a} and {b} number their classes or tokens differently; first convert each with the \
             same --classes and --vocabulary"
        )));
    }
    let known = Manifest::describing(&found);
    match kind {
        Kind::Records => records::read(&found, known.as_ref(), options, catalog)?,
        Kind::Parquet => parquet::read(&found, options, catalog)?,
        _ => {
            let is_plain = labels.is_some() || !options.stack.is_empty();
            let looks_grouped = || kind == Kind::Tar && !is_plain && webdataset::fits(&blobs);
            if options.input_format.map_or_else(looks_grouped, |it| it == DatasetFormat::Webdataset)
            {
                webdataset::read(blobs, options, catalog)?;
            } else {
                let images = keep_images(blobs, labels.as_deref(), catalog);
                let items = files::group(images, &options.stack, catalog);
                match &labels {
                    _ if items.is_empty() => {}
                    Some(path) => {
                        let text = lister.read_text(path, catalog)?;
                        let name = path.display().to_string();
                        join::read(&name, text, items, options, catalog)?;
                    }
                    None => files::read_class_folders(items, options, catalog)?,
                }
            }
        }
    }
    if let Some(known) = known {
        catalog.manifest = known;
    }
    Ok(())
}

/// Expands the patterns that a shell has not.
fn expand(inputs: &[PathBuf]) -> Result<Vec<PathBuf>> {
    let mut paths = Vec::new();
    for input in inputs {
        let pattern = input.to_string_lossy();
        let matches = glob::glob(&pattern).into_iter().flatten().flatten();
        let before = paths.len();
        if !input.exists() {
            let is_shown =
                |path: &PathBuf| !names::is_clutter(names::file_name(&path.to_string_lossy()));
            paths.extend(matches.filter(is_shown));
        }
        if paths.len() == before {
            paths.push(input.clone());
        }
    }
    if paths.is_empty() {
        return Err(misuse("there is no input; name a folder, an archive or shards"));
    }
    Ok(paths)
}

fn keep_images(
    blobs: Vec<super::blob::Blob>,
    labels: Option<&Path>,
    catalog: &mut Catalog,
) -> Vec<super::blob::Blob> {
    let (images, mut others): (Vec<_>, Vec<_>) = blobs.into_iter().partition(|blob| {
        // An id with no extension may well have a dot in it.
        let is_unmarked = || !(2..=5).contains(&names::extension(&blob.name).len());
        let is_image_inside = |bytes: Vec<u8>| infeed_codec::Format::of(&bytes).is_some();
        is_image(&blob.name)
            || is_unmarked() && catalog.storage.read(blob).is_ok_and(is_image_inside)
    });
    others.retain(|blob| labels.is_none_or(|labels| !labels.ends_with(&*blob.name)));
    if !others.is_empty() {
        let is_table =
            |name: &str| ["csv", "tsv", "jsonl", "json"].contains(&&*names::extension(name));
        let has_table = labels.is_none() && others.iter().any(|blob| is_table(&blob.name));
        catalog.notes.push(format!(
            "passed over {} with no image in it: {}{}",
            count(others.len(), "file"),
            some_of(others.iter().map(|blob| &blob.name), 3),
            if has_table { "; --labels reads a table" } else { "" }
        ));
    }
    images
}
