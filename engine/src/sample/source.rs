//! Where an image's or a mask's pixels come from: its file in the record, or pixels that
//! are decoded already.

use std::borrow::Cow;

use infeed_codec::{Decoded, Decoder, Encoded, Options, Request};
use infeed_formats::names::UPRIGHT;
use infeed_tensor::{DType, Pixels, Rect, Size};

use super::Sample;
use super::workspace::MadePoints;
use crate::Result;
use crate::stats::Stopwatch;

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
        self.open_file(sample.features.only_bytes(&self.feature)?, sample, decoder)
    }

    /// Reads the header of one of the feature's files.
    pub(super) fn open_file<'a>(
        &self,
        file: &'a [u8],
        sample: &Sample,
        decoder: &'a mut Decoder,
    ) -> Result<Source<'a>> {
        // Where a record says which way up its annotations are, its image must follow them.
        let is_upright = sample.features.get(UPRIGHT).and_then(|flag| flag.ints().next());
        let apply_exif_orientation =
            is_upright.map_or(self.options.apply_exif_orientation, |it| it != 0);
        let encoded = decoder.open(file, Options { apply_exif_orientation, ..self.options });
        let encoded = encoded.map_err(|error| sample.in_feature(&self.feature, error))?;
        Ok(if self.is_ycbcr { Source::Ycbcr(encoded) } else { Source::Encoded(encoded) })
    }

    /// Whether both give the same pixels, as long as those have the same type.
    pub(super) fn is_like(&self, other: &Self) -> bool {
        let how = |it: &Self| (Options { keep_depth: false, ..it.options }, it.is_ycbcr);
        self.feature == other.feature
            && how(self) == how(other)
            && !self.may_reduce
            && !other.may_reduce
    }
}

/// The seek points with which one image of a record is decoded.
pub(super) struct Seeking<'a> {
    sample: &'a Sample<'a>,
    feature: &'a str,
    /// The feature's position among the seekable ones, if the image has a use for points.
    store: Option<usize>,
    points: Option<Cow<'a, [u8]>>,
}

impl<'a> Seeking<'a> {
    pub(super) fn new(
        sample: &'a Sample<'a>,
        feature: &'a str,
        source: &Source,
        made: &[MadePoints],
    ) -> Self {
        let store = sample.seekable_position(feature).filter(|_| source.uses_seek_points());
        // An earlier field of this sample may have made them.
        let made = made.iter().rfind(|it| (it.part, Some(it.store)) == (sample.part, store));
        let points = made.map(|it| Cow::Owned(it.points.clone()));
        Self {
            sample,
            feature,
            store,
            points: points.or(sample.seek_points_of(store).map(Cow::from)),
        }
    }

    pub(super) fn request(&self, region: Rect, reduction: usize) -> Request<'_> {
        Request { region, reduction, seek_points: self.points.as_deref() }
    }

    /// Decodes, and adds any new points to those that were `made`.
    pub(super) fn decode<'s>(
        &self,
        source: Source<'s>,
        request: &Request,
        made: &mut Vec<MadePoints>,
        stopwatch: &mut Stopwatch,
    ) -> Result<Pixels<'s>> {
        let decoded =
            source.decode(request).map_err(|it| self.sample.in_feature(self.feature, it))?;
        if self.store.is_some() {
            stopwatch.count_seek(self.points.is_some() && decoded.new_seek_points.is_none());
        }
        made.extend(self.sample.made(self.store, decoded.new_seek_points));
        Ok(decoded.pixels)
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
