//! What each field means, for tools that draw a batch.

use infeed_augment::Layout;

use crate::spec::{FieldKind, Spec};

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
                | FieldKind::MixPartner(_),
                _,
            ) => Self::Values,
            (_, Some(boxes)) => Self::BoxLabels(boxes),
            (FieldKind::Int(int), _) if int.0.one_hot.or(int.0.multi_hot).is_some() => Self::OneHot,
            _ => Self::Values,
        }
    }
}
