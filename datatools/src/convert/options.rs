//! What a conversion can be asked to do.

use std::collections::BTreeMap;
use std::path::PathBuf;

use infeed_catalog::{DecimalMark, FolderLayout};
use infeed_engine::{BoxFormat, Error, Result};
use serde::{Deserialize, Serialize};

use crate::control::{Control, control_setters};
use crate::misuse;

/// How a dataset is stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum DatasetFormat {
    /// Image files, in folders or in zip or tar archives.
    Folders,
    /// Parquet files with image columns. Read only.
    Parquet,
    /// TFRecord shards.
    Tfrecord,
    /// Tar files in which each sample's files share a name.
    Webdataset,
    /// ArrayRecord shards.
    Arrayrecord,
}

impl DatasetFormat {
    /// Whether each sample is stored as a `tf.train.Example`.
    pub(super) fn holds_examples(self) -> bool {
        matches!(self, Self::Tfrecord | Self::Arrayrecord)
    }
}

/// How to encode images.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum ImageFormat {
    /// Baseline JPEG.
    #[serde(alias = "jpg")]
    Jpeg,
    /// PNG, which loses nothing.
    Png,
    /// Rows of interleaved channels, for `RawImage`.
    Raw,
}

/// How [`convert`](crate::convert) works. By default it copies images into shuffled TFRecord shards.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[must_use]
pub struct ConvertOptions {
    pub(super) input_format: Option<DatasetFormat>,
    pub(super) output_format: DatasetFormat,
    #[serde(flatten)]
    pub(super) layout: FolderLayout,
    pub(super) resize: Option<usize>,
    pub(super) square: bool,
    pub(super) format: Option<ImageFormat>,
    pub(super) quality: Option<u8>,
    pub(super) channels: Option<usize>,
    pub(super) box_format: Option<BoxFormat>,
    pub(super) caption: Option<String>,
    pub(super) token_pattern: Option<String>,
    pub(super) vocabulary: Option<PathBuf>,
    pub(super) folds: Option<usize>,
    pub(super) group: Option<String>,
    pub(super) rename: BTreeMap<String, String>,
    #[serde(deserialize_with = "infeed_engine::deserialize_size")]
    pub(super) shard_size: u64,
    pub(super) shuffle: bool,
    pub(super) seed: u64,
    pub(super) seek_points: bool,
    pub(super) overwrite: bool,
    #[serde(skip)]
    pub(super) control: Control,
}

impl Default for ConvertOptions {
    fn default() -> Self {
        Self {
            input_format: None,
            output_format: DatasetFormat::Tfrecord,
            layout: FolderLayout::new(),
            resize: None,
            square: false,
            format: None,
            quality: None,
            channels: None,
            box_format: None,
            caption: None,
            token_pattern: None,
            vocabulary: None,
            folds: None,
            group: None,
            rename: BTreeMap::new(),
            shard_size: 100_000_000,
            shuffle: true,
            seed: 0,
            seek_points: true,
            overwrite: false,
            control: Control::default(),
        }
    }
}

macro_rules! setters {
    ($($(#[$doc:meta])* $name:ident: $type:ty => $value:expr;)*) => {$(
        $(#[$doc])*
        pub fn $name(self, $name: $type) -> Self {
            Self { $name: $value, ..self }
        }
    )*};
}

/// The options of a [`FolderLayout`] that have setters here too.
macro_rules! layout_setters {
    ($($name:ident: $type:ty;)*) => {$(
        #[doc = concat!("As [`FolderLayout::", stringify!($name), "`].")]
        pub fn $name(self, $name: $type) -> Self {
            Self { layout: self.layout.$name($name), ..self }
        }
    )*};
}

impl ConvertOptions {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    setters! {
        /// What the input is, where that is not recognised.
        input_format: DatasetFormat => Some(input_format);
        /// What to write.
        output_format: DatasetFormat => output_format;
        /// How to find the labels, masks and boxes of loose files. It replaces any such options so far.
        layout: FolderLayout => layout;
        /// Shrinks images whose shorter side is longer than this.
        resize: usize => Some(resize);
        /// Crops the centre to a square, of exactly the side given to [`resize`](Self::resize).
        square: bool => square;
        /// Encodes every image anew. By default a changed JPEG stays one, and others become PNGs.
        format: ImageFormat => Some(format);
        /// Encodes JPEGs of this quality, from 1 to 100; 95 by default.
        quality: u8 => Some(quality);
        /// Converts to grey (1), grey and alpha (2), RGB (3) or RGBA (4).
        channels: usize => Some(channels);
        /// How to read a feature such as `objects/bbox`, so that its boxes can move with the pixels.
        box_format: BoxFormat => Some(box_format);
        /// The column of text that becomes `tokens`.
        caption: impl Into<String> => Some(caption.into());
        /// A regular expression for one token. By default each character is one.
        token_pattern: impl Into<String> => Some(token_pattern.into());
        /// Numbers tokens as a converted folder, a list or a JSON object does.
        vocabulary: impl Into<PathBuf> => Some(vocabulary.into());
        /// Adds `fold`, from 0 up to this, with each class spread evenly.
        folds: usize => Some(folds);
        /// Keeps samples with equal values of this column in one fold. `name` is the file's name.
        group: impl Into<String> => Some(group.into());
        /// About how many bytes a shard holds; 100 MB by default.
        shard_size: u64 => shard_size;
        /// Whether samples are shuffled as they are written, which is the default.
        shuffle: bool => shuffle;
        /// The seed of the shuffle and the folds.
        seed: u64 => seed;
        /// Whether JPEGs get seek points, which is the default, and also checks them fully.
        seek_points: bool => seek_points;
        /// Replaces the output of another conversion.
        overwrite: bool => overwrite;
    }

    layout_setters! {
        labels: impl Into<PathBuf>;
        id_column: impl Into<String>;
        label_column: impl Into<String>;
        text_columns: impl IntoIterator<Item = impl Into<String>>;
        decimal: DecimalMark;
        classes: impl Into<PathBuf>;
        stack: impl IntoIterator<Item = impl Into<String>>;
        skip_bad: bool;
    }

    /// Writes the feature `old` under the name `new`.
    pub fn rename(mut self, old: impl Into<String>, new: impl Into<String>) -> Self {
        self.rename.insert(old.into(), new.into());
        self
    }

    control_setters!();

    /// All that can change the shards. A run resumes whatever the other options are.
    pub(super) fn output_settings(&self) -> String {
        let control = Control::default();
        format!("{:?}", Self { overwrite: false, control, ..self.clone().skip_bad(false) })
    }

    pub(super) fn changes_images(&self) -> bool {
        self.resize.is_some() || self.square || self.reencodes_all()
    }

    pub(super) fn reencodes_all(&self) -> bool {
        self.format.is_some() || self.quality.is_some() || self.channels.is_some()
    }

    pub(super) fn check(&self) -> Result<()> {
        self.layout.check().map_err(Error::storage)?;
        let is_jpeg = self.format.map_or(self.quality.is_some(), |it| it == ImageFormat::Jpeg);
        let is_raw = self.format == Some(ImageFormat::Raw);
        let has_tokens = self.token_pattern.is_some() || self.vocabulary.is_some();
        let faults = [
            (
                self.output_format == DatasetFormat::Parquet,
                "Parquet cannot be written; choose tfrecord, arrayrecord, webdataset or folders",
            ),
            (
                is_raw && !self.output_format.holds_examples(),
                "raw pixels can only go into TFRecords or ArrayRecords; choose --format png",
            ),
            (
                self.resize.is_some_and(|side| !(1..=16_384).contains(&side)),
                "--resize must be from 1 to 16384",
            ),
            (
                self.quality.is_some_and(|quality| !(1..=100).contains(&quality)),
                "--quality must be from 1 to 100",
            ),
            (self.quality.is_some() && !is_jpeg, "--quality is for JPEG only; leave it out"),
            (
                self.channels.is_some_and(|n| !(1..=4).contains(&n)),
                "--channels must be from 1 to 4",
            ),
            (
                is_jpeg && matches!(self.channels, Some(2 | 4)),
                "JPEG has no alpha channel; choose --format png, or 1 or 3 channels",
            ),
            (has_tokens && self.caption.is_none(), "tokens need --caption, the column of text"),
            (
                self.folds.is_some_and(|n| !(2..=1000).contains(&n)),
                "--folds must be from 2 to 1000",
            ),
            (self.group.is_some() && self.folds.is_none(), "--group needs --folds"),
            (self.shard_size < 1000, "--shard-size is under 1000 bytes; give a unit, as in 100MB"),
        ];
        faults.into_iter().find(|fault| fault.0).map_or(Ok(()), |fault| Err(misuse(fault.1)))
    }
}
