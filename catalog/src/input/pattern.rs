//! Templates for paths, such as `{experiment}/Plate{plate}/{well}_s{site}`.
//!
//! `{name}` stands for some of one part of a path, and `{name=a|b}` for one of those texts. `*` is
//! the same with no name, and `**` takes slashes too. The extension may be left out.

use std::collections::{HashMap, HashSet};
use std::sync::LazyLock;

use infeed_formats::names::{ID, clean_path, column_name, fold_case, split_image_extension};
use infeed_runtime::{count, some_of};
use infeed_storage::Result;
use regex::Regex;

use super::Reading;
use super::files::Item;
use super::matcher::{fit, key};
use crate::catalog::Catalog;
use crate::error::{bad_data, misuse};
use crate::labels::choose_label;
use crate::table::{Table, infer_types};

pub struct Pattern {
    text: String,
    regex: Regex,
    /// The column for each of the regex's groups.
    names: Vec<String>,
}

impl Pattern {
    pub fn new(text: &str) -> Result<Self> {
        static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"(?s)\{([^{}=]+)(?:=([^{}]+))?\}|\*\*/?|.").expect("the pattern is valid")
        });
        let refuse = |cause: &str| misuse(format_args!("--pattern {text:?}: {cause}"));
        let (mut source, mut names) = (String::from("(?s)^"), Vec::new());
        for token in TOKEN.captures_iter(text) {
            names.extend(token.get(1).map(|name| column_name(name.as_str())));
            source += &match (&token[0], token.get(1), token.get(2)) {
                (_, _, Some(choices)) => {
                    let choices: Vec<_> = choices.as_str().split('|').map(regex::escape).collect();
                    format!("({})", choices.join("|"))
                }
                (_, Some(_), None) => "([^/]+?)".into(),
                ("**/", ..) => "(?:.*/)?".into(),
                ("**", ..) => ".*".into(),
                ("*", ..) => "[^/]*".into(),
                ("{" | "}", ..) => return Err(refuse("a brace has no partner, or holds no name")),
                (literal, ..) => regex::escape(literal),
            };
        }
        if let Some(at) = (1..names.len()).find(|&at| names[..at].contains(&names[at])) {
            return Err(refuse(&format!("it names {:?} twice; write * for one", names[at])));
        }
        let regex = Regex::new(&(source + "$")).map_err(|error| refuse(&error.to_string()))?;
        Ok(Self { text: text.into(), regex, names })
    }

    fn values<'a>(&self, path: &'a str) -> Option<Vec<&'a str>> {
        let found = self
            .regex
            .captures(split_image_extension(path).0)
            .or_else(|| self.regex.captures(path))?;
        Some(found.iter().skip(1).map(|value| value.map_or("", |it| it.as_str())).collect())
    }

    /// Keeps the items that fit.
    pub fn choose(&self, items: &mut Vec<Item>, catalog: &mut Catalog) -> Result<()> {
        let others: Vec<_> = items.extract_if(.., |item| !self.fits(item)).collect();
        let (text, shown) = (&self.text, some_of(others.iter().map(Item::name), 2));
        if items.is_empty() && !others.is_empty() {
            return Err(misuse(format_args!(
                "--pattern {text:?} fits none of the files, such as {shown}; it must fit their whole paths"
            )));
        }
        // A choice among folders is meant to leave some out.
        if !others.is_empty() && !text.contains('=') {
            catalog.notes.push(format!(
                "passed over {} that --pattern does not fit: {shown}",
                count(others.len(), "image")
            ));
        }
        Ok(())
    }

    /// What the items' paths say, with a row for each.
    pub fn table(
        &self,
        items: &[&Item],
        reading: &Reading,
        catalog: &mut Catalog,
    ) -> Result<Table> {
        let mut table = Table { name: "--pattern".into(), noun: "file", ..Table::default() };
        for (row, item) in items.iter().enumerate() {
            for (name, value) in self.names.iter().zip(self.values(item.name()).unwrap_or_default())
            {
                table.columns.entry(name.clone()).or_default().push_text(row, value);
            }
            table.lines.push(row as u32 + 1);
        }
        let kept = reading.layout.text_columns.iter().map(|name| column_name(name));
        let kept: Vec<_> = kept.chain([ID.into()]).collect();
        catalog.notes.extend(infer_types(&mut table, &kept, reading.layout.decimal)?);
        Ok(table)
    }

    /// Makes samples whose features are what their paths say.
    pub fn read(&self, items: Vec<Item>, reading: &Reading, catalog: &mut Catalog) -> Result<()> {
        catalog.columns = self.table(&items.iter().collect::<Vec<_>>(), reading, catalog)?.columns;
        let has_id = catalog.columns.contains_key(ID);
        for (row, item) in items.into_iter().enumerate() {
            if !has_id {
                catalog.column_mut(ID).push_text(row, item.name());
            }
            item.add_to(catalog, row, &reading.layout.stack);
        }
        catalog.name = Some(ID.into());
        let notes = catalog.notes.len();
        if choose_label(catalog, reading, false)?.is_none() {
            catalog.notes.truncate(notes);
        }
        Ok(())
    }

    pub fn fits(&self, item: &Item) -> bool {
        self.values(item.name()).is_some()
    }

    /// Whether one of its names is also a column of the table.
    pub fn has_column_of(&self, table: &Table) -> bool {
        self.names.iter().any(|name| table.columns.contains_key(name))
    }

    /// Whether no two rows agree in all such columns.
    pub fn tells_rows_apart(&self, table: &Table) -> bool {
        let mut seen = HashSet::new();
        (0..table.lines.len()).all(|row| seen.insert(self.cells(table, row)))
    }

    /// A row's cells in those columns.
    fn cells(&self, table: &Table, row: usize) -> Vec<String> {
        let columns = self.names.iter().filter_map(|name| table.columns.get(name));
        columns.map(|column| comparable(&column.text(row).unwrap_or_default())).collect()
    }

    /// For each item, the rows that agree with its path in every column that both have, and that
    /// name it in `id_column`.
    pub fn rows_for(
        &self,
        items: &[Item],
        table: &Table,
        id_column: Option<String>,
    ) -> Result<Vec<Vec<usize>>> {
        let ids =
            id_column.filter(|it| !self.names.contains(it)).and_then(|it| table.columns.get(&it));
        // The last parts of a path that are looked up, as by the `Matcher`.
        let depths = if ids.is_some() { &[2, 1][..] } else { &[0] };
        let mut by_path = HashMap::<Vec<_>, HashMap<_, Vec<_>>>::new();
        for (at, item) in items.iter().enumerate() {
            let values = self.names.iter().zip(self.values(item.name()).unwrap_or_default());
            let values = values.filter(|it| table.columns.contains_key(it.0));
            let by_file = by_path.entry(values.map(|it| comparable(it.1)).collect()).or_default();
            for &depth in depths {
                by_file.entry((depth, key(item.name(), depth))).or_default().push(at);
            }
        }
        let mut found = vec![Vec::new(); items.len()];
        for row in 0..table.lines.len() {
            let file = clean_path(&ids.and_then(|ids| ids.text(row)).unwrap_or_default());
            let Some(by_file) = by_path.get(&self.cells(table, row)) else { continue };
            let at_depth = |&depth| by_file.get(&(depth, key(&file, depth)));
            let is_named = |&&at: &&usize| ids.is_none() || fit(&file, items[at].name()).is_some();
            let candidates = depths.iter().find_map(at_depth).into_iter().flatten();
            candidates.filter(is_named).for_each(|&at| found[at].push(row));
        }
        if found.iter().all(Vec::is_empty) {
            let cause = format_args!(
                "no row agrees with the path of any file, such as {}; check --pattern",
                items[0].name()
            );
            return Err(bad_data(&table.name, cause));
        }
        Ok(found)
    }
}

/// Spreadsheets drop the zeros before a number.
fn comparable(text: &str) -> String {
    text.parse::<u64>().map_or_else(|_| fold_case(text), |it| it.to_string())
}
