//! Telling files of one name apart by the split whose folder they lie in.

use std::collections::HashSet;
use std::fs;

use infeed_formats::names::{is_split, parts};

use super::files::Item;
use crate::blob::{Blob, Blobs};

/// Whether a cell such as `test/1.jpg` fits `1.jpg` of the input `train` only by name, and means
/// another image, in the split beside it.
pub fn is_of_another_split(cell: &str, item: &Item, blobs: &Blobs) -> bool {
    let other_len = |blob| {
        let depth = parts(item.name()).count();
        let (split, path) =
            (parts(cell).nth_back(depth).filter(|it| is_split(it))?, blobs.path_of(blob));
        let input = path.ancestors().nth(depth)?;
        input.file_name()?.to_str().filter(|&own| is_split(own) && own != split)?;
        Some(fs::metadata(input.with_file_name(split).join(item.name())).ok()?.len())
    };
    matches!(item, Item::One(blob) if other_len(blob).is_some_and(|len| len != blob.len))
}

/// The last of a path's folders that is a split, by letters that `val` and `validation` share.
pub fn split_of(path: &str) -> Option<String> {
    let folder = path.rsplit('/').skip(1).find(|it| is_split(it))?;
    Some(folder[..3].to_lowercase().replace("dev", "val"))
}

/// Each image's split. Folders that also hold `other`, or lie above the input's parent, do not count.
pub fn splits_of(images: &[Item], other: &Blob, blobs: &Blobs) -> Vec<Option<String>> {
    let path = blobs.describe(other);
    let above = path.strip_suffix(&*other.name).unwrap_or_default();
    let split = |image: &Item| {
        let path = blobs.describe(image.first_file());
        let shared =
            path.split_inclusive('/').zip(above.split_inclusive('/')).take_while(|(a, b)| a == b);
        let depth = parts(&image.first_file().name).count();
        let near = path.rmatch_indices('/').nth(depth + 1).map_or(0, |(slash, _)| slash + 1);
        split_of(&path[near.max(shared.map(|it| it.0.len()).sum())..])
    };
    images.iter().map(split).collect()
}

/// Takes out the files of other splits, as when `masks` serves `images/val`, if the images' are there.
pub fn take_other_splits(splits: &[Option<String>], others: &mut Vec<Blob>) -> Vec<Blob> {
    let own: HashSet<_> = splits.iter().cloned().collect();
    let present: HashSet<_> = others.iter().map(|blob| split_of(&blob.name)).collect();
    if own.contains(&None) || !own.is_subset(&present) {
        return Vec::new();
    }
    let is_other =
        |blob: &mut Blob| split_of(&blob.name).is_some_and(|it| !own.contains(&Some(it)));
    others.extract_if(.., is_other).collect()
}
