//! WebDataset: the files that share a name up to its first dot are one sample.

use indexmap::IndexMap;
use infeed_engine::Result;
use serde_json::Value;

use crate::convert::ConvertOptions;
use crate::convert::blob::Blob;
use crate::convert::catalog::{Catalog, ID, IMAGE, LABEL, PATH};
use crate::convert::column::Cell;
use crate::convert::labels::choose_label;
use crate::convert::names::{file_name, is_image, split_image_extension};
use crate::convert::table::json::add_row;
use crate::records::split_damage;

/// A file's key, and what follows the dot.
fn split(name: &str) -> (&str, &str) {
    let suffix = file_name(name).split_once('.').map_or("", |(_, suffix)| suffix);
    (name[..name.len() - suffix.len()].trim_end_matches('.'), suffix)
}

/// Whether most images have a file of another kind beside them, under their name.
pub fn fits(blobs: &[Blob]) -> bool {
    let samples = blobs.chunk_by(|a, b| split(&a.name).0 == split(&b.name).0);
    let is_described =
        |files: &&[Blob]| files.len() > 1 && files.iter().any(|it| !is_image(&it.name));
    samples.clone().filter(is_described).count() * 2 > samples.count()
}

pub fn read(blobs: Vec<Blob>, options: &ConvertOptions, catalog: &mut Catalog) -> Result<()> {
    let mut samples = IndexMap::<_, Vec<Blob>>::new();
    for blob in blobs {
        samples.entry((blob.source, split(&blob.name).0.to_owned())).or_default().push(blob);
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
    let has_class = files.iter().any(|blob| split(&blob.name).1 == "cls");
    for blob in files {
        let suffix = split(&blob.name).1.to_owned();
        let text = || Ok(String::from_utf8_lossy(&catalog.storage.read(&blob)?).into_owned());
        match &*suffix {
            "cls" => {
                let text: String = text()?;
                let cell =
                    text.trim().parse().map_or(Cell::Text(text.trim().as_bytes()), Cell::Int);
                catalog.column_mut(LABEL).push(row, cell);
            }
            "txt" => {
                let text = text()?;
                catalog.column_mut("txt").push_text(row, text.trim_end_matches(['\r', '\n']));
            }
            "json" => {
                let fail = |error| crate::bad_data(catalog.storage.describe(&blob), error);
                let mut fields = match serde_json::from_str(&text()?).map_err(fail)? {
                    Value::Object(fields) => fields,
                    other => [("json".to_owned(), other)].into_iter().collect(),
                };
                if has_class && let Some(theirs) = fields.remove(LABEL) {
                    fields.insert(format!("json/{LABEL}"), theirs);
                }
                add_row(&mut catalog.columns, row, &fields.into());
            }
            _ => {
                let (dotted, is_image) = (format!(".{suffix}"), is_image(&blob.name));
                let stem = split_image_extension(&dotted).0.trim_start_matches('.');
                let mut feature = if stem.is_empty() && is_image { IMAGE } else { stem };
                // A second image, as in `1.jpg` and `1.png`, goes by its extension.
                if catalog.blobs(row).any(|(taken, _)| taken == feature) {
                    feature = &suffix;
                }
                catalog.set_file(
                    feature.strip_suffix(".bin").unwrap_or(feature),
                    row,
                    blob,
                    is_image,
                );
            }
        }
    }
    Ok(())
}
