//! What a dataset says of its features, beside their values.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{Manifest, ShardInfo, tfds};

/// What a feature's values stand for, which decides what the tools do with them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum FeatureType {
    /// An encoded picture.
    Image,
    /// An encoded image of labels, which are never blended.
    Mask,
    /// Boxes whose four numbers come in an order that is not known.
    Boxes,
    /// Boxes as left, top, right and bottom.
    Xyxy,
    /// Boxes as top, left, bottom and right.
    Yxyx,
    /// Boxes as left, top, width and height.
    Xywh,
    /// Boxes as the centre's x and y, width and height.
    Cxcywh,
    /// Points as x and y.
    Points,
    /// Points as x, y and a visibility, which is 0 for one that is not there.
    Keypoints,
    /// A mask as the starts, from 1, and the lengths of its runs down the columns.
    Rle,
    /// The same, with runs along the rows.
    RleByRow,
    /// Anything that does not move with the image.
    Other,
}

impl FeatureType {
    /// Whether it is one of the kinds of boxes.
    pub fn is_boxes(self) -> bool {
        matches!(self, Self::Boxes | Self::Xyxy | Self::Yxyx | Self::Xywh | Self::Cxcywh)
    }

    /// The numbers of one box or point.
    pub fn numbers(self) -> Option<usize> {
        match self {
            Self::Points => Some(2),
            Self::Keypoints => Some(3),
            _ => self.is_boxes().then_some(4),
        }
    }
}

/// By feature. Where each number of a box or a point has a feature, commas join their names.
pub type FeatureTypes = BTreeMap<String, FeatureType>;

/// What is known of a dataset's features without a look at its records.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Schema {
    /// The feature that holds labels.
    pub label: Option<String>,
    /// The name of each class, from 0, for the label and any other feature that has classes.
    pub classes: BTreeMap<String, Vec<String>>,
    /// The text of each token, from 0.
    pub vocabulary: Vec<String>,
    /// The types that are declared.
    pub types: FeatureTypes,
    /// The features that are stored in a way that fields would misread.
    pub encodings: BTreeMap<String, Encoding>,
    /// The feature that a row's number stands in for, where some rows lack it.
    pub row_number: Option<String>,
    /// The column that is given as `image`.
    pub image_column: Option<String>,
}

/// How TensorFlow Datasets may store a feature.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Encoding {
    /// `float32` pixels as the four channels of a PNG.
    FloatImage,
    /// A tensor of this type as its raw bytes.
    Bytes(String),
    /// The same, compressed with zlib.
    Zlib(String),
    /// `uint64` values as the `int64` of the same bits.
    Uint64,
}

impl Schema {
    /// From the shards themselves, from `convert`'s manifest, or from a TFDS folder.
    pub fn of(shards: &[ShardInfo]) -> Self {
        let paths: Vec<_> = shards.iter().map(ShardInfo::path).collect();
        Self::declared(shards)
            .or_else(|| Manifest::describing(&paths).map(Manifest::into_schema))
            .unwrap_or_default()
    }

    /// Without a look for a manifest, which declares no encodings.
    pub fn declared(shards: &[ShardInfo]) -> Option<Self> {
        let first = shards.first()?;
        first.source().schema().cloned().or_else(|| tfds::schema_beside(first.path()))
    }

    /// Those that shards hold themselves, which cost no I/O.
    pub fn held_by(shards: &[ShardInfo]) -> impl Iterator<Item = &Self> {
        shards.iter().filter_map(|shard| shard.source().schema())
    }

    /// The longest list of the label's classes, if the others are beginnings of it.
    pub fn common_classes<'a>(
        schemas: impl Iterator<Item = &'a Self>,
    ) -> Result<Vec<String>, String> {
        let mut all = Vec::new();
        for classes in schemas.map(Self::label_classes) {
            if let Some((a, b)) = all.iter().zip(classes).find(|(a, b)| a != b) {
                return Err(format!(
                    "one part calls a class {a:?} and another {b:?}; give all the same classes"
                ));
            }
            all.extend_from_slice(classes.get(all.len()..).unwrap_or_default());
        }
        Ok(all)
    }

    /// The names of the label's classes.
    pub fn label_classes(&self) -> &[String] {
        self.label.as_ref().and_then(|label| self.classes.get(label)).map_or(&[], Vec::as_slice)
    }
}
