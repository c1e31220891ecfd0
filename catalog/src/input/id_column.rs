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
    /// Higher for a more usual name.
    usual: Option<usize>,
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
        Candidate {
            name,
            found: files.iter().flatten().collect::<HashSet<_>>().len(),
            files,
            has_extensions: rows.clone().filter_map(|row| column.text(row)).any(|it| is_image(&it)),
            usual: ID_NAMES.iter().rev().position(|known| known == name),
        }
    });
    let mut all: Vec<_> = all.collect();
    all.sort_by_key(|it| Reverse((it.found, it.usual)));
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
    // Where files are called `1.jpg` and so on, a column of row numbers names them all as well.
    let mut rivals = all.iter().filter(|it| it.found == best.found && it.files != best.files);
    if let Some(rival) = rivals.clone().find(|it| it.has_extensions && !best.has_extensions) {
        return Ok(rival.name.clone());
    }
    let is_as_likely = |it: &&Candidate| {
        it.has_extensions == best.has_extensions && !LABEL_NAMES.contains(&it.name.as_str())
    };
    if let Some(rival) = rivals.find(is_as_likely) {
        catalog.notes.push(format!(
            "{}: the column {:?} is taken to name the files, but {:?} names as many; --id-column chooses",
            table.name, best.name, rival.name
        ));
    }
    Ok(best.name.clone())
}

/// A column that leaves no doubt that it names files, for a table that need not have one.
pub fn find_certain(table: &Table, matcher: &Matcher) -> Option<String> {
    let is_certain = |it: &Candidate| {
        it.found > 0 && it.has_extensions
            || it.usual.is_some() && 2 * it.files.iter().flatten().count() > it.files.len()
    };
    candidates(table, matcher).into_iter().find(is_certain).map(|it| it.name.clone())
}
