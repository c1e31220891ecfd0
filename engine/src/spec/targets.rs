//! The fields that follow an image's geometry.

use infeed_tensor::DType;
use serde::{Deserialize, Serialize};

use super::forms;

/// A label for every pixel of an image, moved with it by nearest neighbours.
///
/// It is stored as an image of the same size: grey values or palette indices of 1 to 16 bits.
/// Its shape in a batch is `(batch, height, width)`, with a last axis only for several channels.
///
/// One that follows [`Boxes`] reads a list with a mask for each box, and has a row for each.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Mask {
    pub(crate) feature: String,
    pub(crate) follows: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) dtype: Option<DType>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) ignore: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) channels: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) threshold: Option<u8>,
    #[serde(default, skip_serializing_if = "forms::is_default")]
    pub(crate) raw: bool,
}

impl Mask {
    /// Reads a feature, and gives it the geometry of the image or the boxes `follows`.
    pub fn new(feature: impl Into<String>, follows: impl Into<String>) -> Self {
        let (feature, follows) = (feature.into(), follows.into());
        Self {
            feature,
            follows,
            dtype: None,
            ignore: None,
            channels: None,
            threshold: None,
            raw: false,
        }
    }

    pub(crate) fn ignore_label(&self, follows_boxes: bool) -> i64 {
        self.ignore.unwrap_or(if follows_boxes { 0 } else { 255 })
    }

    setters! {
        /// The type to deliver, `uint8` by default. Labels keep their values.
        dtype: DType;
        /// The label of pixels that come from outside the image: 255 by default, or 0 for boxes.
        ignore: i64;
        /// The stored channels, 1 by default.
        channels: usize;
        /// Makes 1 of the values from this on, and 0 of the others: 128 for a black-and-white mask.
        threshold: u8;
        /// Reads the feature as one byte for each pixel and channel, with no encoding.
        raw: bool;
    }
}

/// The order and meaning of a stored box's four numbers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum BoxFormat {
    /// Left, top, right, bottom.
    #[default]
    Xyxy,
    /// Top, left, bottom, right, as in TensorFlow Datasets.
    Yxyx,
    /// Left, top, width, height, as in COCO.
    Xywh,
    /// The centre's x and y, width, height, as in YOLO.
    Cxcywh,
}

/// Boxes on an image, moved with it, clipped to it, and dropped when nothing is left of them.
///
/// They come out as `float32` rows of `x0, y0, x1, y1` in output pixels, padded with zero rows.
/// Fields that `follow` this one lose the same rows.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Boxes {
    #[serde(with = "forms::list")]
    pub(crate) feature: Vec<String>,
    pub(crate) follows: String,
    pub(crate) count: usize,
    #[serde(default, skip_serializing_if = "forms::is_default")]
    pub(crate) format: BoxFormat,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) normalized: Option<bool>,
    #[serde(default, skip_serializing_if = "forms::is_default")]
    pub(crate) min_visible: f64,
    #[serde(default, skip_serializing_if = "forms::is_default")]
    pub(crate) min_size: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) max_ratio: Option<f64>,
    #[serde(default, skip_serializing_if = "forms::is_default")]
    pub(crate) truncate: bool,
}

impl Boxes {
    /// Reads up to `count` boxes on the image field `follows`: from four features with one number
    /// for each box, or from one with four.
    pub fn new(
        features: impl IntoIterator<Item = impl Into<String>>,
        follows: impl Into<String>,
        count: usize,
    ) -> Self {
        Self {
            feature: features.into_iter().map(Into::into).collect(),
            follows: follows.into(),
            count,
            format: BoxFormat::default(),
            normalized: None,
            min_visible: 0.0,
            min_size: 0.0,
            max_ratio: None,
            truncate: false,
        }
    }

    setters! {
        /// What the four stored numbers are.
        format: BoxFormat;
        /// Whether they are shares of the image's sides, the default, or pixels.
        normalized: bool;
        /// Drops a box when less than this share of its area is left.
        min_visible: f64;
        /// Drops a box when a side of it comes out shorter than so many pixels.
        min_size: f64;
        /// Drops a box when one side comes out more than so many times as long as the other.
        max_ratio: f64;
        /// Keeps the first `count` boxes when more are left, in place of an error.
        truncate: bool;
    }
}

/// Points on an image, or on each of its [`Boxes`], moved with it.
///
/// They come out as `float32` rows of x and y in output pixels, and the stored visibility or else 1.
/// A point that is not labelled or has left the image is three zeros.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Keypoints {
    #[serde(with = "forms::list")]
    pub(crate) feature: Vec<String>,
    pub(crate) follows: String,
    pub(crate) count: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) normalized: Option<bool>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) flip_pairs: Vec<[usize; 2]>,
}

impl Keypoints {
    /// Reads `count` points for the image `follows`, or for each of the boxes `follows`. x, y and
    /// any visibility are a feature each, or alternate in one.
    pub fn new(
        features: impl IntoIterator<Item = impl Into<String>>,
        follows: impl Into<String>,
        count: usize,
    ) -> Self {
        let feature = features.into_iter().map(Into::into).collect();
        Self { feature, follows: follows.into(), count, normalized: None, flip_pairs: Vec::new() }
    }

    setters! {
        /// Whether x and y are shares of the image's sides, the default, or pixels.
        normalized: bool;
        /// The points that trade places when the image is mirrored, such as the two eyes.
        flip_pairs: impl Into<Vec<[usize; 2]>>;
    }
}

/// An image's stored size and its crop, as diffusion models are conditioned on them.
///
/// It is six `int32`: the stored height and width, the crop's top and left in the image as it was
/// resized and flipped, and the delivered height and width.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Geometry {
    pub(crate) follows: String,
}

impl Geometry {
    /// Describes the image field `follows`.
    pub fn new(follows: impl Into<String>) -> Self {
        Self { follows: follows.into() }
    }
}
