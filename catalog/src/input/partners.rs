//! Finding each image's file of the same name among others, such as masks.

use std::collections::{HashMap, HashSet};

use infeed_formats::names::{file_name, fold_case};

use super::files::Item;
use super::matcher::is_split;
use crate::blob::Blob;
use crate::catalog::Catalog;

/// Each partner, by the name of its image's first file.
pub type Partners = HashMap<Box<str>, Blob>;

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

/// How many of an image's folders its partner has too, and how many of the last ones in order.
fn likeness(image: &str, partner: &str) -> (usize, usize) {
    let [ours, theirs] = [image, partner].map(|path| path.rsplit('/').skip(1));
    let shared = ours.clone().filter(|&folder| theirs.clone().any(|it| it == folder)).count();
    (shared, ours.zip(theirs).take_while(|(a, b)| a == b).count())
}

/// Drops the files of splits that hold none of the images, as when `masks` serves `images/val`.
fn keep_own_splits(images: &[Item], others: &mut Vec<Blob>, catalog: &Catalog) {
    let split_of = |path: &str| path.rsplit('/').skip(1).find(|it| is_split(it)).map(fold_case);
    let paths = images.iter().map(|image| catalog.blobs.describe(image.first_file()));
    let own: HashSet<_> = paths.map(|path| split_of(&path)).collect();
    let is_own = |blob: &Blob| split_of(&blob.name).map(|split| own.contains(&Some(split)));
    if !own.contains(&None) && others.iter().any(|blob| is_own(blob) == Some(true)) {
        others.retain(|blob| is_own(blob) != Some(false));
    }
}

/// For each image, its partner among `others`, which may all add an ending to the name. Of several,
/// it is the one that shares most folders. Others that are left over are reported.
///
/// Give it the images that will be left out too, or their partners go to their namesakes.
pub fn find(images: &[Item], mut others: Vec<Blob>, catalog: &mut Catalog) -> Partners {
    keep_own_splits(images, &mut others, catalog);
    let stems: Vec<_> = others.iter().map(|blob| stem(&blob.name)).collect();
    // A stack goes by its first file's name, and by its own.
    let names: Vec<_> =
        images.iter().map(|it| [&it.first_file().name, it.name()].map(stem)).collect();
    let (ending, mut by_name) = (common_ending(&stems), HashMap::<_, Vec<_>>::new());
    for (at, both) in names.iter().enumerate() {
        for name in both {
            let namesakes = by_name.entry(file_name(name)).or_default();
            namesakes.extend(Some(at).filter(|at| namesakes.last() != Some(at)));
        }
    }
    let mut claims = Vec::new();
    for (other, stem) in others.into_iter().zip(&stems) {
        // The ending may be longer than what was added, as it is for a single file.
        let cuts = ending.match_indices(['_', '-', '.']).map(|(at, _)| ending.len() - at).rev();
        let mut wanted =
            [0].into_iter().chain(cuts).map(|cut| file_name(&stem[..stem.len() - cut]));
        let candidates = wanted.find_map(|name| by_name.get(name)).into_iter().flatten();
        let mut ranked: Vec<_> =
            candidates.map(|&at| (likeness(&names[at][0], stem), at)).collect();
        ranked.sort_unstable_by(|a, b| b.cmp(a));
        let cause = match ranked[..] {
            [] => "no image has its name".into(),
            [(best, a), (next, b), ..] if best == next => {
                format!(
                    "it may belong to {} or {}; give both the same folders",
                    names[b][0], names[a][0]
                )
            }
            [(likeness, at), ..] => {
                claims.push((likeness, at, other));
                continue;
            }
        };
        catalog.report(catalog.blobs.describe(&other), cause);
    }
    claims.sort_by_key(|claim| std::cmp::Reverse(claim.0));
    let mut partners = Partners::new();
    for (_, at, other) in claims {
        let image = &images[at].first_file().name;
        match partners.get(image) {
            None => drop(partners.insert(image.clone(), other)),
            Some(first) => catalog.report(
                catalog.blobs.describe(&other),
                format_args!("{} belongs to the same image; keep one", first.name),
            ),
        }
    }
    partners
}
