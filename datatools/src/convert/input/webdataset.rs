//! WebDataset: the files that share a name up to its first dot are one sample.

use indexmap::IndexMap;
use infeed_engine::Result;
use infeed_formats::webdataset::{file_feature, holds_values, read_values, split_name};

use crate::convert::ConvertOptions;
use crate::convert::blob::Blob;
use crate::convert::catalog::{Catalog, ID, IMAGE, PATH};
use crate::convert::labels::choose_label;
use crate::convert::names::is_image;
use crate::convert::table::json::adding_to;
use crate::records::split_damage;

/// Whether most images have a file of another kind beside them, under their name.
pub fn fits(blobs: &[Blob]) -> bool {
    let samples = blobs.chunk_by(|a, b| split_name(&a.name).0 == split_name(&b.name).0);
    let is_described =
        |files: &&[Blob]| files.len() > 1 && files.iter().any(|it| !is_image(&it.name));
    samples.clone().filter(is_described).count() * 2 > samples.count()
}

pub fn read(blobs: Vec<Blob>, options: &ConvertOptions, catalog: &mut Catalog) -> Result<()> {
    let mut samples = IndexMap::<_, Vec<Blob>>::new();
    for blob in blobs {
        samples.entry((blob.source, split_name(&blob.name).0.to_owned())).or_default().push(blob);
    }
    for (row, ((_, key), files)) in samples.into_iter().enumerate() {
        options.control.check_stop()?;
        match split_damage(read_sample(row, files, catalog))? {
            Ok(()) => catalog.rows.push(row),
            Err(problem) => catalog.problems.push(problem.to_string()),
        }
        if catalog.column_mut(ID).text(row).is_none() {
            catalog.column_mut(ID).push_text(row, &key);
        }
    }
    catalog.name = Some(if catalog.columns.contains_key(PATH) { PATH } else { ID }.into());
    choose_label(catalog, options, false)?;
    if catalog.images.iter().any(|name| name == IMAGE) {
        let has_image = |catalog: &Catalog, row| catalog.blobs(row).any(|(name, _)| name == IMAGE);
        catalog.reject(|catalog, row| {
            (!has_image(catalog, row)).then(|| "the sample has no image".into())
        });
    }
    Ok(())
}

fn read_sample(row: usize, files: Vec<Blob>, catalog: &mut Catalog) -> Result<()> {
    let has_class = files.iter().any(|blob| split_name(&blob.name).1 == "cls");
    for blob in files {
        let suffix = split_name(&blob.name).1;
        if holds_values(suffix) {
            let file = (suffix, &catalog.storage.read(&blob)?[..]);
            read_values(file, has_class, &mut adding_to(&mut catalog.columns, row))
                .map_err(|error| crate::bad_data(catalog.storage.describe(&blob), error))?;
        } else {
            let is_taken = |feature: &str| catalog.blobs(row).any(|(taken, _)| taken == feature);
            let (feature, is_image) = (file_feature(suffix, is_taken), is_image(&blob.name));
            catalog.set_file(&feature, row, blob, is_image);
        }
    }
    Ok(())
}
