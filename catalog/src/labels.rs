//! Which column is the label.

use std::collections::HashSet;

use infeed_formats::names::{LABEL, LABEL_NAMES};
use infeed_storage::Result;

use crate::Reading;
use crate::annotations::Drawing;
use crate::catalog::{Catalog, find_name};
use crate::column::Column;

/// A column with more different texts than this, and none twice, holds no classes.
const MOST_UNREPEATED: usize = 1000;

/// In the names of columns such as `ClassId`.
const CLASS_WORDS: [&str; 3] = ["class", "label", "categor"];

/// Makes a column `label`, and returns its name. With `or_only`, a lone column will do.
pub fn choose_label(
    catalog: &mut Catalog,
    reading: &Reading,
    or_only: bool,
) -> Result<Option<String>> {
    let (columns, layout) = (&catalog.columns, reading.layout);
    let has_other_use = |name: &String| {
        [reading.caption, reading.group]
            .into_iter()
            .flatten()
            .any(|other| find_name([name], other, "").is_ok())
    };
    let drawn = catalog.drawing.as_ref().map(Drawing::source);
    let others: Vec<_> = columns.iter().filter(|(name, _)| Some(name.as_str()) != drawn).collect();
    // Beside run lengths, a column such as `fold` must not be painted into the mask.
    let only = match drawn {
        Some(_) => others.iter().find(|it| CLASS_WORDS.iter().any(|word| it.0.contains(word))),
        None => others.first().filter(|(name, column)| {
            or_only
                && others.len() == 1
                && !has_other_use(name)
                && (layout.label_separator.is_some() || could_be_classes(column))
        }),
    };
    let usual = LABEL_NAMES.iter().find(|&&name| columns.contains_key(name));
    let source = match &layout.label_column {
        Some(wanted) => Some(find_name(columns.keys(), wanted, "--label-column")?),
        None => usual.map(|&name| name.to_owned()).or(only.map(|&(name, _)| name.clone())),
    };
    // A test set's table may have the column with nothing in it.
    let Some(source) = source.filter(|source| !columns[source].is_empty()) else {
        if !others.is_empty() && drawn.is_some() {
            catalog
                .notes
                .push("all runs are drawn as 1; --label-column names their classes".into());
        } else if !others.is_empty()
            && reading.caption.is_none()
            && layout.masks.is_none()
            && layout.types.is_empty()
        {
            catalog.notes.push("no column became \"label\"; --label-column names one".into());
        }
        return Ok(None);
    };
    let split =
        layout.label_separator.as_ref().map(|separator| split_cells(&columns[&source], separator));
    let column = split.as_ref().unwrap_or(&columns[&source]);
    let is_kept_as_text = layout.text_columns.iter().any(|it| find_name([&source], it, "").is_ok());
    let labels = column.try_map(|cell| cell.trimmed().whole_number().filter(|_| !is_kept_as_text));
    let labels = labels.or_else(|| column.try_map(|cell| Some(cell.trimmed()))).unwrap_or_default();
    if source == LABEL {
        catalog.columns[LABEL] = labels;
    } else {
        catalog.add_own_column(LABEL, labels);
    }
    catalog.label = Some(LABEL.into());
    catalog.reject(|catalog, row| {
        let labels = &catalog.columns[LABEL];
        let has_gap = labels.is_text() && labels.row(row).any(|cell| cell.text().is_empty());
        (has_gap || labels.values(row).is_none()).then(|| format!("its row has no {source:?}"))
    });
    Ok(Some(source))
}

/// Each cell's labels, also from a list as Python prints one.
fn split_cells(column: &Column, separator: &str) -> Column {
    let mut labels = Column::list();
    for (row, cell) in column.cells() {
        let text = cell.text();
        let list = text.strip_prefix('[').and_then(|rest| rest.strip_suffix(']'));
        let parts = list.unwrap_or(&text).split(separator).map(str::trim);
        let parts =
            parts.map(|part| if list.is_some() { part.trim_matches(['\'', '"']) } else { part });
        parts.filter(|part| !part.is_empty()).for_each(|part| labels.push_text(row, part));
    }
    labels
}

fn could_be_classes(column: &Column) -> bool {
    let mut seen = HashSet::new();
    let first = column.cells().take(MOST_UNREPEATED + 1);
    let has_repeat = first.into_iter().any(|(_, cell)| !seen.insert(cell.text()));
    !column.is_text() || has_repeat || seen.len() <= MOST_UNREPEATED
}
