//! Masks of 0 and 255, whose white would be taken for the label to ignore.

use std::sync::atomic::{AtomicU8, Ordering::Relaxed};

use infeed_codec::{Decoder, Request};
use infeed_runtime::warn;
use infeed_tensor::{DType, Pixels, Rect};

use super::Sample;
use super::source::Decoding;
use crate::{Error, Result};

/// So many empty masks are passed over in the search for one that shows what their values mean.
const MOST_LOOKS: u8 = 16;

/// Warns once if a feature's masks are black and white.
pub(super) struct Check {
    looks_left: AtomicU8,
}

impl Check {
    pub(super) fn new() -> Self {
        Self { looks_left: MOST_LOOKS.into() }
    }

    /// A crop cannot show it, so this looks at the whole of the first mask that is not empty.
    /// A raw mask has no `decoding`.
    pub(super) fn look_at(&self, sample: &Sample, feature: &str, decoding: Option<&Decoding>) {
        if self.looks_left.load(Relaxed) == 0 {
            return;
        }
        let Ok(bytes) = sample.features.only_bytes(feature) else { return };
        let Some(left) = self.looks_left.swap(0, Relaxed).checked_sub(1) else { return };
        let mut decoder = Decoder::new();
        let decoded = decoding.and_then(|decoding| {
            let image = decoder.open(bytes, decoding.options).ok()?;
            let whole = Request::new(Rect::whole(image.size()));
            image.decode(&whole).ok().map(|it| it.pixels.rows().collect::<Vec<_>>())
        });
        let rows = decoded.unwrap_or(vec![bytes]);
        let labels = || rows.iter().flat_map(|row| *row).filter(|&&it| it != 0);
        let channels = decoding.map_or(1, |it| it.options.channels).max(1);
        let is_grey =
            |row: &&[u8]| row.chunks(channels).all(|it| it.iter().all(|&part| part == it[0]));
        if labels().next().is_none() {
            self.looks_left.store(left, Relaxed);
        } else if labels().all(|&label| label == 255) && rows.iter().all(is_grey) {
            warn(&format!(
                "feature {:?} is black and white, but 255 is also the label of pixels to ignore; \
                 set threshold=128 to get 0 and 1, or state `ignore`",
                sample.features.stored_name(feature)
            ));
        }
    }
}

/// 1 for each value that reaches the threshold, and 0 for the others.
pub(super) fn at_least(threshold: u8, pixels: Pixels) -> Result<Vec<u8>> {
    if pixels.dtype() != DType::UInt8 {
        return Err(Error::data(format!(
            "threshold is for masks of 8 bits, not of {}; leave it out",
            pixels.dtype()
        )));
    }
    Ok(pixels.rows().flatten().map(|&value| u8::from(value >= threshold)).collect())
}
