//! Which values of a stored list go into a slot.

use crate::{Error, Result};

#[derive(Clone, Copy)]
pub(super) enum Rows<'a> {
    /// The first ones, as many as the shape takes. Its first axis may be padded or cut.
    Leading { shape: &'a [usize], truncate: bool },
    /// The rows of the boxes that were kept, which fit the shape.
    OfBoxes { shape: &'a [usize], kept: &'a [bool] },
}

impl<'a> Rows<'a> {
    pub(super) fn new(shape: &'a [usize], truncate: bool, boxes_kept: Option<&'a [bool]>) -> Self {
        boxes_kept.map_or(Self::Leading { shape, truncate }, |kept| Self::OfBoxes { shape, kept })
    }

    /// The values to deliver, of the `len` that the feature holds.
    pub(super) fn choose<T>(
        self,
        feature: &str,
        len: usize,
        values: impl Iterator<Item = T>,
    ) -> Result<impl Iterator<Item = T>> {
        let (count, row_len) = (self.values_kept(feature, len)?, self.row_len());
        let is_kept = move |index: usize| match self {
            Self::Leading { .. } => true,
            Self::OfBoxes { kept, .. } => kept[index / row_len],
        };
        Ok(values
            .enumerate()
            .filter_map(move |(index, value)| is_kept(index).then_some(value))
            .take(count))
    }

    /// How many values [`choose`](Self::choose) gives.
    pub(super) fn values_kept(self, feature: &str, len: usize) -> Result<usize> {
        let cause = match self {
            Self::OfBoxes { kept, .. } if len == kept.len() * self.row_len() => {
                return Ok(self.defaults());
            }
            Self::OfBoxes { kept, .. } => format!("but there are {} boxes", kept.len()),
            Self::Leading { shape, .. } if !len.is_multiple_of(self.row_len()) => {
                format!("which are not whole rows of shape {shape:?}; check the shape")
            }
            Self::Leading { shape, truncate } if truncate || len <= shape.iter().product() => {
                return Ok(len.min(shape.iter().product()));
            }
            Self::Leading { shape: [], .. } => format!("not one; give shape={len} or more"),
            Self::Leading { shape, .. } => {
                format!("more than shape {shape:?} takes; enlarge it, or set truncate=true")
            }
        };
        Err(Error::data(format!("feature {feature:?} holds {len} values, {cause}")))
    }

    /// How many values a default stands in for.
    pub(super) fn defaults(self) -> usize {
        match self {
            Self::Leading { shape, .. } => shape.iter().product(),
            Self::OfBoxes { kept, .. } => {
                kept.iter().filter(|&&kept| kept).count() * self.row_len()
            }
        }
    }

    fn row_len(self) -> usize {
        let (Self::Leading { shape, .. } | Self::OfBoxes { shape, .. }) = self;
        shape.iter().skip(1).product()
    }
}
