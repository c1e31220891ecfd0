//! Tables with a row for each box, mask or caption, and not for each image.

use indexmap::IndexMap;
use infeed_formats::names::{LABEL_NAMES, column_name};
use infeed_formats::{FeatureType, FeatureTypes};

use crate::FolderLayout;
use crate::column::{Cell, Column};
use crate::table::Table;

/// The columns that describe one object each.
pub fn object_columns(types: &FeatureTypes) -> Vec<&str> {
    let is_object = |kind: FeatureType| {
        kind.numbers().is_some() || matches!(kind, FeatureType::Rle | FeatureType::RleByRow)
    };
    types.iter().filter(|it| is_object(*it.1)).flat_map(|(names, _)| names.split(',')).collect()
}

/// Whether a row names a file and says nothing else, as for an image with no objects.
pub fn has_bare_row(table: &Table, objects: &[&str]) -> bool {
    let is_empty = |column: &Column, row| column.text(row).is_none_or(|text| text.is_empty());
    !objects.is_empty()
        && (0..table.lines.len()).any(|row| table.columns.values().all(|it| is_empty(it, row)))
}

fn has_object(table: &Table, objects: &[&str], row: usize) -> bool {
    let mut cells = objects.iter().filter_map(|&name| table.columns.get(name)?.text(row));
    objects.is_empty() || cells.any(|text| !text.is_empty())
}

/// A row for each group of rows. A column becomes a list unless all rows of every group agree in
/// it, and it says nothing of single objects.
pub fn gather(
    table: &Table,
    groups: &[Vec<usize>],
    objects: &[&str],
    layout: &FolderLayout,
) -> IndexMap<String, Column> {
    let is_label = |name: &str| {
        layout
            .label_column
            .as_deref()
            .map_or(LABEL_NAMES.contains(&name), |it| column_name(it) == name)
    };
    let has_several = groups.iter().any(|rows| rows.len() > 1) || has_bare_row(table, objects);
    let gather = |(name, column): (&String, &Column)| {
        let agrees =
            |rows: &Vec<usize>| rows.iter().all(|&row| column.row(row).eq(column.row(rows[0])));
        let is_list = objects.contains(&&**name)
            || has_several && is_label(name)
            || !groups.iter().all(agrees);
        let mut gathered =
            if is_list || column.is_list { Column::list() } else { Column::default() };
        for (group, rows) in groups.iter().enumerate() {
            if !is_list {
                column.row(rows[0]).for_each(|cell| gathered.push(group, cell));
                continue;
            }
            for &row in rows.iter().filter(|&&row| has_object(table, objects, row)) {
                let gap = column.row(row).next().is_none().then_some(Cell::GAP);
                column.row(row).chain(gap).for_each(|cell| gathered.push(group, cell));
            }
        }
        (name.clone(), gathered)
    };
    table.columns.iter().map(gather).collect()
}

/// A note on the first value that [`gather`] has left out, because its row has no object.
pub fn left_out(
    table: &Table,
    groups: &[Vec<usize>],
    objects: &[&str],
    gathered: &IndexMap<String, Column>,
) -> Option<String> {
    groups.iter().flatten().filter(|&&row| !has_object(table, objects, row)).find_map(|&row| {
        let (name, _) = table.columns.iter().find(|&(name, column)| {
            gathered[name].is_list
                && !column.is_list
                && column.text(row).is_some_and(|it| !it.is_empty())
        })?;
        Some(format!(
            "{}, and perhaps others: the row has no object, so its {name:?} is left out; for a \
             value of the whole image, join a table with one row for each",
            table.place(row)
        ))
    })
}

/// The numbers in cells such as `[834, 222, 56, 36]`, if all are such.
pub fn as_numbers(column: &Column) -> Option<Column> {
    let mut numbers = Column::list();
    for (row, cell) in column.cells() {
        crate::annotations::numbers_in(&cell.text())?
            .into_iter()
            .for_each(|it| numbers.push(row, Cell::Float(it)));
    }
    Some(numbers)
}
