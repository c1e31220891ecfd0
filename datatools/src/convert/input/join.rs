//! Pairing a table's rows with image files.

use std::collections::HashSet;

use infeed_engine::Result;

use super::coco;
use super::files::Item;
use super::matcher::{Match, Matcher};
use crate::bad_data;
use crate::convert::ConvertOptions;
use crate::convert::catalog::{Catalog, ID, PATH, find_name};
use crate::convert::column::Column;
use crate::convert::labels::choose_label;
use crate::convert::names::split_image_extension;
use crate::convert::table::json::{is_json, mend_python_numbers, read_json};
use crate::convert::table::{ID_NAMES, Table, infer_types, read_delimited};
use crate::text::{quoted, some_of};

/// The rows that are tried to find the column of file names.
const TRIED: usize = 1000;

pub fn read(
    name: &str,
    text: String,
    items: Vec<Item>,
    options: &ConvertOptions,
    catalog: &mut Catalog,
) -> Result<()> {
    let (matcher, text) = (Matcher::new(&items), mend_python_numbers(text));
    let mut table = match (is_json(&text), coco::fits(&text)) {
        (_, true) => coco::read(name, &text, catalog)?,
        (true, _) => read_json(name, &text)?,
        _ => read_delimited(name, &text, &|cell| !matches!(matcher.find(cell), Match::None))?,
    };
    drop(text);
    let is_coco = table.is_numbered_by_image;
    if table.lines.is_empty() {
        return Err(bad_data(name, "the table has no rows"));
    }
    let id_column = match &options.id_column {
        Some(wanted) => find_name(table.columns.keys(), wanted, "--id-column")?,
        None if is_coco => coco::FILE_NAME.into(),
        None => find_id_column(&table, &matcher, &items)?,
    };
    let cells = table.columns.shift_remove(&id_column).unwrap_or_default();
    if !is_coco {
        let kept = options.text_columns.iter().map(|name| (name, "--text-columns"));
        let kept = kept.chain(options.caption.iter().map(|name| (name, "--caption")));
        let names = || table.columns.keys().chain([&id_column]);
        let kept: Vec<_> =
            kept.map(|(it, option)| find_name(names(), it, option)).collect::<Result<_>>()?;
        catalog.notes.extend(infer_types(&mut table, &kept, options.decimal)?);
    }
    let pairs = pair(&table, &cells, &matcher, &items, catalog);

    let (mut ids, mut paths) = (Column::default(), Column::default());
    let mut items: Vec<_> = items.into_iter().map(Some).collect();
    for (row, at, depth) in pairs {
        let item = items[at].take().expect("a file has at most one row");
        // The file's own spelling, so that every way of writing the table gives the same id.
        let stem = split_image_extension(item.name()).0;
        let start = stem.rmatch_indices('/').nth(depth - 1).map_or(0, |(slash, _)| slash + 1);
        ids.push_text(row, &stem[start..]);
        paths.push_text(row, item.name());
        item.add_to(catalog, row, &options.stack);
    }
    // A table that is itself the input says which files are meant.
    for item in items.into_iter().flatten().filter(|_| options.labels.is_some()) {
        catalog.report(item.describe(catalog), format_args!("{name} has no row for this file"));
    }
    catalog.columns = table.columns;
    if !is_coco {
        choose_label(catalog, options, true)?;
    }
    catalog.add_own_column(ID, ids);
    catalog.add_own_column(PATH, paths);
    catalog.name = Some(PATH.into());
    Ok(())
}

/// Each row that has a file of its own, with that file and how much of its path the row gave.
fn pair(
    table: &Table,
    cells: &Column,
    matcher: &Matcher,
    items: &[Item],
    catalog: &mut Catalog,
) -> Vec<(usize, usize, usize)> {
    let (mut pairs, mut claimed) = (Vec::new(), vec![None; items.len()]);
    let mut disputed = HashSet::new();
    for row in 0..table.lines.len() {
        let cell = cells.text(row).unwrap_or_default();
        let cause = match matcher.find(&cell) {
            Match::One(at, depth) => match claimed[at] {
                None => {
                    claimed[at] = Some(row);
                    pairs.push((row, at, depth));
                    continue;
                }
                Some(first) if cells.text(first).is_some_and(|other| other != cell) => {
                    disputed.insert(at);
                    format!(
                        "{cell:?} and {} both fit {}; keep one",
                        table.place(first),
                        items[at].name()
                    )
                }
                Some(first) => {
                    format!("{cell:?} already has a row ({}); keep one", table.place(first))
                }
            },
            Match::Several(a, b) => format!(
                "{cell:?} may be {} or {}; give more of its path",
                items[a].name(),
                items[b].name()
            ),
            Match::None if cell.is_empty() => "the row names no file".into(),
            Match::None => match matcher.with_leading_zeros(&cell) {
                Some(file) => format!(
                    "there is no file for {cell:?}, but there is {file}; a spreadsheet may have \
                     dropped the zeros, so save that column as text"
                ),
                None => format!("there is no file for {cell:?}"),
            },
        };
        catalog.report(table.place(row), cause);
    }
    pairs.retain(|(_, at, _)| !disputed.contains(at));
    pairs
}

/// The column that names the most files. Among equals: one with a name for it, then the first.
fn find_id_column(table: &Table, matcher: &Matcher, items: &[Item]) -> Result<String> {
    let step = table.lines.len().div_ceil(TRIED);
    let score = |(name, column): (&String, &Column)| {
        let cells = (0..table.lines.len()).step_by(step).filter_map(|row| column.text(row));
        let found = cells.filter_map(|cell| match matcher.find(&cell) {
            Match::One(at, _) | Match::Several(at, _) => Some(at),
            Match::None => None,
        });
        let usual = ID_NAMES.iter().rev().position(|known| known == name);
        (found.collect::<HashSet<_>>().len(), usual, name.clone())
    };
    let best =
        table.columns.iter().rev().map(score).max_by_key(|&(found, usual, _)| (found, usual));
    match best {
        // With a name that says what it is for, each row's own message is the more telling.
        Some((found, usual, name)) if found > 0 || usual.is_some() => Ok(name),
        _ => Err(bad_data(
            &table.name,
            format_args!(
                "none of the columns {} names the image files ({}); check that the table belongs \
                 to them, or name the column with --id-column",
                quoted(table.columns.keys()),
                some_of(items.iter().map(Item::name), 2)
            ),
        )),
    }
}
