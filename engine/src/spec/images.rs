//! The fields that hold pixels.

use infeed_augment::{Fit, Layout, Op};
use infeed_tensor::DType;
use serde::{Deserialize, Serialize};

use super::{Patches, forms};

/// The channels in which a JPEG is delivered.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Colorspace {
    /// Red, green and blue, or grey.
    #[default]
    Rgb,
    /// The file's own luma and chroma, as floats from 0 to 255 that are neither rounded nor
    /// clipped: for steganalysis.
    Ycbcr,
}

/// An encoded image (JPEG, PNG, WebP and more, recognised by content) and the ops applied to it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Image {
    #[serde(with = "forms::list")]
    pub(crate) feature: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) shape: Option<[usize; 3]>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) channels: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) dtype: Option<DType>,
    #[serde(default, skip_serializing_if = "forms::is_default")]
    pub(crate) layout: Layout,
    #[serde(default, skip_serializing_if = "forms::is_default")]
    pub(crate) exif_orientation: bool,
    #[serde(default, skip_serializing_if = "forms::is_default")]
    pub(crate) reduced_idct: bool,
    #[serde(default, skip_serializing_if = "forms::is_default")]
    pub(crate) colorspace: Colorspace,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) patches: Option<Patches>,
    /// Set only in the spec for one of a pipeline's aspect buckets.
    #[serde(skip)]
    pub(crate) bucket: Option<Fit>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) views: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) follows: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) scale: Option<usize>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) ops: Vec<Op>,
}

/// Pixels stored without encoding, with any number of channels, and the ops applied to them.
///
/// The feature may hold their bytes, a serialised tensor or a list of numbers.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RawImage {
    #[serde(with = "forms::list")]
    pub(crate) feature: Vec<String>,
    pub(crate) shape: [usize; 3],
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) stored_dtype: Option<DType>,
    #[serde(default, skip_serializing_if = "forms::is_default")]
    pub(crate) stored_layout: Layout,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) dtype: Option<DType>,
    #[serde(default, skip_serializing_if = "forms::is_default")]
    pub(crate) layout: Layout,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) views: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) follows: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) scale: Option<usize>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) ops: Vec<Op>,
}

macro_rules! pixel_builders {
    () => {
        /// Appends an op.
        #[must_use]
        pub fn op(mut self, op: impl Into<Op>) -> Self {
            self.ops.push(op.into());
            self
        }

        /// Appends several ops.
        #[must_use]
        pub fn ops(mut self, ops: impl IntoIterator<Item = Op>) -> Self {
            self.ops.extend(ops);
            self
        }

        /// Stacks another feature of the same size behind the channels so far. Each feature gives
        /// an equal share of the channels.
        #[must_use]
        pub fn stack(mut self, feature: impl Into<String>) -> Self {
            self.feature.push(feature.into());
            self
        }

        /// Takes the image through the geometry of another image field, and then through its own ops.
        #[must_use]
        pub fn follows(mut self, image: impl Into<String>) -> Self {
            self.follows = Some(image.into());
            self
        }

        setters! {
            /// Applies the ops so many times, each with its own random draws. The results are stacked
            /// along a new axis after the batch's, and so are those of the fields that follow it.
            views: usize;
            /// How many times as large it is as the image that it follows, both as stored and as
            /// delivered. The default is 1.
            scale: usize;
            /// The type to deliver: `uint8`, or `float32` after `Normalize`, unless told otherwise.
            /// Float types run from 0 to 1.
            dtype: DType;
            /// Whether channels come last, the default, or first.
            layout: Layout;
        }
    };
}

impl Image {
    /// Decodes a feature.
    pub fn new(feature: impl Into<String>) -> Self {
        Self {
            feature: vec![feature.into()],
            shape: None,
            channels: None,
            dtype: None,
            layout: Layout::default(),
            exif_orientation: false,
            reduced_idct: false,
            colorspace: Colorspace::default(),
            patches: None,
            bucket: None,
            views: None,
            follows: None,
            scale: None,
            ops: Vec::new(),
        }
    }

    pixel_builders!();

    setters! {
        /// The stored height, width and channels, for when the ops fix no size. An image of another
        /// size is an error.
        shape: [usize; 3];
        /// Converts to grey (1), grey and alpha (2), RGB (3) or RGBA (4). The default is 3, or one
        /// for each of several stacked features.
        channels: usize;
        /// Turns photos upright as their EXIF tag says. Off by default, as in TensorFlow and
        /// torchvision.
        exif_orientation: bool;
        /// Decodes large JPEGs at a half, a quarter or an eighth of their size while the crop stays
        /// at least twice the output. Much faster, and changes pixels slightly.
        reduced_idct: bool;
        /// RGB by default.
        colorspace: Colorspace;
        /// Delivers it as `(count, size * size * channels)`: a padded list of patches.
        patches: Patches;
    }
}

impl RawImage {
    /// Reads a feature that holds `[height, width, channels]` values.
    pub fn new(feature: impl Into<String>, shape: [usize; 3]) -> Self {
        Self {
            feature: vec![feature.into()],
            shape,
            stored_dtype: None,
            stored_layout: Layout::default(),
            dtype: None,
            layout: Layout::default(),
            views: None,
            follows: None,
            scale: None,
            ops: Vec::new(),
        }
    }

    pixel_builders!();

    setters! {
        /// The stored type, little-endian: `uint8` (the default), `uint16` or `float32`.
        stored_dtype: DType;
        /// Whether the stored channels come last, the default, or first.
        stored_layout: Layout;
    }
}
