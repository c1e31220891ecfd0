//! Records as the rows of a table.

use std::path::Path;

use indexmap::IndexMap;
use infeed_formats::{Example, Format, OpenOptions, ShardSet, open_shards};
use infeed_storage::{Result, Storage};

use super::Table;
use crate::column::Column;
use crate::error::{bad_data, check_cancelled};

pub fn is_parquet(bytes: &[u8]) -> bool {
    bytes.starts_with(b"PAR1")
}

pub fn read_parquet(path: &Path) -> Result<Table> {
    let options = OpenOptions { is_quiet: true, ..OpenOptions::default() };
    let sources = open_shards(
        [(&path.to_owned(), Some(Format::Parquet))].into_iter(),
        &Storage::default(),
        &options,
    )?;
    let set = ShardSet::of(sources, options.cache);
    let mut table =
        Table { name: path.display().to_string(), noun: "row", is_typed: true, ..Table::default() };
    for (row, fetched) in set.fetch_all(0..set.len()).enumerate() {
        check_cancelled()?;
        let payload = fetched?.to_vec()?;
        let example =
            Example::parse(&payload).map_err(|error| bad_data(set.place(row as u64), error))?;
        add_record(&mut table.columns, row, &example);
        table.lines.push(row as u32);
    }
    Ok(table)
}

/// Adds the features of a record as a row.
pub fn add_record(columns: &mut IndexMap<String, Column>, row: usize, example: &Example) {
    for (name, feature) in example.iter() {
        let column = columns.entry(name.into()).or_default();
        column.is_list |= feature.len() != 1;
        feature.cells().for_each(|cell| column.push(row, cell));
    }
}
