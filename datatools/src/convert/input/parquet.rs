//! Parquet with image columns, as Hugging Face publishes it.

use std::fs::File;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};

use infeed_codec::Format;
use infeed_engine::Result;
use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::record::reader::RowIter;
use parquet::record::{Field, Row};
use serde_json::Value;

use crate::convert::ConvertOptions;
use crate::convert::catalog::{Catalog, ID, IMAGE, PATH};
use crate::convert::column::{Cell, Column};
use crate::convert::labels::choose_label;
use crate::convert::names::{column_name, tidy};
use crate::text::quoted;
use crate::{bad_data, unreadable};

/// Each row may hold a large image, so few are read at a time.
const ROWS_AT_ONCE: usize = 32;

pub fn read(files: &[PathBuf], options: &ConvertOptions, catalog: &mut Catalog) -> Result<()> {
    let mut reader = Reader { catalog, source: 0, row: 0, first_row: 0, paths: Column::default() };
    let mut features = Value::Null;
    for file in files {
        // The library panics on some damaged files.
        features = catch_unwind(AssertUnwindSafe(|| reader.read_file(file, options)))
            .unwrap_or_else(|_| Err(damaged(file, "its pages are inconsistent")))?;
    }
    let paths = reader.paths;
    let Some(first) = catalog.images.first().cloned() else {
        let columns = quoted(catalog.columns.keys());
        return Err(bad_data(files[0].display(), format_args!("none of {columns} holds images")));
    };
    let has_image = |catalog: &Catalog, row| catalog.blobs(row).any(|(name, _)| *name == first);
    catalog.reject(|catalog, row| {
        (!has_image(catalog, row)).then(|| format!("{first:?} holds no bytes; embed the images"))
    });
    if !catalog.files.contains_key(IMAGE) && !catalog.columns.contains_key(IMAGE) {
        let blobs = catalog.files.shift_remove(&first).unwrap_or_default();
        catalog.files.shift_insert(0, IMAGE.into(), blobs);
        catalog.images[0] = IMAGE.into();
    }
    if !catalog.columns.contains_key(ID) {
        catalog.columns.insert(ID.into(), paths);
        catalog.name = Some(ID.into());
    } else {
        catalog.add_own_column(PATH, paths);
        catalog.name = Some(PATH.into());
    }
    let source = choose_label(catalog, options, false)?;
    let described = features.as_object().into_iter().flatten();
    let mut described = described.filter(|(name, _)| Some(column_name(name)) == source);
    if let Some((_, feature)) = described.next() {
        let names = feature["names"].as_array().or(feature["feature"]["names"].as_array());
        let names = names.into_iter().flatten().filter_map(Value::as_str);
        catalog.manifest.classes = names.map(str::to_owned).collect();
    }
    Ok(())
}

fn damaged(path: &Path, cause: impl std::fmt::Display) -> infeed_engine::Error {
    bad_data(path.display(), format_args!("cannot be read as Parquet: {cause}; copy it again"))
}

struct Reader<'a> {
    catalog: &'a mut Catalog,
    source: u32,
    row: usize,
    first_row: usize,
    /// The path stored with each row's first image, or else the row's number.
    paths: Column,
}

impl Reader<'_> {
    /// Returns Hugging Face's description of the columns, if there is one.
    fn read_file(&mut self, path: &Path, options: &ConvertOptions) -> Result<Value> {
        let file = File::open(path).map_err(|error| unreadable(path, error))?;
        let reader = SerializedFileReader::new(file).map_err(|error| damaged(path, error))?;
        (self.source, self.first_row) = (self.catalog.storage.add_source(path), self.row);
        let rows = RowIter::from_file(None, &reader).map_err(|error| damaged(path, error))?;
        for row in rows.with_batch_size(ROWS_AT_ONCE) {
            options.control.check_stop()?;
            for (name, field) in row.map_err(|error| damaged(path, error))?.get_column_iter() {
                self.add(&column_name(name), field, false)?;
            }
            if self.paths.text(self.row).is_none() {
                self.paths.push_text(self.row, &self.row.to_string());
            }
            self.catalog.rows.push(self.row);
            self.row += 1;
        }
        let notes = reader.metadata().file_metadata().key_value_metadata().into_iter().flatten();
        let note =
            notes.filter(|note| note.key == "huggingface").find_map(|note| note.value.as_ref());
        let mut note: Value = note.and_then(|it| serde_json::from_str(it).ok()).unwrap_or_default();
        Ok(note.pointer_mut("/info/features").map(Value::take).unwrap_or_default())
    }

    fn add(&mut self, name: &str, field: &Field, in_list: bool) -> Result<()> {
        let printed;
        let cell = match *field {
            Field::Null => return Ok(()),
            Field::Group(ref fields) => return self.add_group(name, fields, in_list),
            Field::ListInternal(ref list) => {
                return list.elements().iter().try_for_each(|item| self.add(name, item, true));
            }
            Field::Bytes(ref bytes) if !in_list && self.is_image(name, bytes.data()) => {
                return self.add_image(name, bytes.data());
            }
            Field::Bytes(ref bytes) => Cell::Text(bytes.data()),
            Field::Str(ref text) => Cell::Text(text.as_bytes()),
            Field::Bool(value) => Cell::Int(value.into()),
            Field::Byte(value) => Cell::Int(value.into()),
            Field::Short(value) => Cell::Int(value.into()),
            Field::Int(value) => Cell::Int(value.into()),
            Field::Long(value) => Cell::Int(value),
            Field::UByte(value) => Cell::Int(value.into()),
            Field::UShort(value) => Cell::Int(value.into()),
            Field::UInt(value) => Cell::Int(value.into()),
            Field::ULong(value) if i64::try_from(value).is_ok() => Cell::Int(value as i64),
            Field::Float16(value) => Cell::Float(value.into()),
            Field::Float(value) => Cell::Float(value.into()),
            Field::Double(value) => Cell::Float(value),
            _ => {
                printed = field.to_string();
                Cell::Text(printed.as_bytes())
            }
        };
        let column = self.catalog.column_mut(name);
        column.is_list |= in_list;
        column.push(self.row, cell);
        Ok(())
    }

    /// An image is a group of `bytes` and `path`. Any other group's fields become columns.
    fn add_group(&mut self, name: &str, fields: &Row, in_list: bool) -> Result<()> {
        let get =
            |wanted| fields.get_column_iter().find(|(name, _)| *name == wanted).map(|it| it.1);
        let (Some(bytes), Some(path), 2) = (get("bytes"), get("path"), fields.len()) else {
            return fields.get_column_iter().try_for_each(|(key, field)| {
                self.add(&format!("{name}/{}", column_name(key)), field, in_list)
            });
        };
        if let (Field::Str(path), None) = (path, self.paths.text(self.row)) {
            self.paths.push_text(self.row, &tidy(path));
        }
        match bytes {
            Field::Bytes(bytes) if !in_list => self.add_image(name, bytes.data()),
            other => self.add(name, other, in_list),
        }
    }

    /// A column's first value decides.
    fn is_image(&self, name: &str, bytes: &[u8]) -> bool {
        self.catalog.files.contains_key(name)
            || !self.catalog.columns.contains_key(name) && Format::of(bytes).is_some()
    }

    fn add_image(&mut self, name: &str, bytes: &[u8]) -> Result<()> {
        let place = format!("row {}", self.row - self.first_row);
        let blob = self.catalog.storage.spool(self.source, &place, bytes)?;
        self.catalog.set_file(name, self.row, blob, true);
        Ok(())
    }
}
