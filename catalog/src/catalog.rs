//! A dataset as a table: what every kind of input is read into. Images stay where they are.

use std::fmt::Display;
use std::path::{Path, PathBuf};

use indexmap::IndexMap;
use infeed_formats::names::column_name;
use infeed_formats::{Example, FeatureType, FeatureTypes, Format, Manifest, ShardSet};
use infeed_runtime::{count, quoted, some_of};
use infeed_storage::Result;

use crate::annotations::{Annotations, Drawing, declared_types};
use crate::blob::{Blob, Blobs};
use crate::column::Column;
use crate::dependency::Dependency;
use crate::error::{bad_data, misuse};
use crate::sample::{Sample, Values};
use crate::{FolderLayout, Frame};

/// The problems that an error spells out.
const MOST_SHOWN: usize = 30;

#[derive(Default)]
pub struct Catalog {
    /// The rows to convert, in order. Those with a problem are taken out.
    pub rows: Vec<usize>,
    pub columns: IndexMap<String, Column>,
    /// Features that are whole files. Rows past the end have none.
    pub files: IndexMap<String, Vec<Option<Blob>>>,
    pub blobs: Blobs,
    /// Where each row is a record, to which the columns are added.
    pub records: Option<ShardSet>,
    /// The features that hold encoded images.
    pub images: Vec<String>,
    /// The feature that holds labels.
    pub label: Option<String>,
    /// The column that names each sample's file.
    pub name: Option<String>,
    /// The classes, the vocabulary and the types so far.
    pub manifest: Manifest,
    /// How masks are drawn, if they are not files.
    pub drawing: Option<Drawing>,
    /// Which way up the annotations are, if their format says.
    pub frame: Option<Frame>,
    /// Whether stated sizes are known to be those of the images.
    pub has_exact_sizes: bool,
    /// Every folder that was listed, from its input.
    pub folders: Vec<String>,
    /// The folders and tables that were read.
    pub dependencies: Vec<Dependency>,
    pub problems: Vec<String>,
    pub notes: Vec<String>,
}

impl Catalog {
    /// Compressed archives are unpacked into a temporary file in the folder `scratch`.
    pub fn new(scratch: PathBuf) -> Self {
        Self { blobs: Blobs::new(scratch), ..Self::default() }
    }

    /// Call it before reading the file or folder, so that no change is missed.
    pub fn depends_on(&mut self, path: &Path) {
        self.dependencies.push(Dependency::of(path));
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

    pub fn files_of(&self, row: usize) -> impl Iterator<Item = (&String, &Blob)> {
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
        match (&self.records, self.files_of(row).next()) {
            (Some(set), _) => set.place(row as u64).to_string(),
            (None, Some((_, blob))) => self.blobs.describe(blob),
            (None, None) => format!("row {row}"),
        }
    }

    /// Whether labels that are text become classes. Records that are only copied keep theirs.
    pub fn numbers_text_labels(&self) -> bool {
        let mut shards = self.records.iter().flat_map(ShardSet::shards);
        shards.all(|it| matches!(it.source().format(), Format::Parquet | Format::Webdataset))
    }

    /// The names of its columns and files.
    pub fn features(&self) -> Vec<String> {
        self.columns.keys().chain(self.files.keys()).cloned().collect()
    }

    /// A row without its files.
    pub fn columns_of(&self, row: usize) -> Sample {
        let values = |(name, column): (&String, &Column)| Some((name.clone(), column.values(row)?));
        Sample { features: self.columns.iter().filter_map(values).collect(), ..Sample::default() }
    }

    /// Reads a row. With `verbatim`, a record that gains no columns keeps its bytes.
    pub fn load(&self, row: usize, verbatim: bool) -> Result<Sample> {
        let mut sample = Sample::default();
        if let Some(set) = &self.records {
            let fetched = set.fetch(row as u64)?;
            let (payload, verbatim) = (fetched.payload()?, verbatim && self.columns.is_empty());
            sample = match Example::recognise(&payload) {
                Some(example) => Sample::of(&example),
                None if verbatim => sample,
                None => return Err(bad_data(self.describe(row), "not a tf.train.Example")),
            };
            sample.verbatim = verbatim.then(|| payload.into_owned());
        }
        sample.features.extend(self.columns_of(row).features);
        for (name, blob) in self.files_of(row) {
            sample.features.insert(name.clone(), Values::Bytes(vec![self.blobs.read(blob)?]));
        }
        Ok(sample)
    }

    /// Adds the types that the user gave, and that of any drawn mask.
    pub fn declare_types(&mut self, given: &FeatureTypes, features: &[String]) -> Result<()> {
        let (mut types, unknown) = declared_types(given, features);
        if let Some(name) = unknown.first() {
            return Err(misuse(format_args!(
                "--type: there is no feature {name:?}; the input has {}",
                quoted(features)
            )));
        }
        types.retain(|_, kind| !matches!(kind, FeatureType::Rle | FeatureType::RleByRow));
        types.extend(self.drawing.iter().map(|it| (it.feature().into(), FeatureType::Mask)));
        self.manifest.types.extend(types);
        Ok(())
    }

    /// What lies on the images, if anything does.
    pub fn annotations(
        &self,
        layout: &FolderLayout,
        mut types: FeatureTypes,
    ) -> Option<Annotations> {
        types.retain(|_, kind| *kind == FeatureType::Mask || kind.numbers().is_some());
        let image = self.images.iter().find(|&name| !types.contains_key(name))?.clone();
        let has_exact_sizes = self.has_exact_sizes || self.drawing.is_some();
        let (drawing, frame) = (self.drawing.clone(), layout.frame.or(self.frame));
        (!types.is_empty()).then_some(Annotations { image, types, drawing, frame, has_exact_sizes })
    }

    /// Fails if there are no samples, or problems that may not be skipped.
    pub fn check_problems(
        problems: &[String],
        samples: usize,
        inputs: &[PathBuf],
        skip_bad: bool,
    ) -> Result<()> {
        let inputs = some_of(inputs.iter().map(|input| input.display()), 2);
        let cause = match (problems.len(), samples) {
            (0, 0) => "there are no images or records here; check the path".into(),
            (0, _) => return Ok(()),
            (_, 1..) if skip_bad => return Ok(()),
            (found, _) => {
                // Both ends of the list, since it comes sorted by kind.
                let hidden = MOST_SHOWN / 2..found.saturating_sub(MOST_SHOWN / 2);
                let mut lines = problems.to_vec();
                if hidden.len() > 1 {
                    lines.splice(hidden.clone(), [format!("... {} more", hidden.len())]);
                }
                let way_out = match samples {
                    0 => "that leaves no sample",
                    _ => "mend them, or leave them out and list them with --skip-bad",
                };
                format!("{}; {way_out}\n  {}", count(found, "problem"), lines.join("\n  "))
            }
        };
        Err(bad_data(inputs, cause))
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
