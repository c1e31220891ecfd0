//! From a sample's files to its features.

use std::collections::BTreeMap;

use serde_json::Value;

use super::member::{self, BLOCK, Found};
use super::scan::checksum;
use crate::json::{flatten, mend_python_numbers};
use crate::names::{ID, IMAGE, LABEL, file_name, is_image, split_image_extension};
use crate::span::{Flaw, Span};
use crate::{Cell, ExampleBuilder};

/// A file's key, and what follows the dot.
pub fn split_name(name: &str) -> (&str, &str) {
    let suffix = file_name(name).split_once('.').map_or("", |(_, suffix)| suffix);
    (name[..name.len() - suffix.len()].trim_end_matches('.'), suffix)
}

/// Whether a file with this suffix is for [`read_values`], and is not kept as it is.
pub fn holds_values(suffix: &str) -> bool {
    ["cls", "txt", "json"].iter().any(|known| suffix.eq_ignore_ascii_case(known))
}

/// Visits such a file's values as [`flatten`] does. `has_class` says that its sample has a `cls`.
pub fn read_values(
    (suffix, bytes): (&str, &[u8]),
    has_class: bool,
    visit: &mut impl FnMut(&str, Option<Cell>, bool),
) -> serde_json::Result<()> {
    match &*suffix.to_ascii_lowercase() {
        "cls" => {
            let name = bytes.trim_ascii();
            let number = str::from_utf8(name).ok().and_then(|name| name.parse().ok());
            visit(LABEL, Some(number.map_or(Cell::Text(name), Cell::Int)), false);
        }
        "txt" => {
            let line_ends = bytes.iter().rev().take_while(|byte| b"\r\n".contains(byte)).count();
            visit("txt", Some(Cell::Text(&bytes[..bytes.len() - line_ends])), false);
        }
        _ => {
            let text = str::from_utf8(bytes).map_err(serde::de::Error::custom)?;
            let mut fields = match serde_json::from_str(&mend_python_numbers(text))? {
                Value::Object(fields) => fields,
                other => [("json".to_owned(), other)].into_iter().collect(),
            };
            if has_class && let Some(theirs) = fields.remove(LABEL) {
                fields.insert(format!("json/{LABEL}"), theirs);
            }
            flatten(&fields.into(), visit);
        }
    }
    Ok(())
}

/// Whether a file holds its sample's label.
pub fn is_class(name: &str) -> bool {
    split_name(name).1.eq_ignore_ascii_case("cls")
}

/// Sorts a sample's files, so that their order in the archive changes no feature's name. A photo
/// comes before a lossless image, which may be its mask.
pub fn naming_order(name: &str) -> (bool, bool, &str) {
    let is_photo = ["jpg", "jpeg"].iter().any(|end| split_name(name).1.eq_ignore_ascii_case(end));
    (!is_photo, split_name(name).1.contains('.'), name)
}

/// The feature that any other file becomes, or why it can have none.
pub fn file_feature(suffix: &str, is_taken: impl Fn(&str) -> bool) -> Result<String, String> {
    let dotted = format!(".{suffix}");
    let stem = split_image_extension(&dotted).0.trim_start_matches('.');
    let stem = if stem.is_empty() && is_image(&dotted) { IMAGE } else { stem };
    // A second image, as in `1.jpg` and `1.png`, goes by its extension.
    let free =
        [stem.strip_suffix(".bin").unwrap_or(stem), suffix].into_iter().find(|it| !is_taken(it));
    free.map(Into::into)
        .ok_or_else(|| format!("two of its files would be the feature {suffix:?}; rename one"))
}

/// A sample as a serialised example.
pub fn payload(span: Span, bytes: &[u8]) -> Result<Vec<u8>, Flaw> {
    let mut digest = checksum();
    digest.update(bytes);
    if digest.finalize() as u32 != span.checksum() {
        let cause = "the sample is damaged: its bytes are not those that were indexed";
        return Err(Flaw::Damaged(cause.into()));
    }
    let mut members = members(bytes).ok_or(Flaw::Moved)?;
    members.sort_by(|a, b| naming_order(&a.0).cmp(&naming_order(&b.0)));
    let has_class = members.iter().any(|(name, _)| is_class(name));
    let (mut values, mut files) = (BTreeMap::<String, Vec<Kept>>::new(), BTreeMap::new());
    for (name, data) in &members {
        let suffix = split_name(name).1;
        if !holds_values(suffix) {
            let feature = file_feature(suffix, |feature| files.contains_key(feature));
            files.insert(feature.map_err(Flaw::Damaged)?, data);
            continue;
        }
        let mut keep = |feature: &str, cell: Option<Cell>, _| {
            values.entry(feature.into()).or_default().extend(cell.map(Kept::from));
        };
        read_values((suffix, data), has_class, &mut keep)
            .map_err(|error| Flaw::Damaged(format!("{name:?} is not valid JSON ({error})")))?;
    }
    let key = split_name(&members.first().ok_or(Flaw::Moved)?.0).0;
    values.entry(ID.into()).or_insert_with(|| vec![Kept::Text(key.into())]);

    let mut example = ExampleBuilder::new();
    for (name, cells) in &values {
        let name = if files.contains_key(name) { format!("input_{name}") } else { name.clone() };
        example = example.cells(name, cells.iter().map(Kept::cell));
    }
    Ok(files
        .into_iter()
        .fold(example, |example, (name, data)| example.bytes(name, [data]))
        .encode())
}

fn members(mut bytes: &[u8]) -> Option<Vec<(String, &[u8])>> {
    let (mut members, mut offset) = (Vec::new(), 0);
    while offset < bytes.len() as u64 {
        offset = match member::read(&mut bytes, offset).ok()? {
            Found::File { name, data } => {
                members.push((name, bytes.get(data.start as usize..data.end as usize)?));
                data.end.next_multiple_of(BLOCK)
            }
            Found::Unwanted(end) | Found::Other(end) => end,
            Found::Zeros => offset + BLOCK,
            _ => return None,
        };
    }
    Some(members)
}

/// A [`Cell`] that outlives its file's text.
#[derive(Clone)]
enum Kept {
    Number(Cell<'static>),
    Text(Vec<u8>),
}

impl From<Cell<'_>> for Kept {
    fn from(cell: Cell) -> Self {
        match cell {
            Cell::Int(number) => Self::Number(Cell::Int(number)),
            Cell::Float(number) => Self::Number(Cell::Float(number)),
            Cell::Text(text) => Self::Text(text.into()),
        }
    }
}

impl Kept {
    fn cell(&self) -> Cell<'_> {
        match self {
            Self::Number(cell) => *cell,
            Self::Text(text) => Cell::Text(text),
        }
    }
}
