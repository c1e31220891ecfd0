//! What each field means, for tools that draw a batch.

use infeed_augment::Layout;
use infeed_formats::Schema;
use infeed_formats::names::TOKENS;

use crate::spec::{FieldKind, Spec};
use crate::tokenizer::Encoder;

/// The part that a field plays in a sample.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role<'a> {
    /// Pixels.
    Image(Layout),
    /// A label for each pixel of an image, or a mask for each of its boxes.
    Mask {
        /// The field of the image or of the boxes.
        image: &'a str,
        /// The label of pixels from outside the stored image.
        ignore: i64,
    },
    /// Boxes on the image of this field.
    Boxes(&'a str),
    /// Points on the image or the boxes of this field.
    Keypoints(&'a str),
    /// A row for each of the boxes of this field.
    BoxLabels(&'a str),
    /// A weight for each class.
    OneHot,
    /// Any other numbers or strings.
    Values,
}

impl<'a> Role<'a> {
    pub(crate) fn of(field: &'a FieldKind, spec: &Spec) -> Self {
        match (field, field.follows()) {
            (FieldKind::Image(image), _) if image.patches.is_some() => Self::Values,
            (FieldKind::Image(image), _) => Self::Image(image.layout),
            (FieldKind::RawImage(image), _) => Self::Image(image.layout),
            (FieldKind::Mask(mask), Some(image)) => {
                let is_boxes = matches!(spec.fields[image].0, FieldKind::Boxes(_));
                Self::Mask { image, ignore: mask.ignore_label(is_boxes) }
            }
            (FieldKind::Keypoints(_), Some(leader)) => Self::Keypoints(leader),
            (FieldKind::Boxes(_), Some(image)) => Self::Boxes(image),
            (
                FieldKind::JpegCoefficients(_)
                | FieldKind::JpegTables(_)
                | FieldKind::Geometry(_)
                | FieldKind::TokenMask(_)
                | FieldKind::PatchCoordinates(_)
                | FieldKind::MixPartner(_),
                _,
            ) => Self::Values,
            (_, Some(boxes)) => Self::BoxLabels(boxes),
            (FieldKind::Int(int), _) if int.0.one_hot.or(int.0.multi_hot).is_some() => Self::OneHot,
            _ => Self::Values,
        }
    }
}

/// What the numbers of a field stand for: classes or tokens.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Names {
    /// The number that has the first name.
    pub first: i64,
    /// In the order of their numbers.
    pub names: Vec<String>,
}

impl Names {
    /// None unless the field states them, or all parts of the dataset agree on them.
    pub(crate) fn of(field: &FieldKind, schemas: &[Schema]) -> Self {
        if let FieldKind::Text(text) = field {
            return Self {
                first: 0,
                names: Encoder::open(text).map_or(Vec::new(), |it| it.tokens()),
            };
        }
        let FieldKind::Int(int) = field else { return Self::default() };
        let stored = |schema: &Schema| match &int.0.feature[..] {
            [feature] if feature == TOKENS => schema.vocabulary.clone(),
            [feature] => schema.classes.get(feature).cloned().unwrap_or_default(),
            _ => Vec::new(),
        };
        let mut of_parts: Vec<_> = schemas.iter().map(stored).collect();
        of_parts.dedup();
        let names = match &of_parts[..] {
            [names] if int.0.classes.is_empty() => names,
            _ => &int.0.classes,
        };
        Self { first: int.0.offset, names: names.clone() }
    }

    /// The name of a number, if it has one.
    pub fn get(&self, number: i64) -> Option<&str> {
        let index = usize::try_from(number.checked_sub(self.first)?).ok()?;
        self.names.get(index).map(String::as_str)
    }
}
