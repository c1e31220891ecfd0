//! The kinds of work that a plan holds.

use crate::Key;
use crate::custom::Custom;
use crate::geometry::Geometry;
use crate::plan::PerChannel;

/// One trip over an image.
#[derive(Clone, Debug)]
pub(crate) enum Pass {
    Geometry(Geometry),
    /// Leaves unclipped floats, or the output's type if it comes last.
    Rescale(Rescale),
    Edit(Edit),
}

/// `value * gain + bias`, on the scale from 0 to 1.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Rescale {
    pub gain: PerChannel,
    pub bias: PerChannel,
}

/// A pass that works in place.
#[derive(Clone, Debug)]
pub(crate) enum Edit {
    Custom { op: Custom, key: Key, index: usize },
}
