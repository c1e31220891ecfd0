//! JSON Lines, and JSON objects as rows.

use indexmap::IndexMap;
use infeed_engine::Result;
use regex::{Captures, Regex};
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
        add_row(&mut table.columns, table.lines.len(), &row);
        table.lines.push(line);
        line += lines_in(&start[..len]);
        rest = &start[len..];
    }
}

/// Rewrites the `NaN` and `Infinity` that Python puts in JSON as a gap and as a table's `inf`.
pub fn mend_python_numbers(text: String) -> String {
    if !is_json(&text) || !["NaN", "Infinity"].iter().any(|word| text.contains(word)) {
        return text;
    }
    // Strings are matched too, so that the words stay as they are inside them.
    let token = Regex::new(r#""(?:[^"\\\n]|\\.)*"|NaN|-?Infinity"#).expect("the pattern is valid");
    let mend = |found: &Captures| match &found[0] {
        "NaN" => "null".to_owned(),
        "Infinity" => r#""inf""#.to_owned(),
        "-Infinity" => r#""-inf""#.to_owned(),
        string => string.to_owned(),
    };
    token.replace_all(&text, mend).into_owned()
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
