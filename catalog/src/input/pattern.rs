//! Templates for paths, such as `{experiment}/Plate{plate}/{well}_s{site}`.
//!
//! `{name}` stands for some of one part of a path, and `{name=a|b}` for one of those texts. `*` is
//! the same with no name, and `**` takes slashes too. The extension may be left out.

use std::collections::HashMap;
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
        let others: Vec<_> =
            items.extract_if(.., |item| self.values(item.name()).is_none()).collect();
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

    /// Whether one of its names is also a column of the table.
    pub fn has_column_of(&self, table: &Table) -> bool {
        self.names.iter().any(|name| table.columns.contains_key(name))
    }

    /// For each item, the rows that agree with its path in every column that both have, and that
    /// name it in `id_column`.
    pub fn rows_for(
        &self,
        items: &[Item],
        table: &Table,
        id_column: Option<String>,
    ) -> Result<Vec<Vec<usize>>> {
        let shared = self
            .names
            .iter()
            .enumerate()
            .filter_map(|(at, name)| Some((at, table.columns.get(name)?)));
        let shared: Vec<_> = shared.collect();
        let ids =
            id_column.filter(|it| !self.names.contains(it)).and_then(|it| table.columns.get(&it));
        let file_of = |row| ids.map(|ids| clean_path(&ids.text(row).unwrap_or_default()));
        // Spreadsheets drop the zeros before a number.
        let plain =
            |text: &str| text.parse::<u64>().map_or_else(|_| fold_case(text), |it| it.to_string());
        let mut rows = HashMap::<(Vec<_>, _), Vec<_>>::new();
        for row in 0..table.lines.len() {
            let cells =
                shared.iter().map(|(_, column)| plain(&column.text(row).unwrap_or_default()));
            rows.entry((cells.collect(), file_of(row).map(|it| key(&it, 1))))
                .or_default()
                .push(row);
        }
        let rows_of = |item: &Item| -> Vec<_> {
            let values = self.values(item.name()).unwrap_or_default();
            let values = shared.iter().map(|&(at, _)| plain(values[at])).collect();
            let rows = rows.get(&(values, ids.map(|_| key(item.name(), 1))));
            let names_it =
                |&row: &usize| file_of(row).is_none_or(|it| fit(&it, item.name()).is_some());
            rows.into_iter().flatten().copied().filter(names_it).collect()
        };
        let found: Vec<_> = items.iter().map(rows_of).collect();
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
