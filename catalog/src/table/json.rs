//! JSON Lines, and JSON objects as rows.

use std::borrow::Cow;

use indexmap::IndexMap;
use infeed_formats::json;
use infeed_storage::Result;
use serde_json::{Deserializer, Value};

use super::Table;
use crate::column::{Cell, Column};
use crate::error::bad_data;

/// Whether the text starts like an object or an array of them.
pub fn is_json(text: &str) -> bool {
    past_filler(text).starts_with('{')
}

/// Skips spaces, the punctuation of an array, and lines of comment.
fn past_filler(mut text: &str) -> &str {
    loop {
        text = text.trim_start_matches(|c: char| c.is_whitespace() || "[],".contains(c));
        if !["#", "//", "```"].iter().any(|mark| text.starts_with(mark)) {
            return text;
        }
        text = text.trim_start_matches(|c| c != '\n');
    }
}

/// Reads objects that follow each other, on a line each or not, or one array of them.
pub fn read_json(name: &str, text: &str) -> Result<Table> {
    let mut table = Table { name: name.into(), noun: "line", ..Table::default() };
    let (mut rest, mut line) = (text, 1);
    let lines_in = |text: &str| text.bytes().filter(|&byte| byte == b'\n').count() as u32;
    loop {
        let start = past_filler(rest);
        line += lines_in(&rest[..rest.len() - start.len()]);
        let mut values = Deserializer::from_str(start).into_iter::<Value>();
        let fail =
            |line: u32, cause: &str| Err(bad_data(format_args!("{name}, line {line}"), cause));
        let (row, len) = match values.next() {
            None => return Ok(table),
            Some(Ok(row)) => (row, values.byte_offset()),
            Some(Err(error)) => {
                let message = error.to_string();
                let cause = message.split(" at line").next().unwrap_or_default();
                let place = line + (error.line() as u32).saturating_sub(1);
                return fail(
                    place,
                    &format!("not valid JSON ({cause}); correct it, or save it again"),
                );
            }
        };
        if !row.is_object() {
            return fail(
                line,
                "not a JSON object; write one such as {\"file\": ..., \"label\": ...}",
            );
        }
        let mut add = adding_to(&mut table.columns, table.lines.len());
        json::flatten(&row, &mut |name, cell, in_list| {
            add(name, cell.map(|it| it.trimmed()), in_list)
        });
        drop(add);
        table.lines.push(line);
        line += lines_in(&start[..len]);
        rest = &start[len..];
    }
}

/// Rewrites the numbers that only Python puts in JSON.
pub fn mend_python_numbers(text: String) -> String {
    match is_json(&text).then(|| json::mend_python_numbers(&text)) {
        Some(Cow::Owned(mended)) => mended,
        _ => text,
    }
}

/// What adds each of a row's values to its column, as [`json::flatten`] gives them.
pub fn adding_to(
    columns: &mut IndexMap<String, Column>,
    row: usize,
) -> impl FnMut(&str, Option<Cell>, bool) {
    move |name, cell, in_list| {
        let Some(cell) = cell else { return };
        let column = columns.entry(name.into()).or_default();
        column.is_list |= in_list;
        column.push(row, cell);
    }
}
