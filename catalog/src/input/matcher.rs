//! Finding the file that a table's cell means.

use infeed_formats::names::{clean_path, file_name, fold_case, parts, split_image_extension};
use xxhash_rust::xxh3::xxh3_64;

use super::files::Item;

/// Files by the ends of their paths, whatever the letter case or extension.
pub struct Matcher<'a> {
    items: &'a [Item],
    /// The hash of each file's last part, and of its last two, with its position.
    keys: Vec<(u64, u32)>,
}

pub enum Match {
    /// The file, and how many parts of its path the cell gave.
    One(usize, usize),
    /// Two of the files that fit equally well.
    Several(usize, usize),
    None,
}

/// A hash of the last parts of a path, whatever their letter case or extension.
pub fn key(path: &str, depth: usize) -> u64 {
    let tail = parts(split_image_extension(path).0).rev().take(depth);
    tail.fold(0, |hash: u64, part| hash.rotate_left(1) ^ xxh3_64(fold_case(part).as_bytes()))
}

impl<'a> Matcher<'a> {
    pub fn new(items: &'a [Item]) -> Self {
        let keys_of =
            |(at, item): (usize, &Item)| [1, 2].map(|depth| (key(item.name(), depth), at as u32));
        let mut keys: Vec<_> = items.iter().enumerate().flat_map(keys_of).collect();
        keys.sort_unstable();
        keys.dedup();
        Self { items, keys }
    }

    pub fn find(&self, cell: &str) -> Match {
        let wanted = clean_path(cell);
        // Two parts first, since thousands of folders may each hold a `0001.jpg`.
        for depth in (1..=1 + usize::from(wanted.contains('/'))).rev() {
            let hash = key(&wanted, depth);
            let start = self.keys.partition_point(|key| key.0 < hash);
            let candidates = self.keys[start..].iter().take_while(|key| key.0 == hash);
            let mut ranked: Vec<_> = candidates
                .filter_map(|&(_, at)| {
                    Some((fit(&wanted, self.items[at as usize].name())?, at as usize))
                })
                .collect();
            ranked.sort_unstable_by(|a, b| b.0.cmp(&a.0).then(a.1.cmp(&b.1)));
            match ranked[..] {
                [] => {}
                [(best, a), (next, b), ..] if best == next => return Match::Several(a, b),
                [((depth, ..), at), ..] => return Match::One(at, depth),
            }
        }
        Match::None
    }

    /// A file whose name is `cell` with zeros in front, which spreadsheets drop.
    pub fn with_leading_zeros(&self, cell: &str) -> Option<&str> {
        cell.parse::<u64>().ok()?;
        (1..16).find_map(|zeros| match self.find(&format!("{}{cell}", "0".repeat(zeros))) {
            Match::One(at, _) => Some(file_name(self.items[at].name())),
            _ => None,
        })
    }
}

/// If one path ends with the other: the parts that they share, whether that is all of both, and
/// whether letter case agrees.
pub fn fit(wanted: &str, name: &str) -> Option<(usize, bool, bool)> {
    let (wanted_stem, wanted_extension) = split_image_extension(wanted);
    let (stem, extension) = split_image_extension(name);
    if !wanted_extension.is_empty() && !wanted_extension.eq_ignore_ascii_case(extension) {
        return None;
    }
    let (mut depth, mut is_exact) =
        (0, wanted_extension.is_empty() || wanted_extension == extension);
    for (a, b) in parts(wanted_stem).rev().zip(parts(stem).rev()) {
        if a != b && fold_case(a) != fold_case(b) {
            return None;
        }
        (depth, is_exact) = (depth + 1, is_exact && a == b);
    }
    (depth > 0).then(|| (depth, parts(wanted_stem).count() == parts(stem).count(), is_exact))
}
