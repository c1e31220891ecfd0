//! The types of ops' arguments.

use infeed_tensor::Size;
use serde::{Deserialize, Serialize};

use super::checks::check_level;
use crate::Op;
use crate::chain::Shape;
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
    pub(crate) fn check_colour(&self, name: &str, shape: &Shape) -> Result {
        self.check(name, shape.channels)?;
        let levels = if shape.normalized { &[] } else { self.all() };
        levels.iter().try_for_each(|&level| check_level(name, level))
    }
}

/// What an erased area shows: a colour, as for [`Channels`], or noise.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Erasure(Eraser);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged, expecting = "expected a number, one for each channel, or \"random\"")]
enum Eraser {
    Colour(Channels),
    Noise(Noise),
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Noise {
    Random,
}

impl<T: Into<Channels>> From<T> for Erasure {
    fn from(colour: T) -> Self {
        Self(Eraser::Colour(colour.into()))
    }
}

impl Erasure {
    /// Standard normal values in a normalised image, and uniform levels in any other.
    pub const RANDOM: Self = Self(Eraser::Noise(Noise::Random));

    pub(crate) fn colour(&self) -> Option<&Channels> {
        match &self.0 {
            Eraser::Colour(colour) => Some(colour),
            Eraser::Noise(_) => None,
        }
    }

    pub(crate) fn check(&self, shape: &Shape) -> Result {
        self.colour().map_or(Ok(()), |colour| colour.check_colour("value", shape))
    }
}

/// A range `(low, high)`, or one number that stands for a range in a way that each op explains.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Span(Ends);

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged, expecting = "expected a number, or [low, high]")]
enum Ends {
    One(f64),
    Both([f64; 2]),
}

conversions!(Span {
    one = f64 => Ends::One(one),
    one = i32 => Ends::One(one.into()),
    both = (f64, f64) => Ends::Both(both.into()),
});

impl Span {
    fn or(self, range: impl Fn(f64) -> [f64; 2]) -> [f64; 2] {
        match self.0 {
            Ends::One(one) => range(one),
            Ends::Both(both) => both,
        }
    }

    /// One number is the largest distance from 0.
    pub(crate) fn signed(self) -> [f64; 2] {
        self.or(|most| [-most, most])
    }

    /// One number is the largest distance from 1, though no factor is negative.
    pub(crate) fn factors(self) -> [f64; 2] {
        self.or(|most| [(1.0 - most).max(0.0), 1.0 + most])
    }

    /// One number is itself.
    pub(crate) fn exactly(self) -> [f64; 2] {
        self.or(|one| [one; 2])
    }
}

/// Degrees of shear: a [`Span`] along x, or `(x low, x high, y low, y high)`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Shear(Slants);

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged, expecting = "expected 1, 2 or 4 numbers of degrees")]
enum Slants {
    X(Span),
    Both([f64; 4]),
}

impl<T: Into<Span>> From<T> for Shear {
    fn from(x: T) -> Self {
        Self(Slants::X(x.into()))
    }
}

conversions!(Shear {
    both = (f64, f64, f64, f64) => Slants::Both(both.into()),
});

impl Shear {
    pub(crate) fn ranges(self) -> [[f64; 2]; 2] {
        match self.0 {
            Slants::X(x) => [x.signed(), [0.0; 2]],
            Slants::Both([a, b, c, d]) => [[a, b], [c, d]],
        }
    }
}

/// A list of ops: an array or a vector of [`Op`]s, or of ops of one type.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Transforms(Vec<Op>);

impl<T: Into<Op>, I: IntoIterator<Item = T>> From<I> for Transforms {
    fn from(ops: I) -> Self {
        Self(ops.into_iter().map(T::into).collect())
    }
}

impl Transforms {
    pub(crate) fn ops(&self) -> &[Op] {
        &self.0
    }
}

/// How a parameter is drawn from its range.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Distribution {
    /// Evenly between the ends.
    #[default]
    Uniform,
    /// Normally, with the ends one standard deviation from the mean.
    Normal,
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
    /// Lanczos' filter of three lobes. Only for resizes.
    Lanczos,
    /// The mean of what each output pixel covers. Only for resizes.
    Area,
}

impl Interpolation {
    pub(crate) fn check_warps(self) -> Result {
        ensure!(
            !matches!(self, Self::Lanczos | Self::Area),
            "lanczos and area are for resizes; warp with nearest, bilinear or bicubic"
        );
        Ok(())
    }
}

/// The dataset on which an [`AutoAugment`](super::AutoAugment) policy was learned.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum AutoAugmentPolicy {
    /// ImageNet.
    #[default]
    Imagenet,
    /// CIFAR-10.
    Cifar10,
    /// Street View House Numbers.
    Svhn,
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
