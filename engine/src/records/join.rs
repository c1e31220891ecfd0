//! Adding the rows of side tables to records, and reporting those that find no partner.

use std::borrow::Cow;
use std::collections::hash_map::{Entry, HashMap};
use std::path::Path;
use std::sync::Arc;

use infeed_augment::Key;
use infeed_catalog::table::{self, Table};
use infeed_catalog::{Column, Sample, find_name};
use infeed_formats::names::{column_name, split_image_extension};
use infeed_formats::{self as formats, Example, Extended, Extension, RecordSource, ShardSet};
use infeed_runtime::{count, quoted, warn};
use infeed_storage::Cache;

use super::Names;
use super::cell::Cell;
use super::scan::{Scanned, with_features};
use super::tree::Tree;
use crate::order::Ids;
use crate::{Error, Join, Result, Value};

const MOST_TRIED: u64 = 16;

/// A table, ready for its rows to be looked up.
pub(super) struct SideTable {
    table: Table,
    keys: Column,
    /// By each way in which a record may hold a row's key.
    rows: Arc<HashMap<Cell, u32>>,
}

/// A table's rows as serialised examples, under the names that some shards store.
struct Rows {
    on: String,
    rows: Arc<HashMap<Cell, u32>>,
    examples: Vec<Box<[u8]>>,
    most_bytes: u64,
    digest: u64,
}

impl Extension for Rows {
    fn features(&self, _: u64, example: &Example) -> Cow<'_, [u8]> {
        let row = self.rows.get(&Cell::of(example.get(&self.on)));
        row.map_or(&[][..], |&row| &self.examples[row as usize]).into()
    }

    fn key(&self) -> Option<&str> {
        Some(&self.on)
    }

    fn most_bytes(&self) -> u64 {
        self.most_bytes
    }

    fn digest(&self) -> u64 {
        self.digest
    }
}

/// Reads every table of a dataset, and has the sources give its rows. The inner parts' come first.
pub(super) fn apply(
    tree: &Tree,
    sources: &mut [Arc<dyn RecordSource>],
    cache: &Cache,
) -> Result<Vec<SideTable>> {
    let mut tables = Vec::new();
    for (node, join) in joins(tree) {
        let table = SideTable::read(join)?;
        for names in &node.names {
            let spelt = feature_names(&sources[names.shards.clone()], cache);
            let rows: Arc<dyn Extension> = Arc::new(table.rows_for(&join.on, names, &spelt));
            sources[names.shards.clone()]
                .iter_mut()
                .for_each(|it| Extended::wrap(it, Arc::clone(&rows)));
        }
        tables.push(table);
    }
    Ok(tables)
}

/// As the first readable record spells them. Damage is reported when the records are loaded.
fn feature_names(sources: &[Arc<dyn RecordSource>], cache: &Cache) -> Vec<String> {
    let shards = ShardSet::of(sources.iter().cloned(), cache.clone());
    let names_of = |id| {
        let payload = shards.fetch(id).ok()?.to_vec().ok()?;
        Some(Example::parse(&payload).ok()?.iter().map(|(name, _)| name.into()).collect())
    };
    (0..shards.len().min(MOST_TRIED)).find_map(names_of).unwrap_or_default()
}

fn joins<'t>(tree: &'t Tree) -> impl Iterator<Item = (&'t Tree<'t>, &'t Join)> {
    tree.nodes().into_iter().flat_map(|node| node.dataset.join.iter().map(move |join| (node, join)))
}

/// Warns of rows that name no record, and of `kept` records that have no row. It fails if no row
/// names any.
pub(super) fn report(
    tree: &Tree,
    tables: &[SideTable],
    shards: &ShardSet,
    kept: &Ids,
    threads: usize,
) -> Result<()> {
    if tables.is_empty() {
        return Ok(());
    }
    let scanned = Scanned::new(
        shards,
        &tree.features(|it| it.join.iter().map(|join| &join.on).collect()),
        threads,
    )?;
    for ((node, join), side) in joins(tree).zip(tables) {
        let (mut is_used, mut lone, mut first_lone) =
            (vec![false; side.table.lines.len()], 0, None);
        for names in &node.names {
            for shard in &shards.shards()[names.shards.clone()] {
                for (id, &cell) in
                    shard.ids().zip(scanned.column(shard, names.stored_name(&join.on)))
                {
                    match (Cell::decode(cell), side.rows.get(&Cell::decode(cell))) {
                        (Cell::Unreadable, _) => {}
                        (_, Some(&row)) => is_used[row as usize] = true,
                        (_, None) => {
                            lone += usize::from(kept.contains(id));
                            first_lone = first_lone
                                .filter(|&(first, _)| kept.contains(first) || !kept.contains(id))
                                .or(Some((id, names)));
                        }
                    }
                }
            }
        }
        let mut unused = (0..is_used.len()).filter(|&row| !is_used[row]).peekable();
        let row = unused.peek().map(|&row| {
            format!("{:?} ({})", side.keys.text(row).unwrap_or_default(), side.table.place(row))
        });
        let record =
            first_lone.map(|(id, names)| describe(shards, id, names, &join.on)).transpose()?;
        let name = &side.table.name;
        if let (false, Some(row), Some(record)) = (is_used.contains(&true), &row, &record) {
            return Err(Error::data(format!(
                "{name}: no row matches any record; the table has {row}, and the records {record}"
            )));
        }
        if let Some(row) = row {
            warn(&format!(
                "{name}: no record matches {}, such as {row}",
                count(unused.count(), "row")
            ));
        }
        if let Some(record) = record.filter(|_| lone > 0) {
            warn(&format!(
                "{name}: there is no row for {}, such as {record}; they keep their own features",
                count(lone, "record")
            ));
        }
    }
    Ok(())
}

fn describe(shards: &ShardSet, id: u64, names: &Names, on: &str) -> Result<String> {
    let value =
        with_features(shards, &shards.fetch(id).map_err(Error::storage)?, names, |features| {
            match features.get(on).filter(|feature| !feature.is_empty()) {
                Some(feature) => quoted(feature.cells().map(formats::Cell::text)),
                None => format!("none, since {}", features.missing(on, "name another as `on`")),
            }
        })?;
    Ok(format!("{value} ({})", shards.place(id)))
}

impl SideTable {
    fn read(join: &Join) -> Result<Self> {
        let wanted = join.column.as_ref().unwrap_or(&join.on);
        let (table, keys) = Self::read_columns(join, wanted).map_err(Error::storage)?;
        let mut rows = HashMap::new();
        for row in 0..table.lines.len() {
            let cause = match keys.text(row) {
                None => format!("the row has no {wanted:?}; fill that in, or remove the row"),
                Some(key) => {
                    match rows.insert(Cell::equal_to(&Value::Text(key.to_string())), row as u32) {
                        Some(first) => format!(
                            "{key:?} already has a row ({}); keep one",
                            table.place(first as usize)
                        ),
                        None => continue,
                    }
                }
            };
            return Err(Error::data(cause).at(table.place(row)));
        }
        // Records may hold a key as a number, or without its file's extension.
        let mut others = HashMap::new();
        for (row, key) in keys.cells().map(|(row, cell)| (row as u32, cell.text())) {
            let number = key.parse().map(Value::Int).ok().or(key
                .parse()
                .map(Value::Float)
                .ok()
                .filter(|_| key.contains('.')));
            let stem = Some(split_image_extension(&key))
                .filter(|it| !it.1.is_empty())
                .map(|it| it.0.into());
            for value in number.into_iter().chain(stem) {
                others
                    .entry(Cell::equal_to(&value))
                    .and_modify(|it| *it = None)
                    .or_insert(Some(row));
            }
        }
        for (cell, row) in others {
            if let (Entry::Vacant(entry), Some(row)) = (rows.entry(cell), row) {
                entry.insert(row);
            }
        }
        Ok(Self { table, keys, rows: rows.into() })
    }

    /// The table without the column of keys, and that column.
    fn read_columns(join: &Join, wanted: &str) -> infeed_storage::Result<(Table, Column)> {
        let mut notes = Vec::new();
        let mut table = match &join.table {
            Some(path) => {
                table::read_keyed(Path::new(path), wanted, join.encoding.as_deref(), &mut notes)?
            }
            None => inline(join),
        };
        let option = format!("{}: join", table.name);
        let keys = find_name(table.columns.keys(), wanted, &option)?;
        let keys = table.columns.shift_remove(&keys).unwrap_or_default();
        let kept =
            join.text_columns.iter().map(|name| find_name(table.columns.keys(), name, &option));
        let kept = kept.collect::<Result<Vec<_>, _>>()?;
        notes.extend(table::infer_types(&mut table, &kept, join.decimal)?);
        notes.iter().for_each(|note| warn(note));
        Ok((table, keys))
    }

    fn rows_for(&self, on: &str, names: &Names, spelt: &[String]) -> Rows {
        // Headers become lower case, but the column `Target` must replace the feature `Target`.
        let (mut columns, on) = (Vec::new(), names.stored_name(on));
        for (name, column) in &self.table.columns {
            let stored = names.stored_name(name);
            let alike = spelt.iter().filter(|it| stored == name && column_name(it) == *name);
            // The record keeps the key by which its row was found.
            let kept_as = |it: &str| if it == on { format!("input_{name}") } else { it.into() };
            columns
                .extend(alike.map(String::as_str).chain([stored]).map(|it| (kept_as(it), column)));
        }
        let example = |row| {
            let values =
                |(name, column): &(String, &Column)| Some((name.clone(), column.values(row)?));
            let features = columns.iter().filter_map(values).collect();
            Sample { features, ..Sample::default() }.into_payload().into_boxed_slice()
        };
        let examples: Vec<_> = (0..self.table.lines.len()).map(example).collect();
        let keyed = examples
            .iter()
            .enumerate()
            .map(|(row, example)| (self.keys.text(row).unwrap_or_default(), example));
        Rows {
            on: on.into(),
            rows: Arc::clone(&self.rows),
            most_bytes: examples.iter().map(|it| it.len() as u64).max().unwrap_or(0),
            digest: keyed
                .fold(Key::new(0).named(on), |digest, (key, example)| {
                    digest.named(&*key).named(example)
                })
                .bits(),
            examples,
        }
    }
}

/// The table that a spec holds. NaN stands for an empty cell.
fn inline(join: &Join) -> Table {
    fn push(column: &mut Column, row: usize, value: &toml::Value, in_list: bool) {
        let cell = match value {
            toml::Value::Array(items) => {
                column.is_list = true;
                return items.iter().for_each(|item| push(column, row, item, true));
            }
            toml::Value::Float(number) if number.is_nan() && !in_list => return,
            toml::Value::Float(number) => formats::Cell::Float(*number),
            toml::Value::Integer(number) => formats::Cell::Int(*number),
            toml::Value::Boolean(flag) => formats::Cell::Int((*flag).into()),
            toml::Value::String(text) => formats::Cell::Text(text.as_bytes()),
            other => return column.push_text(row, &other.to_string()),
        };
        column.push(row, cell);
    }
    let lines = (0..join.columns[0].len() as u32).collect();
    let mut table = Table {
        name: "the joined table".into(),
        noun: "row",
        is_typed: true,
        lines,
        ..Table::default()
    };
    for (name, values) in &join.columns {
        let column = table.columns.entry(name.clone()).or_default();
        values.iter().enumerate().for_each(|(row, value)| push(column, row, value, false));
    }
    table
}
