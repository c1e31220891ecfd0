//! Recognising the input and reading it into a [`Catalog`].

mod archive;
mod coco;
mod files;
mod id_column;
mod join;
mod label_table;
mod listing;
mod masks;
mod matcher;
mod objects;
mod partners;
mod pattern;
mod several_rows;
mod splits;
mod walk;
mod webdataset;
mod yolo;
mod yolo_description;

use std::path::{Path, PathBuf};

use infeed_formats::names::{self, extension, is_image};
use infeed_formats::{Manifest, Part, expand_home};
use infeed_runtime::{count, some_of};
use infeed_storage::Result;

use self::listing::Kind;
pub use self::listing::is_shard_name;
use self::pattern::Pattern;
use crate::blob::Blob;
use crate::error::misuse;
use crate::{Catalog, FolderLayout};

/// What the user says that the input is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stated {
    Files,
    Parquet,
    Examples,
    Webdataset,
}

/// All that reading an input depends on.
pub struct Reading<'a> {
    pub layout: &'a FolderLayout,
    pub stated: Option<Stated>,
    /// The folder that is being written to, of which nothing is read.
    pub output: Option<&'a Path>,
    /// The columns that become tokens and that group folds, and so are not the label.
    pub caption: Option<&'a String>,
    pub group: Option<&'a String>,
    pub threads: usize,
}

/// Shards, each with the part of their records that is meant.
pub type Shards = Vec<(Part, Vec<PathBuf>)>;

/// Reads files into the catalog. If the inputs are shards of records, it only returns those.
pub fn read(
    inputs: &[PathBuf],
    reading: &Reading,
    catalog: &mut Catalog,
) -> Result<Option<Shards>> {
    let layout = reading.layout;
    let (mut kinds, mut found, mut blobs) = (Vec::new(), Shards::new(), Vec::new());
    let mut labels = layout.labels.as_deref().map(|path| expand_home(path).into_owned());
    for (input, part) in expand(inputs)? {
        let mut listed = listing::look_at(&input, reading.stated, reading, catalog)?;
        if listed.kind == Kind::Table && labels.is_none() {
            listed = listing::images_beside(&input, reading, catalog)?;
            labels = Some(input);
        }
        kinds.push(listed.kind);
        found.push((part, listed.containers));
        blobs.extend(listed.blobs);
    }
    let is_files = |kind| matches!(kind, Kind::Images | Kind::Zip | Kind::Tar);
    let kind = kinds[0];
    if kinds.iter().any(|&other| other != kind && !(is_files(other) && is_files(kind))) {
        return Err(misuse("the inputs are of different kinds; convert each kind on its own"));
    }
    let is_laid_out = labels.is_some()
        || !layout.stack.is_empty()
        || layout.masks.is_some()
        || layout.pattern.is_some();
    if !is_files(kind) && is_laid_out {
        return Err(misuse(
            "--labels, --masks, --pattern and --stack are for image files, in folders or archives",
        ));
    }
    let containers: Vec<_> = found.iter().flat_map(|(_, paths)| paths.clone()).collect();
    check_containers(&containers, reading.output)?;
    catalog.manifest = Manifest::describing(&containers).unwrap_or_default();
    if !is_files(kind) {
        return Ok(Some(found));
    }
    let looks_grouped = || kind == Kind::Tar && !is_laid_out && webdataset::fits(&blobs);
    if reading.stated.map_or_else(looks_grouped, |it| it == Stated::Webdataset) {
        webdataset::read(blobs, reading, catalog)?;
    } else {
        if kind == Kind::Tar && !is_laid_out {
            catalog.notes.extend(webdataset::doubt(&blobs).filter(|_| reading.stated.is_none()));
            archive::name_by_archive(&mut blobs, catalog);
        }
        read_images(blobs, labels.as_deref(), reading, catalog)?;
    }
    for name in catalog.files.keys().cloned().collect::<Vec<_>>() {
        catalog.make_room_for(&name);
    }
    Ok(None)
}

fn read_images(
    blobs: Vec<Blob>,
    labels: Option<&Path>,
    reading: &Reading,
    catalog: &mut Catalog,
) -> Result<()> {
    let layout = reading.layout;
    let yolo =
        labels.map(|path| listing::files_under(path, reading, catalog)).transpose()?.flatten();
    let is_labels = |blob: &Blob| match yolo {
        Some(_) => ["txt", "yaml", "yml", "names", "cache"].contains(&&*extension(&blob.name)),
        None => labels.is_some_and(|labels| labels.ends_with(&*blob.name)),
    };
    let mut images = keep_images(blobs, labels.is_some(), is_labels, catalog);
    let mask_files = masks::take(&mut images, reading, catalog)?;
    let mut items = files::group(images, &layout.stack, catalog);
    if items.is_empty() {
        return Ok(());
    }
    let pattern = layout.pattern.as_deref().map(Pattern::new).transpose()?;
    let mask_files =
        mask_files.map(|files| partners::find(&items, files, pattern.as_ref(), catalog));
    let yolo = labels
        .zip(yolo)
        .map(|(path, files)| yolo::pair(path, files, &items, pattern.as_ref(), catalog))
        .transpose()?;
    pattern.iter().try_for_each(|pattern| pattern.choose(&mut items, catalog))?;
    match (labels, yolo, &pattern) {
        (Some(path), Some(files), _) => yolo::read(path, files, items, reading, catalog)?,
        (Some(path), None, _) => join::read(path, items, pattern.as_ref(), reading, catalog)?,
        (None, _, Some(pattern)) => pattern.read(items, reading, catalog)?,
        (None, _, None) => files::read_class_folders(items, layout, catalog)?,
    }
    match (mask_files, &layout.masks) {
        (Some(files), _) => masks::attach(files, catalog),
        (None, Some(masks)) if catalog.drawing.is_none() => {
            return Err(misuse(format_args!(
                "--masks: {masks:?} is no folder, no ending of file names and no column of the labels; \
                 for COCO and YOLO labels, say segmentation or instances"
            )));
        }
        _ => {}
    }
    Ok(())
}

fn check_containers(containers: &[PathBuf], output: Option<&Path>) -> Result<()> {
    let output = output.and_then(|output| output.canonicalize().ok());
    let is_in_output = |file: &&PathBuf| {
        output.is_some() && file.canonicalize().is_ok_and(|it| it.parent() == output.as_deref())
    };
    if let Some(path) = containers.iter().find(is_in_output) {
        let cause = "the input is in the output folder; write to another folder";
        return Err(misuse(format_args!("{}: {cause}", path.display())));
    }
    match Manifest::disagreement(containers).map(|folders| folders.map(Path::display)) {
        None => Ok(()),
        Some([a, b]) => Err(misuse(format_args!(
            "{a} and {b} number their classes or tokens differently; first convert each with the \
             same --classes and --vocabulary"
        ))),
    }
}

/// Expands the patterns that a shell has not, and the sums of a TFDS folder's splits.
fn expand(inputs: &[PathBuf]) -> Result<Vec<(PathBuf, Part)>> {
    let mut paths = Vec::new();
    for input in inputs {
        let input = &expand_home(input).into_owned();
        let text = input.to_string_lossy().into_owned();
        let parts = Part::all_of(std::slice::from_ref(&text));
        let before = paths.len();
        if parts[0].sources != [&*text] {
            for part in parts {
                paths.extend(part.sources.iter().map(|source| (source.into(), part.clone())));
            }
            continue;
        }
        if !input.exists() {
            let is_shown =
                |path: &PathBuf| !names::is_clutter(names::file_name(&path.to_string_lossy()));
            let matches = glob::glob(&text).into_iter().flatten().flatten().filter(is_shown);
            paths.extend(matches.map(|path| (path, parts[0].clone())));
        }
        if paths.len() == before {
            paths.push((input.clone(), parts[0].clone()));
        }
    }
    if paths.is_empty() {
        return Err(misuse("there is no input; name a folder, an archive or shards"));
    }
    Ok(paths)
}

fn keep_images(
    blobs: Vec<Blob>,
    has_labels: bool,
    is_labels: impl Fn(&Blob) -> bool,
    catalog: &mut Catalog,
) -> Vec<Blob> {
    let (images, mut others): (Vec<_>, Vec<_>) = blobs.into_iter().partition(|blob| {
        // An id with no extension may well have a dot in it.
        let is_unmarked = || !(2..=5).contains(&extension(&blob.name).len());
        let is_image_inside = |bytes: Vec<u8>| infeed_codec::Format::of(&bytes).is_some();
        is_image(&blob.name) || is_unmarked() && catalog.blobs.read(blob).is_ok_and(is_image_inside)
    });
    // Terms and descriptions are no data, and every download has them.
    let is_notice = |blob: &Blob| {
        let name = names::file_name(&blob.name).to_lowercase();
        ["license", "licence", "readme"].iter().any(|start| name.starts_with(start))
    };
    others.retain(|blob| !is_labels(blob) && !is_notice(blob));
    if !others.is_empty() {
        let has = |ends: &[&str]| others.iter().any(|blob| ends.contains(&&*extension(&blob.name)));
        let hint = match () {
            () if has(&["xml"]) => {
                "; annotations in XML are not read, so export them as COCO or YOLO"
            }
            () if !has_labels && has(&["csv", "tsv", "jsonl", "json"]) => {
                "; --labels reads a table"
            }
            () if !has_labels && others.len() * 2 > images.len() && has(&["txt"]) => {
                "; --labels reads a folder of YOLO labels"
            }
            () => "",
        };
        catalog.notes.push(format!(
            "passed over {} with no image in it: {}{hint}",
            count(others.len(), "file"),
            some_of(others.iter().map(|blob| &blob.name), 3),
        ));
    }
    images
}
