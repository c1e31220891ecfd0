//! How a user says what a folder's files and tables mean.

use std::path::PathBuf;

use infeed_formats::{FeatureType, FeatureTypes};
use infeed_storage::Result;
use serde::{Deserialize, Serialize};

use crate::error::misuse;

/// What stands between a number's whole part and its fraction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum DecimalMark {
    /// `1,234.5`
    Point,
    /// `1.234,5`
    Comma,
}

/// Which way up a photo with an EXIF orientation was when its annotations were drawn.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Frame {
    /// As its pixels are stored, which is how Pillow opens it.
    Stored,
    /// Turned as its tag says, which is how browsers and OpenCV show it.
    Upright,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged, expecting = "expected a path, or a list of names")]
pub enum ClassNames {
    File(PathBuf),
    List(Vec<String>),
}

macro_rules! layout {
    ($($(#[$doc:meta])* $name:ident: $stored:ty, $given:ty => $value:expr;)*) => {
        /// How to find the labels, masks and boxes of loose image files. By default each folder is a
        /// class.
        #[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
        #[serde(default, deny_unknown_fields)]
        #[non_exhaustive]
        #[must_use]
        pub struct FolderLayout {
            $(
                #[doc(hidden)]
                #[serde(skip_serializing_if = "is_default")]
                pub $name: $stored,
            )*
            #[doc(hidden)]
            #[serde(skip_serializing_if = "is_default")]
            pub types: FeatureTypes,
        }

        impl FolderLayout {$(
            $(#[$doc])*
            pub fn $name(self, $name: $given) -> Self {
                Self { $name: $value, ..self }
            }
        )*}
    };
}

layout! {
    /// A CSV, TSV, JSON Lines, Parquet or COCO file, or a folder of YOLO labels.
    labels: Option<PathBuf>, impl Into<PathBuf> => Some(labels.into());
    /// The column that names the files. By default, the one that matches most of them.
    id_column: Option<String>, impl Into<String> => Some(id_column.into());
    /// The column that becomes `label`. By default, one with such a name, or the only other one.
    label_column: Option<String>, impl Into<String> => Some(label_column.into());
    /// What stands between several labels in one cell.
    label_separator: Option<String>, impl Into<String> => Some(label_separator.into());
    /// Lets an image have several rows, whose values become lists. Boxes and masks may anyway.
    several_rows: bool, bool => several_rows;
    /// Columns to keep as text even if they look like numbers.
    text_columns: Vec<String>, impl IntoIterator<Item = impl Into<String>> => strings(text_columns);
    /// How to read numbers such as `1,234`.
    decimal: Option<DecimalMark>, DecimalMark => Some(decimal);
    /// The table's encoding, such as `gbk`, where it is not recognised.
    encoding: Option<String>, impl Into<String> => Some(encoding.into());
    /// Numbers classes as a converted folder, or a file with one name on each line, does.
    classes: Option<ClassNames>, impl Into<PathBuf> => Some(ClassNames::File(classes.into()));
    /// Reads the files whose paths fit a template such as `{experiment}/Plate{plate}/{well}`.
    pattern: Option<String>, impl Into<String> => Some(pattern.into());
    /// Makes one sample of the files that differ only in these endings, such as `_w1`, or in these
    /// folders, such as `Cover/`.
    stack: Vec<String>, impl IntoIterator<Item = impl Into<String>> => strings(stack);
    /// Where the masks are: a folder, an ending of file names, a column of run lengths, or for COCO
    /// and YOLO labels `segmentation` or `instances`.
    masks: Option<String>, impl Into<String> => Some(masks.into());
    /// Which way up annotations were drawn, where a photo's size does not show it.
    frame: Option<Frame>, Frame => Some(frame);
    /// Leaves out and reports files and rows that have no partner, in place of failing.
    skip_bad: bool, bool => skip_bad;
}

fn strings(items: impl IntoIterator<Item = impl Into<String>>) -> Vec<String> {
    items.into_iter().map(Into::into).collect()
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

impl FolderLayout {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// Numbers classes in the order of these names.
    pub fn class_names(self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { classes: Some(ClassNames::List(strings(names))), ..self }
    }

    /// Says what a feature holds, or what several do together, as in `"x,y,w,h"`.
    pub fn feature_type(mut self, features: impl Into<String>, kind: FeatureType) -> Self {
        self.types.insert(features.into(), kind);
        self
    }

    #[doc(hidden)]
    pub fn check(&self) -> Result<()> {
        let folders = self.stack.iter().filter(|it| it.ends_with('/')).count();
        let has_wrong_count = |(features, kind): (&String, &FeatureType)| {
            ![1, kind.numbers().unwrap_or(1)].contains(&features.split(',').count())
        };
        let faults = [
            (
                self.stack.len() == 1 || self.stack.iter().any(String::is_empty),
                "--stack needs two or more endings of file names, such as _w1,_w2",
            ),
            (
                folders > 0 && folders < self.stack.len(),
                "--stack takes endings of file names or folders, but not both",
            ),
            (self.label_separator.as_deref() == Some(""), "--label-separator cannot be empty"),
            (self.masks.as_deref() == Some(""), "--masks cannot be empty"),
            (
                self.types.iter().any(has_wrong_count),
                "--type takes one feature, or one for each number of a box or a point",
            ),
        ];
        faults.into_iter().find(|fault| fault.0).map_or(Ok(()), |fault| Err(misuse(fault.1)))
    }
}
