//! Finding each image's file of the same name among others, such as masks.

use std::collections::HashMap;

use infeed_formats::names::{file_name, fold_case};

use super::files::Item;
use super::pattern::Pattern;
use super::splits::{split_of, splits_of, take_other_splits};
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

/// Says so if an image has no partner, but a file of another split has its name.
fn note_namesake(images: &[Item], partners: &Partners, unread: &[Blob], catalog: &mut Catalog) {
    let lone = images.iter().filter(|it| !partners.contains_key(&it.first_file().name));
    let lone: HashMap<_, _> = lone.map(|it| (stem(file_name(it.name())), it.name())).collect();
    let note = unread.iter().find_map(|blob| {
        let image = lone.get(&stem(file_name(&blob.name)))?;
        Some(format!(
            "{} is of another split, and so is not read for {image}; if it should be, move it",
            catalog.blobs.describe(blob)
        ))
    });
    catalog.notes.extend(note);
}

/// For each image, its partner among `others`, which may all add an ending to the name. Of several,
/// it is the one that shares most folders. Others that are left over are reported.
///
/// Give it the images that `pattern` will leave out too, or their partners go to their namesakes.
pub fn find(
    images: &[Item],
    mut others: Vec<Blob>,
    pattern: Option<&Pattern>,
    catalog: &mut Catalog,
) -> Partners {
    let Some(first) = others.first() else { return Partners::new() };
    let splits = splits_of(images, first, &catalog.blobs);
    let unread = take_other_splits(&splits, &mut others);
    let is_kept: Vec<_> =
        images.iter().map(|image| pattern.is_none_or(|it| it.fits(image))).collect();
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
        let split = split_of(&other.name);
        let is_in_split =
            |&&at: &&usize| split.is_none() || splits[at].is_none() || splits[at] == split;
        let rank = |&at: &usize| ((likeness(&names[at][0], stem), is_kept[at]), at);
        let mut ranked: Vec<_> = candidates.clone().filter(is_in_split).map(rank).collect();
        ranked.sort_unstable_by(|a, b| b.cmp(a));
        let cause = match ranked[..] {
            [] if candidates.count() > 0 => "only an image of another split has its name".into(),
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
    note_namesake(images, &partners, &unread, catalog);
    partners
}
