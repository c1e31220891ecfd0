//! The ways to keep each image near its own ratio.

use infeed_augment::ops::Interpolation;
use infeed_augment::{Fit, FitTarget};
use infeed_tensor::Size;
use serde::{Deserialize, Serialize};

use super::{FieldKind, Spec, ensure, forms};
use crate::{Error, Result};

const MOST_BUCKETS: usize = 1024;

/// Gives each step one of several image sizes, and each image the size nearest to its own ratio.
///
/// The image is resized to cover that size and cropped to it, and then goes through its ops.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct AspectBuckets {
    pub(crate) field: String,
    pub(crate) sizes: Vec<[usize; 2]>,
    #[serde(default, skip_serializing_if = "forms::is_default")]
    pub(crate) interpolation: Interpolation,
    #[serde(default, skip_serializing_if = "forms::is_default")]
    pub(crate) random_crop: bool,
}

impl AspectBuckets {
    /// Gives the `Image` field with this name one of these heights and widths.
    pub fn new(field: impl Into<String>, sizes: impl IntoIterator<Item = (usize, usize)>) -> Self {
        Self {
            field: field.into(),
            sizes: sizes.into_iter().map(Into::into).collect(),
            interpolation: Interpolation::default(),
            random_crop: false,
        }
    }

    setters! {
        /// Bilinear by default.
        interpolation: Interpolation;
        /// Crops at a random place, and not in the middle.
        random_crop: bool;
    }

    /// The bucket for an image with a width over height. Twice as wide is as far as twice as tall.
    pub(crate) fn nearest(&self) -> impl Fn(f32) -> usize + use<> {
        let ratios = self.sizes.iter().map(|&[height, width]| width as f64 / height as f64);
        let mut sorted: Vec<_> = ratios.enumerate().collect();
        sorted.sort_by(|a, b| a.1.total_cmp(&b.1));
        let borders: Vec<_> = sorted.windows(2).map(|it| (it[0].1 * it[1].1).sqrt()).collect();
        move |ratio| sorted[borders.partition_point(|&border| border < ratio.into())].0
    }

    /// For each bucket, the spec in which the image has that size.
    pub(crate) fn specs(&self, spec: &Spec) -> Result<Vec<Spec>> {
        self.check()?;
        let of_size = |&[height, width]: &[usize; 2]| {
            let mut spec = spec.clone();
            match spec.fields.get_mut(&self.field).map(|field| &mut field.0) {
                Some(FieldKind::Image(image)) if image.patches.is_none() => {
                    let (size, random_crop) = (Size::new(height, width), self.random_crop);
                    let target = FitTarget::Cover { size, random_crop };
                    image.bucket = Some(Fit { target, interpolation: self.interpolation });
                    Ok(spec)
                }
                _ => Err(Error::spec(format!(
                    "{:?} must be the name of an Image field without patches",
                    self.field
                ))),
            }
        };
        self.sizes.iter().map(of_size).collect()
    }

    fn check(&self) -> Result<()> {
        ensure(
            (1..=MOST_BUCKETS).contains(&self.sizes.len()),
            format_args!("sizes must list from 1 to {MOST_BUCKETS} pairs of height and width"),
        )?;
        for (bucket, size @ &[height, width]) in self.sizes.iter().enumerate() {
            ensure(!size.contains(&0), "every height and width must be at least 1")?;
            let is_alike =
                |&&[h, w]: &&[usize; 2]| h as u128 * width as u128 == w as u128 * height as u128;
            if let Some(other) = self.sizes[..bucket].iter().find(is_alike) {
                return Err(Error::spec(format!(
                    "{other:?} and {size:?} have one ratio, so no image would get the second; \
                     remove one"
                )));
            }
        }
        Ok(())
    }
}

/// Delivers an [`Image`](crate::Image) as a padded list of square patches, at its own ratio.
///
/// The image is made as large as `count` patches allow, and then goes through its ops.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Patches {
    pub(crate) size: usize,
    pub(crate) count: usize,
    #[serde(default, skip_serializing_if = "forms::is_default")]
    pub(crate) interpolation: Interpolation,
}

impl Patches {
    /// At most `count` patches, each with sides of `size` pixels.
    pub fn new(size: usize, count: usize) -> Self {
        Self { size, count, interpolation: Interpolation::default() }
    }

    setters! {
        /// Bilinear by default.
        interpolation: Interpolation;
    }

    pub(crate) fn fit(self) -> Fit {
        let target = FitTarget::Patches { side: self.size, count: self.count };
        Fit { target, interpolation: self.interpolation }
    }
}

/// The row and the column of each of an image's [`Patches`], as `int32`. They are 0 for padding.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PatchCoordinates {
    pub(crate) follows: String,
}

impl PatchCoordinates {
    /// The coordinates for the image field with this name.
    pub fn new(follows: impl Into<String>) -> Self {
        Self { follows: follows.into() }
    }
}
