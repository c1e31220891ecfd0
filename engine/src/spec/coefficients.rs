//! The fields that give a JPEG's contents without turning them into pixels.

use infeed_augment::Layout;
use serde::{Deserialize, Serialize};

use super::forms;

/// A JPEG's quantised DCT coefficients as `int16`, each 8 by 8 block where its pixels would be.
///
/// Subsampled chroma fills the top left of its channel, and the rest is zero.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct JpegCoefficients {
    pub(crate) feature: String,
    pub(crate) shape: [usize; 3],
    #[serde(default, skip_serializing_if = "forms::is_default")]
    pub(crate) layout: Layout,
}

impl JpegCoefficients {
    /// Reads JPEGs of the stored `[height, width, channels]`: 1 channel for Y, or 3 for Y, Cb and
    /// Cr. The sides come out rounded up to whole blocks.
    pub fn new(feature: impl Into<String>, shape: [usize; 3]) -> Self {
        Self { feature: feature.into(), shape, layout: Layout::default() }
    }

    setters! {
        /// Whether channels come last, the default, or first.
        layout: Layout;
    }
}

/// The quantisation steps of a [`JpegCoefficients`] field, as `uint16` of shape `(channels, 8, 8)`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct JpegTables {
    pub(crate) follows: String,
}

impl JpegTables {
    /// The tables of the field `follows`.
    pub fn new(follows: impl Into<String>) -> Self {
        Self { follows: follows.into() }
    }
}
