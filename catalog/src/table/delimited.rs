//! CSV and its relatives: finding the delimiter and the header.

use std::borrow::Cow;
use std::collections::BTreeMap;

use infeed_storage::Result;

use super::{ID_NAMES, Table};
use crate::column::Column;
use crate::error::bad_data;
use infeed_formats::names::LABEL_NAMES;
use infeed_formats::names::{column_name, is_image};

/// The rows from which the delimiter and the header are told.
const HEAD: usize = 200;

struct Row {
    line: u32,
    /// Trimmed, and without empty ones at the end.
    cells: Vec<String>,
    has_open_quote: bool,
}

impl Row {
    fn filled(&self) -> usize {
        self.cells.iter().filter(|cell| !cell.is_empty()).count()
    }

    fn known_headers(&self) -> usize {
        let is_known = |name: &str| ID_NAMES.contains(&name) || LABEL_NAMES.contains(&name);
        self.cells.iter().filter(|cell| is_known(&column_name(cell))).count()
    }
}

/// Reads every cell as text. `is_file` tells rows of data from titles and headers, unless
/// the header is known to have the column `key`.
pub fn read_delimited(
    name: &str,
    text: &str,
    is_file: &dyn Fn(&str) -> bool,
    key: Option<&str>,
) -> Result<Table> {
    let delimiter = find_delimiter(text);
    let text = close_up_quotes(text, delimiter.into());
    let mut rows = rows(&text, delimiter);
    let head: Vec<_> = rows.by_ref().take(HEAD).collect();
    let has_key = |row: &Row| {
        row.filled() > 1 && row.cells.iter().any(|it| Some(column_name(it)) == key.map(column_name))
    };
    let keyed = head.iter().position(has_key).map(|index| (Some(index), index + 1));
    let (header, first_row) = keyed.unwrap_or_else(|| find_header(&head, is_file));
    let header = header.map(|index| head[index].cells.clone());
    let widest = head[first_row..].iter().map(|row| row.cells.len()).max().unwrap_or(0);
    let width = header.as_ref().map_or(widest, Vec::len);

    let mut table =
        Table { name: name.into(), noun: "line", delimiter: Some(delimiter), ..Table::default() };
    let mut columns = vec![Column::default(); width];
    for row in head.into_iter().skip(first_row).chain(rows) {
        let fail = |cause: &str| Err(bad_data(format_args!("{name}, line {}", row.line), cause));
        if row.has_open_quote {
            return fail("a quote opens here and never closes; close it, or double it");
        }
        if Some(&row.cells) == header.as_ref() {
            continue;
        }
        if row.cells.len() > width {
            return fail(&format!(
                "the row has {} cells but the header has {width}; put quotes around text that \
                 holds {:?}, or name every column",
                row.cells.len(),
                char::from(delimiter)
            ));
        }
        for (column, cell) in columns.iter_mut().zip(&row.cells).filter(|(_, c)| !c.is_empty()) {
            column.push_text(table.lines.len(), cell);
        }
        table.lines.push(row.line);
    }

    for (index, column) in columns.into_iter().enumerate() {
        let given = header.as_ref().map_or(String::new(), |cells| column_name(&cells[index]));
        let is_unnamed = given.is_empty() || given.starts_with("unnamed:");
        if is_unnamed && (column.is_empty() || header.is_some() && index == 0 && is_index(&column))
        {
            continue;
        }
        let given = if is_unnamed { format!("column_{}", index + 1) } else { given };
        if table.columns.insert(given.clone(), column).is_some() {
            return Err(bad_data(
                name,
                format_args!("two columns are named {given:?}; rename one"),
            ));
        }
    }
    Ok(table)
}

/// Whether a column is the row numbers that pandas and R save without a header.
fn is_index(column: &Column) -> bool {
    let is_number = |text: &str| text.parse::<u32>().is_ok_and(|n| n.to_string() == text);
    column.cells().all(|(_, cell)| is_number(&cell.text()))
}

fn records(text: &str, delimiter: u8) -> impl Iterator<Item = csv::StringRecord> {
    let mut builder = csv::ReaderBuilder::new();
    builder.has_headers(false).flexible(true).delimiter(delimiter);
    // Nothing can fail: the text is in memory and is UTF-8, and rows may have any length.
    builder.from_reader(text.as_bytes()).into_records().map_while(|record| record.ok())
}

/// The rows that are not blank.
fn rows(text: &str, delimiter: u8) -> impl Iterator<Item = Row> {
    let mut records = records(text, delimiter).peekable();
    let row = move || {
        let record = records.next()?;
        let position = record.position()?;
        // The position is that of any blank lines before the row.
        let rest = &text[position.byte() as usize..];
        let line = position.line() as usize + rest.len() - rest.trim_start_matches('\n').len();
        let has_open_quote = records.peek().is_none()
            && record.iter().next_back().is_some_and(|cell| cell.contains('\n'))
            && rest.matches('"').count() % 2 == 1;
        let mut cells: Vec<_> = record.iter().map(|cell| clean(cell).to_owned()).collect();
        while cells.pop_if(|cell| cell.is_empty()).is_some() {}
        Some(Row { line: line as u32, cells, has_open_quote })
    };
    std::iter::from_fn(row).filter(|row| !row.cells.is_empty())
}

/// Takes off spaces, and the `="000123"` that keeps Excel from reading a number.
fn clean(cell: &str) -> &str {
    let cell = cell.trim_matches(|c: char| c.is_whitespace() || c == '\u{200b}');
    cell.strip_prefix("=\"").and_then(|rest| rest.strip_suffix('"')).unwrap_or(cell)
}

/// Drops the spaces in `a, "b, c"`, where a quote counts only at the very start of a cell.
fn close_up_quotes(text: &str, delimiter: char) -> Cow<'_, str> {
    if delimiter == ' ' || !text.contains(" \"") {
        return text.into();
    }
    let mut closed = String::with_capacity(text.len());
    let (mut is_quoted, mut has_just_closed) = (false, false);
    for next in text.chars() {
        let closes = next == '"' && is_quoted;
        if next == '"' {
            let before = closed.trim_end_matches(' ');
            let starts_cell =
                !is_quoted && (before.is_empty() || before.ends_with([delimiter, '\n']));
            if starts_cell {
                closed.truncate(before.len());
            }
            is_quoted = starts_cell || has_just_closed;
        }
        has_just_closed = closes;
        closed.push(next);
    }
    closed.into()
}

/// The delimiter that gives most rows one and the same number of cells.
fn find_delimiter(text: &str) -> u8 {
    if let [b's', b'e', b'p', b'=', stated, b'\n', ..] = text.as_bytes() {
        return *stated;
    }
    let agreement = |delimiter| {
        let (mut widths, mut rows) = (BTreeMap::<usize, usize>::new(), 0);
        for record in records(text, delimiter).take(HEAD) {
            *widths.entry(record.len()).or_default() += usize::from(record.len() > 1);
            rows += usize::from(!record.as_slice().trim().is_empty());
        }
        widths.into_values().max().filter(|&agreeing| agreeing > 0 && agreeing * 4 >= rows)
    };
    // Among equals the last wins, since a comma is the likeliest to be mere text.
    let best = b",|;\t".iter().filter_map(|&it| Some((agreement(it)?, it))).max_by_key(|it| it.0);
    let is_spaced = || {
        let ends_in_number =
            |line: &str| line.rsplit_once(' ').is_some_and(|(_, end)| end.parse::<f64>().is_ok());
        text.lines().skip(1).take(HEAD).filter(|line| !line.is_empty()).all(ends_in_number)
    };
    best.map_or_else(|| if is_spaced() { b' ' } else { b',' }, |(_, delimiter)| delimiter)
}

/// The header, if there is one, and the first row of data.
fn find_header(rows: &[Row], is_file: &dyn Fn(&str) -> bool) -> (Option<usize>, usize) {
    let widest = rows.iter().map(Row::filled).max().unwrap_or(0);
    let is_data = |row: &Row| {
        let names_file = || row.cells.iter().any(|cell| is_image(cell) || is_file(cell));
        row.known_headers() == 0 && row.filled() >= widest.min(2) && names_file()
    };
    let first_data = rows.iter().position(is_data).unwrap_or(rows.len());
    let likeness = |&index: &usize| {
        let row = &rows[index];
        let is_wordy = !row.cells.iter().any(|cell| cell.contains(|c: char| c.is_ascii_digit()));
        (row.known_headers(), row.filled(), is_wordy, std::cmp::Reverse(index))
    };
    let candidates = (0..first_data).filter(|&index| rows[index].filled() >= widest.min(2));
    let header = candidates.max_by_key(likeness);
    (header, header.map_or(first_data, |index| index + 1))
}
