//! Label tables, as people really save them.

mod delimited;
mod encoding;
pub mod json;
mod numbers;

use indexmap::IndexMap;

pub use self::delimited::read_delimited;
pub use self::encoding::decode_text;
pub use self::numbers::infer_types;
use super::column::Column;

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
    /// Whether `lines` counts the images of a COCO file instead.
    pub is_numbered_by_image: bool,
    /// What separated the cells, if they were all text.
    pub delimiter: Option<u8>,
}

impl Table {
    pub fn place(&self, row: usize) -> String {
        let noun = if self.is_numbered_by_image { "image" } else { "line" };
        format!("{}, {noun} {}", self.name, self.lines[row])
    }
}
