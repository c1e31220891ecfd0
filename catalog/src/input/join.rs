//! Pairing a table's rows with image files.

use std::collections::HashSet;
use std::path::Path;

use infeed_formats::FeatureTypes;
use infeed_formats::names::{ID, PATH, split_image_extension};
use infeed_storage::Result;

use super::files::Item;
use super::matcher::{Match, Matcher};
use super::pattern::Pattern;
use super::splits::is_of_another_split;
use super::{Reading, coco, id_column, label_table, several_rows};
use crate::catalog::{Catalog, find_name};
use crate::column::Column;
use crate::labels::choose_label;
use crate::table::Table;

/// A file with its rows, and how many parts of its path they gave.
struct Pair {
    item: usize,
    rows: Vec<usize>,
    depth: usize,
}

pub fn read(
    path: &Path,
    items: Vec<Item>,
    pattern: Option<&Pattern>,
    reading: &Reading,
    catalog: &mut Catalog,
) -> Result<()> {
    let (layout, matcher) = (reading.layout, Matcher::new(&items));
    let (mut table, is_coco) = label_table::read(path, &matcher, reading, catalog)?;
    let stated = match &layout.id_column {
        Some(wanted) => Some(find_name(table.columns.keys(), wanted, "--id-column")?),
        None => is_coco.then(|| coco::FILE_NAME.into()),
    };
    let (id_column, by_pattern) = match (pattern.filter(|it| it.has_column_of(&table)), stated) {
        (Some(pattern), stated) => {
            let found =
                || id_column::find_certain(&table, &matcher, !pattern.tells_rows_apart(&table));
            let names = stated.or_else(found);
            (None, Some(pattern.rows_for(&items, &table, names)?))
        }
        (None, None) => (Some(id_column::find(&table, &matcher, &items, catalog)?), None),
        (None, stated) => (stated, None),
    };
    let cells =
        id_column.as_ref().and_then(|name| table.columns.shift_remove(name)).unwrap_or_default();
    let types = if is_coco {
        FeatureTypes::new()
    } else {
        label_table::give_types(&mut table, id_column, reading, catalog)?
    };
    let objects = several_rows::object_columns(&types);
    let may_repeat = layout.several_rows || !objects.is_empty();
    let pairs = match by_pattern {
        Some(rows) => pair_by_pattern(&table, rows, &items, may_repeat, catalog),
        None => pair(&table, &cells, &matcher, &items, may_repeat, catalog),
    };

    // Rows keep their numbers where they can, since folds depend on them.
    let is_regrouped = pattern.is_some()
        || catalog.drawing.is_some()
        || pairs.iter().any(|pair| pair.rows.len() > 1)
        || several_rows::has_bare_row(&table, &objects);
    if is_regrouped {
        let groups: Vec<_> = pairs.iter().map(|pair| pair.rows.clone()).collect();
        let columns = several_rows::gather(&table, &groups, &objects, layout);
        // A row without run lengths is how such tables say that a class is absent.
        if catalog.drawing.is_none() {
            catalog.notes.extend(several_rows::left_out(&table, &groups, &objects, &columns));
        }
        table.columns = columns;
    }
    if let Some(pattern) = pattern {
        let paired: Vec<_> = pairs.iter().map(|pair| &items[pair.item]).collect();
        for (name, column) in pattern.table(&paired, reading, catalog)?.columns {
            table.columns.entry(name).or_insert(column);
        }
    }
    for (name, _) in types
        .iter()
        .filter(|it| it.1.numbers().is_some() && (is_regrouped || layout.types.contains_key(it.0)))
    {
        if let Some(column) = table.columns.get_mut(name).filter(|column| column.is_text()) {
            *column = several_rows::as_numbers(column).unwrap_or_else(|| column.clone());
        }
    }
    let (mut ids, mut paths) = (Column::default(), Column::default());
    let mut items: Vec<_> = items.into_iter().map(Some).collect();
    for (position, Pair { item, rows, depth }) in pairs.into_iter().enumerate() {
        let (row, item) = (
            if is_regrouped { position } else { rows[0] },
            items[item].take().expect("a file is in one pair"),
        );
        // The file's own spelling, so that every way of writing the table gives the same id.
        let stem = split_image_extension(item.name()).0;
        let start = stem.rmatch_indices('/').nth(depth - 1).map_or(0, |(slash, _)| slash + 1);
        ids.push_text(row, &stem[start..]);
        paths.push_text(row, item.name());
        item.add_to(catalog, row, &layout.stack);
    }
    let advice = if objects.is_empty() {
        ""
    } else {
        "; if it shows no objects, add a row with only its name"
    };
    // A table that is itself the input says which files are meant.
    for item in items.into_iter().flatten().filter(|_| layout.labels.is_some()) {
        catalog.report(
            item.describe(catalog),
            format_args!("{} has no row for this file{advice}", table.name),
        );
    }
    catalog.columns = table.columns;
    if !is_coco {
        choose_label(catalog, reading, true)?;
    }
    catalog.add_own_column(ID, ids);
    catalog.add_own_column(PATH, paths);
    catalog.name = Some(PATH.into());
    Ok(())
}

fn already_has_a_row(what: &str, first: &str) -> String {
    format!("{what} already has a row ({first}); keep one, or allow more with --several-rows")
}

/// Each file that has rows of its own.
fn pair(
    table: &Table,
    cells: &Column,
    matcher: &Matcher,
    items: &[Item],
    may_repeat: bool,
    catalog: &mut Catalog,
) -> Vec<Pair> {
    let (mut pairs, mut claimed) = (Vec::<Pair>::new(), vec![None; items.len()]);
    let mut disputed = HashSet::new();
    for row in 0..table.lines.len() {
        let cell = cells.text(row).unwrap_or_default();
        let found = match matcher.find(&cell) {
            Match::One(item, _) if is_of_another_split(&cell, &items[item], &catalog.blobs) => {
                Match::None
            }
            found => found,
        };
        let cause = match found {
            Match::One(item, depth) => match claimed[item].map(|at: usize| &mut pairs[at].rows) {
                None => {
                    claimed[item] = Some(pairs.len());
                    pairs.push(Pair { item, rows: vec![row], depth });
                    continue;
                }
                Some(rows) if cells.text(rows[0]).is_some_and(|other| other != cell) => {
                    disputed.insert(item);
                    format!(
                        "{cell:?} and {} both fit {}; keep one",
                        table.place(rows[0]),
                        items[item].name()
                    )
                }
                Some(rows) if may_repeat => {
                    rows.push(row);
                    continue;
                }
                Some(rows) => already_has_a_row(&format!("{cell:?}"), &table.place(rows[0])),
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
    pairs.retain(|pair| !disputed.contains(&pair.item));
    pairs
}

/// A row may serve several files here, such as the sites of one well.
fn pair_by_pattern(
    table: &Table,
    rows: Vec<Vec<usize>>,
    items: &[Item],
    may_repeat: bool,
    catalog: &mut Catalog,
) -> Vec<Pair> {
    let used: HashSet<_> = rows.iter().flatten().copied().collect();
    for row in (0..table.lines.len()).filter(|row| !used.contains(row)) {
        catalog.report(table.place(row), "no file's path agrees with this row");
    }
    let mut pairs: Vec<_> = rows
        .into_iter()
        .enumerate()
        .map(|(item, rows)| Pair { item, rows, depth: usize::MAX })
        .collect();
    for Pair { item, rows, .. } in
        pairs.iter_mut().filter(|pair| !may_repeat && pair.rows.len() > 1)
    {
        for row in rows.split_off(1) {
            catalog.report(
                table.place(row),
                already_has_a_row(items[*item].name(), &table.place(rows[0])),
            );
        }
    }
    pairs.retain(|pair| !pair.rows.is_empty());
    pairs.sort_by_key(|pair| pair.rows[0]);
    pairs
}
