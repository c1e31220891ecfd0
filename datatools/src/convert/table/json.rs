//! JSON Lines, and JSON objects as rows.

use indexmap::IndexMap;
use infeed_engine::Result;
use serde_json::{Deserializer, Value};

use super::Table;
use crate::bad_data;
use crate::convert::column::{Cell, Column};
use crate::convert::names::column_name;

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
    let mut table = Table { name: name.into(), ..Table::default() };
    let (mut rest, mut line) = (text, 1);
    let lines_in = |text: &str| text.bytes().filter(|&byte| byte == b'\n').count() as u32;
    loop {
        let start = past_filler(rest);
        line += lines_in(&rest[..rest.len() - start.len()]);
        let mut values = Deserializer::from_str(start).into_iter::<Value>();
        let fail = |cause: &str| Err(bad_data(format_args!("{name}, line {line}"), cause));
        let (row, len) = match values.next() {
            None => return Ok(table),
            Some(Ok(row)) => (row, values.byte_offset()),
            Some(Err(error)) => match with_python_numbers(start) {
                Some(found) => found,
                None => {
                    let error = error.to_string();
                    let cause = error.split(" at line").next().unwrap_or_default();
                    return fail(&format!(
                        "not valid JSON ({cause}); write one object on each line"
                    ));
                }
            },
        };
        if !row.is_object() {
            return fail("not a JSON object; write one such as {\"file\": ..., \"label\": ...}");
        }
        add_row(&mut table.columns, table.lines.len(), &row);
        table.lines.push(line);
        line += lines_in(&start[..len]);
        rest = &start[len..];
    }
}

/// The first line and its length, if it is JSON but for the `NaN` that Python writes for a gap.
fn with_python_numbers(text: &str) -> Option<(Value, usize)> {
    let line = text.lines().next()?;
    let mended = line.replace(": NaN", ": null").replace(":NaN", ":null");
    Some((serde_json::from_str(&mended).ok()?, line.len()))
}

/// Adds an object's values. Nested keys are joined with `/`, and nested lists are laid end to end.
pub fn add_row(columns: &mut IndexMap<String, Column>, row: usize, object: &Value) {
    add(columns, row, "", object, false);
}

fn add(
    columns: &mut IndexMap<String, Column>,
    row: usize,
    name: &str,
    value: &Value,
    in_list: bool,
) {
    let digits;
    let cell = match value {
        Value::Null => return,
        Value::Object(fields) => {
            for (key, value) in fields {
                let separator = if name.is_empty() { "" } else { "/" };
                add(
                    columns,
                    row,
                    &format!("{name}{separator}{}", column_name(key)),
                    value,
                    in_list,
                );
            }
            return;
        }
        Value::Array(items) => {
            return items.iter().for_each(|item| add(columns, row, name, item, true));
        }
        Value::Bool(flag) => Cell::Int((*flag).into()),
        Value::String(text) if text.trim().is_empty() && !in_list => return,
        Value::String(text) => Cell::Text(text.trim().as_bytes()),
        Value::Number(number) => match (number.as_i64(), number.as_f64()) {
            (Some(int), _) => Cell::Int(int),
            (None, Some(float)) if number.is_f64() => Cell::Float(float),
            _ => {
                digits = number.to_string();
                Cell::Text(digits.as_bytes())
            }
        },
    };
    let column = columns.entry(name.into()).or_default();
    column.is_list |= in_list;
    column.push(row, cell);
}
