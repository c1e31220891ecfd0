//! Where an image's or a mask's pixels come from: its file in the record, or the sample cache.

use infeed_codec::{Decoded, Decoder, Encoded, Options, Request};
use infeed_formats::names::UPRIGHT;
use infeed_tensor::{DType, Pixels, Size};

use super::Sample;
use crate::Result;

/// How one feature becomes pixels. Fields that agree on this share a cached image.
#[derive(Clone, PartialEq)]
pub(super) struct Decoding {
    pub(super) feature: String,
    pub(super) options: Options,
    pub(super) is_ycbcr: bool,
    /// A reduced decode differs from crop to crop, so it cannot be cached.
    pub(super) may_reduce: bool,
}

impl Decoding {
    /// Finds the image among the sample's decoded ones, or else reads its header.
    pub(super) fn open<'a>(
        &self,
        sample: &Sample<'a>,
        decoder: &'a mut Decoder,
    ) -> Result<Source<'a>> {
        if let Some(image) = sample.images.iter().find(|image| *image.decoding == *self) {
            return Ok(Source::Decoded(image.pixels()));
        }
        // Where a record says which way up its annotations are, its image must follow them.
        let is_upright = sample.features.get(UPRIGHT).and_then(|flag| flag.ints().next());
        let apply_exif_orientation =
            is_upright.map_or(self.options.apply_exif_orientation, |it| it != 0);
        let options = Options { apply_exif_orientation, ..self.options };
        let encoded = decoder.open(sample.features.only_bytes(&self.feature)?, options);
        let encoded = encoded.map_err(|error| sample.in_feature(&self.feature, error))?;
        Ok(if self.is_ycbcr { Source::Ycbcr(encoded) } else { Source::Encoded(encoded) })
    }
}

/// An image whose size and type are known.
pub(super) enum Source<'a> {
    Encoded(Encoded<'a>),
    Ycbcr(Encoded<'a>),
    Decoded(Pixels<'a>),
}

impl<'a> Source<'a> {
    pub(super) fn size(&self) -> Size {
        match self {
            Self::Encoded(image) | Self::Ycbcr(image) => image.size(),
            Self::Decoded(pixels) => pixels.size(),
        }
    }

    pub(super) fn dtype(&self) -> DType {
        match self {
            Self::Encoded(image) => image.dtype(),
            Self::Ycbcr(_) => DType::Float32,
            Self::Decoded(pixels) => pixels.dtype(),
        }
    }

    /// The channels of a mask, which are decoded as they are stored.
    pub(super) fn label_channels(&self) -> usize {
        match self {
            Self::Encoded(image) | Self::Ycbcr(image) => image.stored_channels(),
            Self::Decoded(pixels) => pixels.channels(),
        }
    }

    pub(super) fn max_reduction(&self) -> usize {
        if let Self::Encoded(image) = self { image.max_reduction() } else { 1 }
    }

    pub(super) fn uses_seek_points(&self) -> bool {
        matches!(self, Self::Encoded(image) | Self::Ycbcr(image) if image.uses_seek_points())
    }

    pub(super) fn memory_needed(&self, request: &Request) -> usize {
        match self {
            Self::Encoded(image) => image.memory_needed(request),
            Self::Ycbcr(image) => image.memory_needed_for_ycbcr(request),
            Self::Decoded(_) => 0,
        }
    }

    pub(super) fn decode(self, request: &Request) -> Result<Decoded<'a>, infeed_codec::Error> {
        match self {
            Self::Encoded(image) => image.decode(request),
            Self::Ycbcr(image) => image.decode_ycbcr(request),
            Self::Decoded(pixels) => {
                Ok(Decoded { pixels: pixels.crop(request.region), new_seek_points: None })
            }
        }
    }
}
