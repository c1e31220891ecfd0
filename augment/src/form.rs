//! How an image lies in memory.

use infeed_tensor::{DType, Pixels, Size};
use serde::{Deserialize, Serialize};

/// The order of an image's axes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Layout {
    /// Height, width, channels.
    #[default]
    #[serde(rename = "NHWC", alias = "HWC")]
    ChannelsLast,
    /// Channels, height, width.
    #[serde(rename = "NCHW", alias = "CHW")]
    ChannelsFirst,
}

/// The extent and type of a packed image.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Form {
    pub size: Size,
    pub channels: usize,
    pub dtype: DType,
}

impl Form {
    pub fn row_values(self) -> usize {
        self.size.width.saturating_mul(self.channels)
    }

    pub fn bytes(self) -> usize {
        self.size.area().saturating_mul(self.channels * self.dtype.size())
    }

    pub fn view(self, bytes: &[u8]) -> Pixels<'_> {
        Pixels::packed(bytes, self.dtype, self.size, self.channels)
    }
}
