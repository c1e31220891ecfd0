//! A dataset as a table: what every kind of input is read into. Images stay where they are.

use std::fmt::Display;

use indexmap::IndexMap;
use infeed_engine::Result;
use infeed_formats::ShardSet;
pub use infeed_formats::names::{ID, IMAGE, LABEL};

use super::blob::{Blob, Storage};
use super::column::Column;
use super::images::encode_raw;
use super::names::column_name;
use super::sample::{Sample, Values};
use crate::manifest::Manifest;
use crate::records::{example_in, with_payload};
use crate::text::quoted;
use crate::{bad_data, misuse};

/// Where the file was within the input, if the id does not say.
pub const PATH: &str = "path";

pub struct Catalog {
    /// The rows to convert, in order. Those with a problem are taken out.
    pub rows: Vec<usize>,
    pub columns: IndexMap<String, Column>,
    /// Features that are whole files. Rows past the end have none.
    pub files: IndexMap<String, Vec<Option<Blob>>>,
    pub storage: Storage,
    /// Where each row is a record, to which the columns are added.
    pub records: Option<ShardSet>,
    /// The features that hold encoded images.
    pub images: Vec<String>,
    /// Those of them that are stored as raw pixels, and become PNGs as they are loaded.
    pub raw_images: Vec<String>,
    /// The feature that holds labels.
    pub label: Option<String>,
    /// The column that names each sample's file.
    pub name: Option<String>,
    /// The classes and the vocabulary so far.
    pub manifest: Manifest,
    pub problems: Vec<String>,
    pub notes: Vec<String>,
}

impl Catalog {
    pub fn new(storage: Storage) -> Self {
        Self {
            rows: Vec::new(),
            columns: IndexMap::new(),
            files: IndexMap::new(),
            storage,
            records: None,
            images: Vec::new(),
            raw_images: Vec::new(),
            label: None,
            name: None,
            manifest: Manifest::default(),
            problems: Vec::new(),
            notes: Vec::new(),
        }
    }

    pub fn column_mut(&mut self, name: &str) -> &mut Column {
        let index = self.columns.get_index_of(name);
        let index =
            index.unwrap_or_else(|| self.columns.insert_full(name.into(), Column::default()).0);
        &mut self.columns[index]
    }

    pub fn set_file(&mut self, feature: &str, row: usize, blob: Blob, is_image: bool) {
        if is_image && !self.images.iter().any(|name| name == feature) {
            self.images.push(feature.into());
        }
        let blobs = self.files.entry(feature.into()).or_default();
        blobs.resize(blobs.len().max(row + 1), None);
        blobs[row] = Some(blob);
    }

    pub fn blobs(&self, row: usize) -> impl Iterator<Item = (&String, &Blob)> {
        self.files.iter().filter_map(move |(name, blobs)| Some((name, blobs.get(row)?.as_ref()?)))
    }

    /// Adds a column that we made.
    pub fn add_own_column(&mut self, name: &str, column: Column) {
        self.make_room_for(name);
        self.columns.insert(name.into(), column);
    }

    /// Keeps a column that the input has under one of our names as `input_<name>`.
    pub fn make_room_for(&mut self, name: &str) {
        if let Some(theirs) = self.columns.shift_remove(name) {
            let moved = format!("input_{name}");
            self.notes.push(format!("the input's own {name:?} is kept as {moved:?}"));
            self.add_own_column(&moved, theirs);
        }
    }

    /// Takes out the rows for which `fault` gives a cause.
    pub fn reject(&mut self, fault: impl Fn(&Self, usize) -> Option<String>) {
        let mut rows = std::mem::take(&mut self.rows);
        rows.retain(|&row| {
            let Some(cause) = fault(self, row) else { return true };
            self.problems.push(format!("{}: {cause}", self.describe(row)));
            false
        });
        self.rows = rows;
    }

    pub fn report(&mut self, place: impl Display, cause: impl Display) {
        self.problems.push(format!("{place}: {cause}"));
    }

    /// A row's name for messages.
    pub fn describe(&self, row: usize) -> String {
        match (&self.records, self.blobs(row).next()) {
            (Some(set), _) => set.place(row as u64).to_string(),
            (None, Some((_, blob))) => self.storage.describe(blob),
            (None, None) => format!("row {row}"),
        }
    }

    /// Reads a row. With `verbatim`, a record that gains no columns keeps its bytes.
    pub fn load(&self, row: usize, verbatim: bool) -> Result<Sample> {
        let mut sample = match &self.records {
            Some(set) => with_payload(set, row as u64, |payload| {
                let mut sample = example_in(payload).map(|example| Sample::of(&example));
                if verbatim && self.columns.is_empty() {
                    sample.get_or_insert_default().verbatim = Some(payload.to_vec());
                }
                sample
            })?
            .ok_or_else(|| bad_data(self.describe(row), "not a tf.train.Example"))?,
            None => Sample::default(),
        };
        for name in &self.raw_images {
            let fail =
                |fault| bad_data(self.describe(row), format_args!("feature {name:?}: {fault}"));
            encode_raw(&mut sample, name).map_err(fail)?;
        }
        for (name, column) in &self.columns {
            sample.features.extend(column.values(row).map(|values| (name.clone(), values)));
        }
        for (name, blob) in self.blobs(row) {
            sample.features.insert(name.clone(), Values::Bytes(vec![self.storage.read(blob)?]));
        }
        Ok(sample)
    }
}

/// The name among `names` that a user means by `wanted`, which the option `option` gave.
pub fn find_name<'a>(
    names: impl IntoIterator<Item = &'a String, IntoIter: Clone>,
    wanted: &str,
    option: &str,
) -> Result<String> {
    let names = names.into_iter();
    let loosely = || names.clone().find(|name| column_name(name) == column_name(wanted));
    names.clone().find(|&name| name == wanted).or_else(loosely).cloned().ok_or_else(|| {
        let names = quoted(names);
        misuse(format_args!("{option}: there is no column {wanted:?}; the input has {names}"))
    })
}
