//! Label tables, as people really save them.

mod delimited;
mod encoding;
pub(crate) mod json;
mod numbers;
mod records;

use std::path::Path;

use indexmap::IndexMap;
use infeed_storage::{Error, Result, Storage};

pub use self::encoding::decode_text;
pub use self::numbers::infer_types;
pub use self::records::{add_record, is_parquet, read_parquet};
use crate::column::Column;
use crate::error::bad_data;

/// Names that a column of file names goes by.
pub const ID_NAMES: [&str; 14] = [
    "file",
    "filename",
    "file_name",
    "filepath",
    "file_path",
    "path",
    "image",
    "image_id",
    "image_name",
    "image_path",
    "img",
    "id",
    "id_code",
    "name",
];

/// Rows and columns, before they are matched to files.
#[derive(Default)]
pub struct Table {
    /// The file, for messages.
    pub name: String,
    pub columns: IndexMap<String, Column>,
    /// The line on which each row starts.
    pub lines: Vec<u32>,
    /// What `lines` counts, such as lines or the images of a COCO file.
    pub noun: &'static str,
    /// Whether the file gave each column a type, so that text stays text.
    pub is_typed: bool,
    /// What separated the cells, if they were all text.
    pub delimiter: Option<u8>,
}

impl Table {
    pub fn place(&self, row: usize) -> String {
        format!("{}, {} {}", self.name, self.noun, self.lines[row])
    }
}

/// A table's text. A note names its encoding, unless that is UTF-8 or was stated.
pub fn text_of(
    name: &str,
    bytes: Vec<u8>,
    encoding: Option<&str>,
    notes: &mut Vec<String>,
) -> Result<String> {
    let (text, found) = decode_text(&bytes, encoding).map_err(|cause| bad_data(name, cause))?;
    let found = found.filter(|_| encoding.is_none());
    notes.extend(
        found.map(|found| format!("{name} was read as {found} text; --encoding overrides that")),
    );
    Ok(json::mend_python_numbers(text))
}

/// Reads JSON or delimited text. `is_key` tells rows of data from titles and headers.
pub fn parse(name: &str, text: &str, is_key: &dyn Fn(&str) -> bool) -> Result<Table> {
    if json::is_json(text) {
        json::read_json(name, text)
    } else {
        delimited::read_delimited(name, text, is_key, None)
    }
}

/// Reads a table of any kind that is known to have the column `key`.
pub fn read_keyed(
    path: &Path,
    key: &str,
    encoding: Option<&str>,
    notes: &mut Vec<String>,
) -> Result<Table> {
    let bytes = Storage::default().read(path).map_err(|error| Error::unreadable(path, error))?;
    if is_parquet(&bytes) {
        return read_parquet(path);
    }
    let name = path.display().to_string();
    let text = text_of(&name, bytes, encoding, notes)?;
    if json::is_json(&text) {
        json::read_json(&name, &text)
    } else {
        delimited::read_delimited(&name, &text, &|_| false, Some(key))
    }
}
