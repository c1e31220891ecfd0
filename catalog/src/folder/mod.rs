//! Loose files as one record source.
//!
//! The listing and the labels become a table of [templates](infeed_formats::spliced), in which each
//! file is a hole.

mod index;
mod source;

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use infeed_formats::names::{extension, is_clutter, is_image};
use infeed_formats::{OpenOptions, RecordSource};
use infeed_runtime::warn;
use infeed_storage::Result;

use self::index::Index;
use self::source::Folder;
use crate::FolderLayout;

/// So many files show whether a folder holds images or shards.
const LOOKED_AT: usize = 200;

/// Opens folders or archives of images as one source, with the features that `convert` gives them.
pub fn open_folder(
    inputs: &[PathBuf],
    layout: &FolderLayout,
    options: &OpenOptions,
) -> Result<Arc<dyn RecordSource>> {
    layout.check()?;
    let index = Index::open(inputs, layout, options)?;
    if !options.is_quiet {
        index
            .header
            .notes
            .iter()
            .for_each(|note| warn(&format!("{}: {note}", inputs[0].display())));
    }
    let folder = Folder::new(&inputs[0], index);
    folder.check(options)?;
    Ok(Arc::new(folder))
}

/// Whether a path is a zip file, or a folder in which most files are images.
pub fn holds_loose_images(path: &Path) -> bool {
    let (mut folders, mut visited, mut images, mut others) = (vec![path.to_owned()], 0, 0, 0);
    while let Some(folder) =
        folders.pop().filter(|_| images + others < LOOKED_AT && visited < LOOKED_AT)
    {
        visited += 1;
        for entry in fs::read_dir(folder).into_iter().flatten().flatten().take(10 * LOOKED_AT) {
            match entry.file_name().to_string_lossy() {
                name if is_clutter(&name) => {}
                name if is_image(&name) => images += 1,
                // Shards are never mistaken for the notes beside some images.
                name if visited == 1
                    && (crate::is_shard_name(&name)
                        || ["tar", "parquet"].contains(&&*extension(&name))) =>
                {
                    return false;
                }
                _ if entry.path().is_dir() => folders.push(entry.path()),
                _ => others += 1,
            }
        }
    }
    images > 0 && images * 2 >= others
        || path.is_file() && extension(&path.to_string_lossy()) == "zip"
}
