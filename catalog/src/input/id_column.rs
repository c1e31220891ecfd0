//! Finding the column of a table that names the files.

use std::cmp::Reverse;
use std::collections::HashSet;

use infeed_formats::names::{LABEL_NAMES, is_image};
use infeed_runtime::{quoted, some_of};
use infeed_storage::Result;

use super::files::Item;
use super::matcher::{Match, Matcher};
use crate::catalog::Catalog;
use crate::error::bad_data;
use crate::table::{ID_NAMES, Table};

/// The rows that are tried.
const TRIED: usize = 1000;

struct Candidate<'a> {
    name: &'a String,
    /// The file that each tried row names.
    files: Vec<Option<usize>>,
    /// How many different ones those are.
    found: usize,
    has_extensions: bool,
    is_numbers: bool,
    /// Higher for a more usual name.
    usual: Option<usize>,
}

impl Candidate<'_> {
    fn matching_rows(&self) -> usize {
        self.files.iter().flatten().count()
    }
}

/// The columns, with those that name the most files first. Among equals, a usual name comes first.
fn candidates<'a>(table: &'a Table, matcher: &Matcher) -> Vec<Candidate<'a>> {
    let rows = (0..table.lines.len()).step_by(table.lines.len().div_ceil(TRIED).max(1));
    let find = |cell: &str| match matcher.find(cell) {
        Match::One(at, _) | Match::Several(at, _) => Some(at),
        Match::None => None,
    };
    let all = table.columns.iter().map(|(name, column)| {
        let files: Vec<_> = rows.clone().map(|row| find(&column.text(row)?)).collect();
        let cells = || rows.clone().filter_map(|row| column.text(row));
        Candidate {
            name,
            found: files.iter().flatten().collect::<HashSet<_>>().len(),
            files,
            has_extensions: cells().any(|it| is_image(&it)),
            is_numbers: cells().all(|it| it.parse::<u64>().is_ok()),
            usual: ID_NAMES.iter().rev().position(|known| known == name),
        }
    });
    let mut all: Vec<_> = all.collect();
    all.sort_by_key(|it| Reverse((it.found, it.usual)));
    // Where files are called `1.jpg` and so on, a column of row numbers names them too.
    let outranks = |it: &Candidate, first: &Candidate| {
        first.is_numbers
            && it.has_extensions
            && 2 * it.found > first.found
            && it.files != first.files
    };
    if let Some(at) = all.iter().position(|it| outranks(it, &all[0])) {
        all[..=at].rotate_right(1);
    }
    all
}

/// The column that names the most files.
pub fn find(
    table: &Table,
    matcher: &Matcher,
    items: &[Item],
    catalog: &mut Catalog,
) -> Result<String> {
    let all = candidates(table, matcher);
    // With a name that says what it is for, each row's own message is the more telling.
    let best = all.first().filter(|it| it.found > 0 || it.usual.is_some()).ok_or_else(|| {
        let cause = format!(
            "none of the columns {} names the image files ({}); check that the table belongs to \
             them, or name the column with --id-column",
            quoted(table.columns.keys()),
            some_of(items.iter().map(Item::name), 2)
        );
        bad_data(&table.name, cause)
    })?;
    let is_rival = |it: &&Candidate| {
        let is_less_likely = best.has_extensions && !it.has_extensions && best.usual >= it.usual
            || LABEL_NAMES.contains(&it.name.as_str());
        let is_likely =
            it.found >= best.found || it.found > 0 && it.has_extensions && best.is_numbers;
        is_likely && it.files != best.files && !is_less_likely
    };
    if let Some(rival) = all.iter().find(is_rival) {
        catalog.notes.push(format!(
            "{}: the column {:?} is taken to name the files, but {:?} names some too; --id-column chooses",
            table.name, best.name, rival.name
        ));
    }
    Ok(best.name.clone())
}

/// A column that leaves no doubt that it names files, for a table that need not have one. Plain
/// numbers count only if they are `needed` to tell its rows apart.
pub fn find_certain(table: &Table, matcher: &Matcher, needed: bool) -> Option<String> {
    let is_certain = |it: &Candidate| match it.has_extensions {
        true => it.found > 0,
        false => {
            it.usual.is_some()
                && 2 * it.matching_rows() > it.files.len()
                && (needed || !it.is_numbers)
        }
    };
    candidates(table, matcher).into_iter().find(is_certain).map(|it| it.name.clone())
}
