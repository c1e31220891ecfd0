//! The kinds of work that a plan holds.

use infeed_tensor::Rect;

use crate::Key;
use crate::custom::Custom;
use crate::geometry::Geometry;
use crate::kernels::blur::Gaussian;
use crate::kernels::colour::Colour;
use crate::kernels::noise::Noise;
use crate::plan::PerChannel;

/// One trip over an image.
#[derive(Clone, Debug)]
pub(crate) enum Pass {
    Geometry(Geometry),
    /// Leaves unclipped floats, or the output's type if it comes last.
    Rescale(Rescale),
    /// From RGB to one channel.
    Grey,
    Blur(Gaussian),
    Sharpen(f32),
    Edit(Edit),
}

/// `value * gain + bias`, on the scale from 0 to 1.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Linear {
    pub gain: PerChannel,
    pub bias: PerChannel,
}

/// Any series of gains and biases around at most one standardisation. Once the image's moments are
/// known, it comes down to one gain and one bias for each channel.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Rescale {
    pub standardize: Option<Standardization>,
    pub last: Linear,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Standardization {
    pub first: Linear,
    pub per_channel: bool,
}

/// A pass that works in place.
#[derive(Clone, Debug)]
pub(crate) enum Edit {
    Colour(Colour),
    Noise(Noise),
    Erase {
        rect: Rect,
        colour: PerChannel,
    },
    /// Erases with noise, which is normal or else uniform.
    Scramble {
        rect: Rect,
        normal: bool,
        key: Key,
    },
    Custom {
        op: Custom,
        key: Key,
        index: usize,
    },
}
