//! WebDataset: the files that share a name up to its first dot are one sample.

use indexmap::IndexMap;
use infeed_formats::names::{ID, IMAGE, PATH, is_image};
use infeed_formats::webdataset::{
    file_feature, holds_values, is_class, naming_order, read_values, split_name,
};
use infeed_storage::{ErrorKind, Result};

use super::Reading;
use crate::blob::Blob;
use crate::catalog::Catalog;
use crate::error::{bad_data, check_cancelled};
use crate::labels::choose_label;
use crate::table::json::adding_to;

/// More files than this under one name are samples whose ids have dots, as in `cat.12.jpg`.
const MOST_FILES: usize = 64;

/// Whether most names have the several files of a sample.
pub fn fits(blobs: &[Blob]) -> bool {
    by_name(blobs).filter(is_sample).count() * 2 > by_name(blobs).count()
}

/// A note for files that are read one by one, although some images look like parts of one sample.
pub fn doubt(blobs: &[Blob]) -> Option<String> {
    let has_two_images = |files: &&[Blob]| files.iter().filter(|it| is_image(&it.name)).count() > 1;
    let files = by_name(blobs).filter(is_sample).find(has_two_images)?;
    Some(format!(
        "{} and {} are taken for two samples; if they are one, read the tar files as WebDataset, \
         as with --input-format webdataset",
        files[0].name, files[1].name
    ))
}

fn by_name(blobs: &[Blob]) -> impl Iterator<Item = &[Blob]> {
    blobs.chunk_by(|a, b| split_name(&a.name).0 == split_name(&b.name).0)
}

/// Whether a name has several files, which differ in more than a number.
fn is_sample(files: &&[Blob]) -> bool {
    let is_numbered =
        |blob: &Blob| split_name(&blob.name).1.starts_with(|c: char| c.is_ascii_digit());
    (2..=MOST_FILES).contains(&files.len()) && !files.iter().all(is_numbered)
        || files.len() > MOST_FILES
            && files.iter().any(|it| !is_numbered(it) && !is_image(&it.name))
}

pub fn read(blobs: Vec<Blob>, reading: &Reading, catalog: &mut Catalog) -> Result<()> {
    let mut samples = IndexMap::<_, Vec<Blob>>::new();
    for blob in blobs {
        samples.entry((blob.source, split_name(&blob.name).0.to_owned())).or_default().push(blob);
    }
    for (row, ((_, key), files)) in samples.into_iter().enumerate() {
        check_cancelled()?;
        match read_sample(row, files, catalog) {
            Ok(()) => catalog.rows.push(row),
            Err(problem) if problem.kind() == ErrorKind::Damaged => {
                catalog.problems.push(problem.to_string())
            }
            Err(error) => return Err(error),
        }
        if catalog.column_mut(ID).text(row).is_none() {
            catalog.column_mut(ID).push_text(row, &key);
        }
    }
    catalog.name = Some(if catalog.columns.contains_key(PATH) { PATH } else { ID }.into());
    choose_label(catalog, reading, false)?;
    if catalog.images.iter().any(|name| name == IMAGE) {
        let has_image =
            |catalog: &Catalog, row| catalog.files_of(row).any(|(name, _)| name == IMAGE);
        catalog.reject(|catalog, row| {
            (!has_image(catalog, row)).then(|| "the sample has no image".into())
        });
    }
    Ok(())
}

fn read_sample(row: usize, mut files: Vec<Blob>, catalog: &mut Catalog) -> Result<()> {
    files.sort_by(|a, b| naming_order(&a.name).cmp(&naming_order(&b.name)));
    let has_class = files.iter().any(|blob| is_class(&blob.name));
    for blob in files {
        let suffix = split_name(&blob.name).1;
        if holds_values(suffix) {
            let file = (suffix, &catalog.blobs.read(&blob)?[..]);
            read_values(file, has_class, &mut adding_to(&mut catalog.columns, row))
                .map_err(|error| bad_data(catalog.blobs.describe(&blob), error))?;
        } else {
            let is_taken = |feature: &str| catalog.files_of(row).any(|(taken, _)| taken == feature);
            let feature = file_feature(suffix, is_taken)
                .map_err(|it| bad_data(catalog.blobs.describe(&blob), it))?;
            let is_image = is_image(&blob.name);
            catalog.set_file(&feature, row, blob, is_image);
        }
    }
    Ok(())
}
