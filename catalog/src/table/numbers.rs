//! Telling a column of numbers from one of text.

use infeed_storage::Result;

use super::Table;
use crate::DecimalMark::{self, Comma, Point};
use crate::column::{Cell, Column};
use crate::error::bad_data;

/// What programs write for a missing number.
const GAPS: [&str; 8] = ["na", "n/a", "#n/a", "nan", "null", "none", "-", "\\n"];

/// Turns each column of text that holds only numbers into numbers, except those in `kept`.
/// Returns what the user should know about it.
pub fn infer_types(
    table: &mut Table,
    kept: &[String],
    stated: Option<DecimalMark>,
) -> Result<Vec<String>> {
    let (mut notes, mut in_doubt, mut evidence) = (Vec::new(), Vec::new(), Vec::new());
    for index in 0..table.columns.len() {
        let (name, column) = table.columns.get_index(index).expect("the index is in range");
        if table.is_typed || kept.contains(name) || !column.is_text() {
            continue;
        }
        let read = |mark| numbers_in(column, mark).filter(|_| stated.is_none_or(|it| it == mark));
        table.columns[index] = match (read(Point), read(Comma)) {
            (Some(point), Some(comma)) => {
                let differ = point.cells().zip(comma.cells()).find(|(a, b)| a != b);
                if let Some(row) = differ.map(|((row, _), _)| row) {
                    in_doubt.push((index, row, point, comma));
                    continue;
                }
                point
            }
            (Some(point), None) => {
                evidence.push(Point);
                point
            }
            (None, Some(comma)) => {
                notes.push(format!("column {name:?} was read as numbers with decimal commas"));
                evidence.push(Comma);
                comma
            }
            (None, None) => {
                notes.extend(stray_text(table, name, column));
                continue;
            }
        };
    }
    evidence.dedup();
    for (index, row, point, comma) in in_doubt {
        let value = table.columns[index].text(row).unwrap_or_default();
        let is_semicolon = table.delimiter == Some(b';');
        table.columns[index] = match (&evidence[..], value.contains(',')) {
            ([Comma], true) => comma,
            ([Comma], false) if is_semicolon => comma,
            ([], true) if is_semicolon => comma,
            ([Point], _) | ([], false) => point,
            _ => {
                let cause = format_args!(
                    "{value:?} may hold a decimal mark or a thousands separator; say which with \
                     --decimal point or --decimal comma, or keep it as text with --text-columns"
                );
                return Err(bad_data(table.place(row), cause));
            }
        };
    }
    for (name, column) in &mut table.columns {
        if let Some(exact) = large_integers(column) {
            *column = exact;
        }
        notes.extend(lost_digits(name, column));
    }
    Ok(notes)
}

/// Ids and dates that were saved as `20230101.0`, which a 32-bit float would round.
fn large_integers(column: &Column) -> Option<Column> {
    column
        .cells()
        .find(|(_, cell)| matches!(cell, Cell::Float(it) if it.abs() > f64::from(1 << 24)))?;
    column.try_map(|cell| match cell {
        Cell::Float(number) if number.fract() == 0.0 && number.abs() < 9e15 => {
            Some(Cell::Int(number as i64))
        }
        _ => None,
    })
}

/// Records hold floats of 32 bits. The last digits of a probability are not worth a note.
fn lost_digits(name: &str, column: &Column) -> Option<String> {
    column.cells().find_map(|(_, cell)| {
        let Cell::Float(number) = cell else { return None };
        let kept: f64 = (number as f32).to_string().parse().ok()?;
        (number.abs() < 1e299 && (kept - number).abs() >= 0.99e-6).then(|| {
            format!("column {name:?} loses digits as float32, such as {number} to {kept}; --text-columns keeps them")
        })
    })
}

fn is_gap(text: &str) -> bool {
    text.is_empty() || GAPS.iter().any(|gap| text.eq_ignore_ascii_case(gap))
}

fn numbers_in(column: &Column, mark: DecimalMark) -> Option<Column> {
    let (mut numbers, mut has_number) = (Column::default(), false);
    numbers.is_list = column.is_list;
    for (row, cell) in column.cells() {
        let text = cell.text();
        if !is_gap(&text) {
            numbers.push(row, number(&text, mark)?);
            has_number = true;
        } else if column.is_list {
            numbers.push(row, Cell::GAP);
        }
    }
    has_number.then_some(numbers)
}

/// Points at the cell that keeps a column of numbers from being one.
fn stray_text(table: &Table, name: &str, column: &Column) -> Option<String> {
    let is_number = |text: &str| [Point, Comma].iter().any(|&mark| number(text, mark).is_some());
    let is_stray = |text: &str| !is_gap(text) && !is_number(text);
    let mut strays = column.cells().filter(|(_, cell)| is_stray(&cell.text()));
    let (row, first) = strays.next()?;
    let half = table.lines.len() / 2;
    (strays.take(half).count() < half).then(|| {
        format!(
            "column {name:?} is kept as text because of {:?} ({})",
            first.text(),
            table.place(row)
        )
    })
}

/// Reads a number as programs and spreadsheets write them. What only ids look like is not one:
/// `000123`, `1e5`, or more digits than an integer holds.
fn number(text: &str, mark: DecimalMark) -> Option<Cell<'static>> {
    if let Some(truth) = ["false", "true"].iter().position(|word| text.eq_ignore_ascii_case(word)) {
        return Some(Cell::Int(truth as i64));
    }
    let unsigned = text.strip_prefix(['-', '\u{2212}', '+']).unwrap_or(text);
    let sign = if text.starts_with(['-', '\u{2212}']) { "-" } else { "" };
    if ["inf", "Inf", "Infinity"].contains(&unsigned) {
        return Some(Cell::Float(if sign.is_empty() { f64::INFINITY } else { f64::NEG_INFINITY }));
    }
    let (decimal, thousands) = if mark == Point { ('.', ',') } else { (',', '.') };
    let (mantissa, exponent) = split(unsigned, &['e', 'E']);
    let (whole, fraction) = split(mantissa, &[decimal]);

    let is_digits = |text: &str| text.bytes().all(|byte| byte.is_ascii_digit());
    let groups: Vec<_> = whole.split([thousands, '\u{a0}', '\u{202f}', '\'', '\u{2019}']).collect();
    let is_grouped =
        (1..=3).contains(&groups[0].len()) && groups[1..].iter().all(|it| it.len() == 3);
    let whole = groups.concat();
    let holds = (groups.len() == 1 || is_grouped)
        && is_digits(&whole)
        && fraction.is_none_or(is_digits)
        && (whole == "0" || !whole.starts_with('0'))
        && exponent.is_none_or(|exponent| fraction.is_some() || exponent.starts_with(['+', '-']));
    if !holds || whole.is_empty() && fraction.is_none_or(str::is_empty) {
        return None;
    }
    match (fraction, exponent) {
        (None, None) => format!("{sign}{whole}").parse().ok().map(Cell::Int),
        _ => format!("{sign}{whole}.{}e{}", fraction.unwrap_or("0"), exponent.unwrap_or("0"))
            .parse()
            .ok()
            .map(Cell::Float),
    }
}

fn split<'a>(text: &'a str, marks: &[char]) -> (&'a str, Option<&'a str>) {
    text.split_once(marks).map_or((text, None), |(before, after)| (before, Some(after)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_are_read_and_ids_are_not() {
        let (int, float) = (|n| Some(Cell::Int(n)), |n| Some(Cell::Float(n)));
        for (text, point, comma) in [
            ("0", int(0), int(0)),
            ("\u{2212}12", int(-12), int(-12)),
            ("TRUE", int(1), int(1)),
            ("0.5", float(0.5), None),
            (".5", float(0.5), None),
            ("0,125", None, float(0.125)),
            ("1,234", int(1234), float(1.234)),
            ("1.234,5", None, float(1234.5)),
            ("1e-05", float(1e-5), float(1e-5)),
            ("1.5E3", float(1500.0), None),
        ] {
            assert_eq!((number(text, Point), number(text, Comma)), (point, comma), "{text}");
        }
        for id in ["000123", "1e5", "12345678901234567890", "1.2.3", "0x1f", "-", ".", "1 2", "e+1"]
        {
            assert_eq!((number(id, Point), number(id, Comma)), (None, None), "{id}");
        }
    }
}
