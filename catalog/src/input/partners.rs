//! Finding each image's file of the same name among others, such as masks.

use std::collections::HashMap;

use infeed_formats::names::{file_name, fold_case};

use crate::blob::Blob;
use crate::catalog::Catalog;

/// A path without its extension, in lower case.
fn stem(path: &str) -> String {
    let dot = file_name(path).rfind('.').map_or(0, |dot| file_name(path).len() - dot);
    fold_case(&path[..path.len() - dot])
}

/// What all the names end in from a `_`, `-` or `.` on, such as `_mask`.
fn common_ending(stems: &[String]) -> &str {
    let first = stems.first().map_or("", |it| file_name(it));
    let endings = first.match_indices(['_', '-', '.']).map(|(at, _)| &first[at..]);
    endings.into_iter().find(|ending| stems.iter().all(|it| it.ends_with(ending))).unwrap_or("")
}

/// For each image, its partner among `others`, which may all add an ending to the name. Of several,
/// it is the one that shares most folders. Others that are left over are reported.
pub fn find<'a>(
    images: &[&str],
    others: &'a [Blob],
    catalog: &mut Catalog,
) -> Vec<Option<&'a Blob>> {
    let stems: Vec<_> = others.iter().map(|blob| stem(&blob.name)).collect();
    let images: Vec<_> = images.iter().map(|name| stem(name)).collect();
    let (ending, mut by_name) = (common_ending(&stems), HashMap::<_, Vec<_>>::new());
    for (at, image) in images.iter().enumerate() {
        by_name.entry(file_name(image)).or_default().push(at);
    }
    let mut partners = vec![None::<&Blob>; images.len()];
    for (other, stem) in others.iter().zip(&stems) {
        // The ending may be longer than what was added, as it is for a single file.
        let cuts = ending.match_indices(['_', '-', '.']).map(|(at, _)| ending.len() - at).rev();
        let names = [0].into_iter().chain(cuts).map(|cut| file_name(&stem[..stem.len() - cut]));
        let candidates = names.into_iter().find_map(|name| by_name.get(name));
        let likeness = |at: usize| {
            let folders = images[at].rsplit('/').skip(1);
            folders.filter(|folder| stem.rsplit('/').skip(1).any(|it| it == *folder)).count()
        };
        let mut ranked: Vec<_> =
            candidates.into_iter().flatten().map(|&at| (likeness(at), at)).collect();
        ranked.sort_unstable_by(|a, b| b.cmp(a));
        let cause = match ranked[..] {
            [] => "no image has its name".into(),
            [(best, a), (next, b), ..] if best == next => {
                format!(
                    "it may belong to {} or {}; give both the same folders",
                    images[b], images[a]
                )
            }
            [(_, at), ..] => match partners[at] {
                Some(first) => format!("{} belongs to the same image; keep one", first.name),
                None => {
                    partners[at] = Some(other);
                    continue;
                }
            },
        };
        catalog.report(catalog.blobs.describe(other), cause);
    }
    partners
}
