//! The types of ops' arguments, and their checks.

use infeed_tensor::Size;
use serde::{Deserialize, Serialize};

use crate::error::{Result, ensure};

/// The longest side that an argument may ask for.
const MAX_SIDE: usize = 1 << 20;

/// Lets an argument be made from each of the listed types.
macro_rules! conversions {
    ($name:ident { $($value:pat_param = $type:ty => $inner:expr,)* }) => {$(
        impl From<$type> for $name {
            fn from($value: $type) -> Self {
                Self($inner)
            }
        }
    )*};
}

/// A size in pixels: one number, or `(height, width)`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Extent(Sides);

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged, expecting = "expected a whole number of pixels, or [height, width]")]
enum Sides {
    One(usize),
    Listed([usize; 1]),
    Both([usize; 2]),
}

conversions!(Extent {
    side = usize => Sides::One(side),
    (height, width) = (usize, usize) => Sides::Both([height, width]),
});

impl Extent {
    /// The number, if only one was given.
    pub(crate) fn single(self) -> Option<usize> {
        (!matches!(self.0, Sides::Both(_))).then(|| self.size().height)
    }

    /// One number means a square.
    pub(crate) fn size(self) -> Size {
        match self.0 {
            Sides::One(side) | Sides::Listed([side]) => Size::new(side, side),
            Sides::Both([height, width]) => Size::new(height, width),
        }
    }

    pub(crate) fn checked(self, name: &str) -> Result<Size> {
        let size = self.size();
        ensure!(
            [size.height, size.width].iter().all(|side| (1..=MAX_SIDE).contains(side)),
            "{name} is {size}, but each side must be from 1 to {MAX_SIDE}"
        );
        Ok(size)
    }
}

/// Pixels to add: one number, `(left and right, top and bottom)` or `(left, top, right, bottom)`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Padding(Margins);

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged, expecting = "expected 1, 2 or 4 whole numbers of pixels, none negative")]
enum Margins {
    All(usize),
    Listed([usize; 1]),
    Axes([usize; 2]),
    Each([usize; 4]),
}

conversions!(Padding {
    all = usize => Margins::All(all),
    axes = (usize, usize) => Margins::Axes(axes.into()),
    each = (usize, usize, usize, usize) => Margins::Each(each.into()),
});

impl Padding {
    /// Left, top, right and bottom.
    pub(crate) fn sides(self) -> [usize; 4] {
        match self.0 {
            Margins::All(all) | Margins::Listed([all]) => [all; 4],
            Margins::Axes([x, y]) => [x, y, x, y],
            Margins::Each(each) => each,
        }
    }

    pub(crate) fn around(self, size: Size) -> Size {
        let [left, top, right, bottom] = self.sides();
        Size::new(top + size.height + bottom, left + size.width + right)
    }

    pub(crate) fn check(self) -> Result {
        ensure!(self.sides().iter().all(|&n| n <= MAX_SIDE), "padding must be at most {MAX_SIDE}");
        Ok(())
    }
}

/// One number for all channels, or one for each.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Channels(Numbers);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged, expecting = "expected a number, or a list with one for each channel")]
enum Numbers {
    All(f64),
    Each(Vec<f64>),
}

conversions!(Channels {
    all = f64 => Numbers::All(all),
    all = i32 => Numbers::All(all.into()),
    each = Vec<f64> => Numbers::Each(each),
    each = &[f64] => Numbers::Each(each.into()),
});

impl<const N: usize> From<[f64; N]> for Channels {
    fn from(each: [f64; N]) -> Self {
        Self(Numbers::Each(each.into()))
    }
}

impl Channels {
    pub(crate) fn all(&self) -> &[f64] {
        match &self.0 {
            Numbers::All(all) => std::slice::from_ref(all),
            Numbers::Each(each) => each,
        }
    }

    pub(crate) fn get(&self, channel: usize) -> f64 {
        self.all()[channel % self.all().len()]
    }

    pub(crate) fn check(&self, name: &str, channels: usize) -> Result {
        let count = self.all().len();
        ensure!(
            count == 1 || count == channels,
            "{name} has {count} values but the image has {channels} channel(s); \
             give one value, or one for each channel"
        );
        ensure!(self.all().iter().all(|&v| (v as f32).is_finite()), "{name} must be finite");
        Ok(())
    }

    /// Checks pixel values: levels up to 255, unless the image is normalised.
    pub(crate) fn check_colour(&self, name: &str, shape: &crate::chain::Shape) -> Result {
        self.check(name, shape.channels)?;
        ensure!(
            shape.normalized || self.all().iter().all(|level| (0.0..=255.0).contains(level)),
            "{name} is {:?}, but before Normalize it must be from 0 to 255",
            self.all()
        );
        Ok(())
    }
}

/// How values between pixels are found.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Interpolation {
    /// The pixel whose centre is nearest, as in Pillow and torchvision's `NEAREST_EXACT`.
    #[serde(alias = "nearest-exact")]
    Nearest,
    /// Linear along each axis.
    #[default]
    Bilinear,
    /// Cubic along each axis.
    Bicubic,
}

/// What lies beyond an image's edge, shown for a row `1 2 3`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum PaddingMode {
    /// The op's `fill`.
    #[default]
    Constant,
    /// `1 1 | 1 2 3 | 3 3`
    Edge,
    /// `3 2 | 1 2 3 | 2 1`
    Reflect,
    /// `2 1 | 1 2 3 | 3 2`
    Symmetric,
}

pub(crate) fn check_probability(p: f64) -> Result {
    ensure!((0.0..=1.0).contains(&p), "p is {p}, but a probability is from 0 to 1");
    Ok(())
}

/// Checks that a range is finite, in order and within `[least, most]`.
pub(crate) fn check_range(name: &str, [low, high]: [f64; 2], [least, most]: [f64; 2]) -> Result {
    ensure!(low.is_finite() && high.is_finite(), "{name} must be finite");
    ensure!(low <= high, "{name} is ({low}, {high}); put the smaller number first");
    ensure!(low >= least, "{name} reaches {low}, but must be at least {least}");
    ensure!(high <= most, "{name} reaches {high}, but must be at most {most}");
    Ok(())
}

/// The limits of a factor that must be positive.
pub(crate) const POSITIVE: [f64; 2] = [1e-6, 1e6];
