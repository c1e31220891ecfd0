//! Masks that are files: in a folder of their own, or beside their images.

use std::path::Path;

use infeed_formats::FeatureType;
use infeed_formats::names::{MASK, is_image, split_image_extension};
use infeed_storage::Result;

use super::partners::Partners;
use super::{Reading, listing};
use crate::blob::Blob;
use crate::catalog::Catalog;

/// The files that `--masks` names, if it names any. They are taken out of `images`.
pub fn take(
    images: &mut Vec<Blob>,
    reading: &Reading,
    catalog: &mut Catalog,
) -> Result<Option<Vec<Blob>>> {
    let Some(masks) = &reading.layout.masks else { return Ok(None) };
    let folder = format!("/{}/", masks.trim_matches('/'));
    let is_in_folder = |blob: &mut Blob| format!("/{}", blob.name).contains(&folder);
    let mut found: Vec<_> = images.extract_if(.., is_in_folder).collect();
    if found.is_empty()
        && let Some(files) = listing::files_under(Path::new(masks), reading, catalog)?
    {
        found = files.into_iter().filter(|blob| is_image(&blob.name)).collect();
        let real = Path::new(masks).canonicalize().ok();
        let real_roots: Vec<_> = catalog.blobs.real_paths().collect();
        let is_mask = |blob: &Blob| {
            let path = real_roots[blob.source as usize].join(&*blob.name);
            real.as_ref().is_some_and(|real| path.starts_with(real))
        };
        images.retain(|blob| !is_mask(blob));
    }
    if found.is_empty() {
        let ending = split_image_extension(masks).0;
        found.extend(
            images.extract_if(.., |blob| split_image_extension(&blob.name).0.ends_with(ending)),
        );
    }
    Ok(Some(found).filter(|found| !found.is_empty()))
}

/// Gives each row its mask.
pub fn attach(mut masks: Partners, catalog: &mut Catalog) {
    for row in catalog.rows.clone() {
        let mask = catalog.files_of(row).next().and_then(|(_, image)| masks.remove(&image.name));
        mask.into_iter().for_each(|mask| catalog.set_file(MASK, row, mask, true));
    }
    catalog.reject(|catalog, row| {
        catalog.files_of(row).all(|(name, _)| name != MASK).then(|| "no mask has its name".into())
    });
    catalog.manifest.types.insert(MASK.into(), FeatureType::Mask);
    catalog.has_exact_sizes = true;
}
