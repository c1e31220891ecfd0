//! What each field means, for tools that draw a batch.

use infeed_augment::Layout;

use crate::spec::FieldKind;

/// The part that a field plays in a sample.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role<'a> {
    /// Pixels.
    Image(Layout),
    /// A label for each pixel of an image.
    Mask {
        /// The image's field.
        image: &'a str,
        /// The label of pixels from outside the stored image.
        ignore: i64,
    },
    /// Boxes on the image of this field.
    Boxes(&'a str),
    /// A row for each of the boxes of this field.
    BoxLabels(&'a str),
    /// A weight for each class.
    OneHot,
    /// Any other numbers or strings.
    Values,
}

impl<'a> Role<'a> {
    pub(crate) fn of(field: &'a FieldKind) -> Self {
        match (field, field.follows()) {
            (FieldKind::Image(image), _) => Self::Image(image.layout),
            (FieldKind::RawImage(image), _) => Self::Image(image.layout),
            (FieldKind::Mask(mask), Some(image)) => {
                Self::Mask { image, ignore: mask.ignore_label() }
            }
            (FieldKind::Boxes(_), Some(image)) => Self::Boxes(image),
            (
                FieldKind::JpegCoefficients(_)
                | FieldKind::JpegTables(_)
                | FieldKind::MixPartner(_),
                _,
            ) => Self::Values,
            (_, Some(boxes)) => Self::BoxLabels(boxes),
            (FieldKind::Int(int), _) if int.0.one_hot.or(int.0.multi_hot).is_some() => Self::OneHot,
            _ => Self::Values,
        }
    }
}
