//! The outputs of a pipeline, and those of them that hold numbers or bytes.

use infeed_tensor::DType;
use serde::{Deserialize, Serialize};

use super::{
    Boxes, Geometry, Image, JpegCoefficients, JpegTables, Keypoints, Mask, MixPartner, MixWeight,
    PatchCoordinates, RawImage, RecordIndex, Text, TokenMask, Value, forms,
};

/// One output of a pipeline: how it is made from each record's features.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Field(pub(crate) FieldKind);

macro_rules! field_kinds {
    ($($kind:ident),*) => {
        #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
        #[serde(tag = "type")]
        pub(crate) enum FieldKind {
            $($kind($kind),)*
        }

        $(impl From<$kind> for Field {
            fn from(field: $kind) -> Self {
                Self(FieldKind::$kind(field))
            }
        })*
    };
}

field_kinds!(
    Image,
    RawImage,
    Mask,
    Boxes,
    Keypoints,
    Geometry,
    Int,
    Float,
    Tensor,
    Bytes,
    Text,
    TokenMask,
    PatchCoordinates,
    JpegCoefficients,
    JpegTables,
    RecordIndex,
    MixPartner,
    MixWeight
);

impl FieldKind {
    /// The name of the field whose geometry or rows this one shares.
    pub(crate) fn follows(&self) -> Option<&str> {
        match self {
            Self::Mask(Mask { follows, .. }) | Self::Boxes(Boxes { follows, .. }) => Some(follows),
            Self::Keypoints(Keypoints { follows, .. }) | Self::Geometry(Geometry { follows }) => {
                Some(follows)
            }
            Self::Image(Image { follows, .. }) | Self::RawImage(RawImage { follows, .. }) => {
                follows.as_deref()
            }
            Self::Int(Int(numbers)) | Self::Float(Float(numbers)) => numbers.follows.as_deref(),
            Self::TokenMask(TokenMask { follows })
            | Self::PatchCoordinates(PatchCoordinates { follows }) => Some(follows),
            Self::JpegTables(tables) => Some(&tables.follows),
            Self::MixPartner(partner) => Some(&partner.follows),
            Self::Bytes(bytes) => bytes.follows.as_deref(),
            _ => None,
        }
    }
}

/// Integers, as `int64` unless told otherwise.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Int(pub(crate) Numbers);

/// Floats, as `float32` unless told otherwise. Integer features are read too.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Float(pub(crate) Numbers);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Numbers {
    #[serde(with = "forms::list")]
    pub(crate) feature: Vec<String>,
    #[serde(default, with = "forms::list", skip_serializing_if = "Vec::is_empty")]
    pub(crate) shape: Vec<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) dtype: Option<DType>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) default: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) pad: Option<Value>,
    #[serde(default, skip_serializing_if = "forms::is_default")]
    pub(crate) truncate: bool,
    #[serde(default, skip_serializing_if = "forms::is_default")]
    pub(crate) offset: i64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) one_hot: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) multi_hot: Option<usize>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) classes: Vec<String>,
    #[serde(default, skip_serializing_if = "forms::is_default")]
    pub(crate) smoothing: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) mixed: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) follows: Option<String>,
}

macro_rules! number_builders {
    ($field:ident, $number:ty) => {
        impl $field {
            /// Reads one value of a feature for each sample.
            pub fn new(feature: impl Into<String>) -> Self {
                Self(Numbers { feature: vec![feature.into()], ..Numbers::default() })
            }

            /// Adds another feature's one value to those so far, which makes them a vector.
            #[must_use]
            pub fn stack(mut self, feature: impl Into<String>) -> Self {
                self.0.feature.push(feature.into());
                self
            }

            /// Reads a list into this shape. A shorter list is padded along the first axis.
            #[must_use]
            pub fn shape(mut self, shape: impl Into<Vec<usize>>) -> Self {
                self.0.shape = shape.into();
                self
            }

            /// The type to deliver. A value that does not fit it is an error.
            #[must_use]
            pub fn dtype(mut self, dtype: DType) -> Self {
                self.0.dtype = Some(dtype);
                self
            }

            /// What a record without the feature gives, in place of an error.
            #[must_use]
            pub fn default(mut self, value: $number) -> Self {
                self.0.default = Some(value.into());
                self
            }

            /// What fills up a short list; 0 unless told otherwise.
            #[must_use]
            pub fn pad(mut self, value: $number) -> Self {
                self.0.pad = Some(value.into());
                self
            }

            /// Cuts a list that is too long, in place of an error.
            #[must_use]
            pub fn truncate(mut self, truncate: bool) -> Self {
                self.0.truncate = truncate;
                self
            }

            /// Whether MixUp and CutMix blend it as a label. By default they do if it is one-hot.
            #[must_use]
            pub fn mixed(mut self, mixed: bool) -> Self {
                self.0.mixed = Some(mixed);
                self
            }

            /// Reads one row for each box of a [`Boxes`] field, and drops it with its box.
            /// Integers are then padded with -1.
            #[must_use]
            pub fn follows(mut self, boxes: impl Into<String>) -> Self {
                self.0.follows = Some(boxes.into());
                self
            }
        }
    };
}

number_builders!(Int, i64);
number_builders!(Float, f64);

impl Int {
    /// Adds a number to each stored value: -1 for labels that count from 1.
    #[must_use]
    pub fn offset(mut self, offset: i64) -> Self {
        self.0.offset = offset;
        self
    }

    /// Delivers each label as a row of `classes` values, `float32` unless told otherwise.
    #[must_use]
    pub fn one_hot(mut self, classes: usize) -> Self {
        self.0.one_hot = Some(classes);
        self
    }

    /// Delivers a list of labels as one row of `classes` values, `float32` unless told otherwise.
    #[must_use]
    pub fn multi_hot(mut self, classes: usize) -> Self {
        self.0.multi_hot = Some(classes);
        self
    }

    /// Reads the names of classes, and gives their positions among these.
    #[must_use]
    pub fn classes(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.0.classes = names.into_iter().map(Into::into).collect();
        self
    }

    /// Spreads this share of a one-hot label evenly over all classes.
    #[must_use]
    pub fn smoothing(mut self, smoothing: f64) -> Self {
        self.0.smoothing = smoothing;
        self
    }
}

/// Byte strings of any length, such as ids. They stay on the host: see [`Batch::bytes`].
///
/// [`Batch::bytes`]: crate::Batch::bytes
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Bytes {
    pub(crate) feature: String,
    #[serde(default, with = "forms::list", skip_serializing_if = "Vec::is_empty")]
    pub(crate) shape: Vec<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) default: Option<String>,
    #[serde(default, skip_serializing_if = "forms::is_default")]
    pub(crate) truncate: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) follows: Option<String>,
}

impl Bytes {
    /// Reads one value of a feature for each sample.
    pub fn new(feature: impl Into<String>) -> Self {
        Self {
            feature: feature.into(),
            shape: Vec::new(),
            default: None,
            truncate: false,
            follows: None,
        }
    }

    setters! {
        /// Reads a list into this shape. A shorter list is padded with empty strings.
        shape: impl Into<Vec<usize>>;
        /// Cuts a list that is too long, in place of an error.
        truncate: bool;
    }

    /// What a record without the feature gives, in place of an error.
    #[must_use]
    pub fn default(mut self, value: impl Into<String>) -> Self {
        self.default = Some(value.into());
        self
    }

    /// Reads one row for each box of a [`Boxes`] field, and drops it with its box.
    #[must_use]
    pub fn follows(mut self, boxes: impl Into<String>) -> Self {
        self.follows = Some(boxes.into());
        self
    }
}

/// A feature that holds a `TensorProto`, as `tf.io.serialize_tensor` writes it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Tensor {
    pub(crate) feature: String,
    #[serde(with = "forms::list")]
    pub(crate) shape: Vec<usize>,
    pub(crate) dtype: DType,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) pad: Option<Value>,
    #[serde(default, skip_serializing_if = "forms::is_default")]
    pub(crate) truncate: bool,
}

impl Tensor {
    /// Reads a feature into this shape and type. A tensor with a shorter first axis is padded, and
    /// a value that does not fit the type is an error.
    pub fn new(feature: impl Into<String>, shape: impl Into<Vec<usize>>, dtype: DType) -> Self {
        Self { feature: feature.into(), shape: shape.into(), dtype, pad: None, truncate: false }
    }

    /// What fills up a short first axis; 0 unless told otherwise.
    #[must_use]
    pub fn pad(mut self, value: impl Into<Value>) -> Self {
        self.pad = Some(value.into());
        self
    }

    setters! {
        /// Cuts a first axis that is too long, in place of an error.
        truncate: bool;
    }
}
