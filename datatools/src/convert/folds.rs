//! The `fold` feature.

use std::collections::HashMap;

use infeed_augment::Key;
use infeed_catalog::{Catalog, find_name};
use infeed_catalog::{Cell, Column};
use infeed_engine::{Error, FoldMember, Result, assign_folds};
use infeed_formats::names::file_name;

use super::ConvertOptions;
use crate::misuse;

const FOLD: &str = "fold";
/// Stands for the file's name without its folders, unless a column is so named.
const FILE_NAME: &str = "name";

/// Deals the rows out to folds, each class evenly and each group whole.
pub fn add_folds(catalog: &mut Catalog, options: &ConvertOptions) -> Result<()> {
    let Some(folds) = options.folds else { return Ok(()) };
    let (group, by_file_name) = match (&options.group, &catalog.name) {
        (None, _) => (None, false),
        (Some(wanted), Some(name))
            if wanted == FILE_NAME && !catalog.columns.contains_key(wanted) =>
        {
            (catalog.columns.get(name), true)
        }
        (Some(wanted), _) => (
            catalog.columns.get(
                &find_name(catalog.columns.keys(), wanted, "--group").map_err(Error::storage)?,
            ),
            false,
        ),
    };
    let labels = catalog.label.as_ref().and_then(|label| catalog.columns.get(label));
    let (key, mut classes) = (Key::new(options.seed).named(FOLD), HashMap::new());
    let members = catalog.rows.iter().map(|&row| {
        // A row with no group is a group of its own.
        let group = match group.and_then(|group| group.text(row)) {
            Some(text) => key.named(if by_file_name { file_name(&text) } else { &text }),
            None => key.with(row as u64),
        };
        // A float is a quantity to predict, not a class.
        let class = labels.and_then(|labels| labels.row(row).next());
        let class = class.filter(|cell| !matches!(cell, Cell::Float(_))).map(Cell::text);
        let next = classes.len();
        FoldMember { group: group.bits(), class: *classes.entry(class).or_insert(next) }
    });
    let assigned = assign_folds(&members.collect::<Vec<_>>(), folds).map_err(|groups| {
        misuse(format_args!("{groups} samples or groups cannot fill {folds} folds; use fewer"))
    })?;
    let mut column = Column::default();
    for (&row, fold) in catalog.rows.iter().zip(assigned) {
        column.push(row, Cell::Int(fold as i64));
    }
    catalog.add_own_column(FOLD, column);
    Ok(())
}
