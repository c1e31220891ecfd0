//! TIFF: photos, masks, depth maps and images of many bands. A file of several pages gives its first.
//!
//! ```text
//! directory -> layout -> chunks (the stored numbers) -> colours -> numbers -> pixels
//! ```

mod chunks;
mod colours;
mod directory;
mod layout;
mod numbers;

use std::fmt::Display;

use infeed_tensor::{DType, Pixels, Size};
use tiff::tags::Tag;

use self::chunks::Chunks;
use self::colours::Colours;
pub(crate) use self::directory::Directory;
use self::layout::Layout;
use crate::scratch::{SLACK, Scratch};
use crate::{Error, Format, Options};

/// What the tag `ExtraSamples` says of the band after the colours.
const PREMULTIPLIED_ALPHA: u64 = 1;
const PLAIN_ALPHA: u64 = 2;

/// A TIFF whose directory has been read.
pub(crate) struct Tiff<'a> {
    chunks: Chunks<'a>,
    colours: Colours<'a>,
    alpha: Option<u64>,
    options: Options,
}

impl<'a> Tiff<'a> {
    pub(crate) fn read(file: &'a [u8], options: Options) -> Result<Self, Error> {
        let tags = Directory::read(file).filter(|tags| tags.is_whole).ok_or_else(truncated)?;
        let layout = Layout::read(&tags)?;
        layout.check_limit(options.max_pixels)?;
        let colours = Colours::read(&tags, &layout)?;
        let alpha = match (tags.number(Tag::ExtraSamples), colours, layout.bands) {
            (_, _, bands) if bands == colours.bands() => None,
            (Some(kind @ (PREMULTIPLIED_ALPHA | PLAIN_ALPHA)), ..) => Some(kind),
            (None, Colours::Rgb, 4) => Some(PLAIN_ALPHA),
            _ => None,
        };
        Ok(Self { chunks: Chunks { file, tags, layout }, colours, alpha, options })
    }

    fn layout(&self) -> &Layout<'a> {
        &self.chunks.layout
    }

    pub(crate) fn size(&self) -> Size {
        self.layout().size
    }

    /// Whether the channels are bands that are no colours, and so cannot be converted.
    fn gives_bands(&self) -> bool {
        let bands = self.layout().bands;
        let has_more = bands > self.colours.bands() + usize::from(self.alpha.is_some());
        match self.colours {
            Colours::Grey | Colours::Inverted => has_more,
            Colours::Rgb => has_more && self.options.channels == bands,
            _ => false,
        }
    }

    /// The palette, if its colours are wanted rather than its indices.
    fn palette(&self) -> Option<directory::Values<'a>> {
        match self.colours {
            Colours::Palette(palette) if !self.options.labels => Some(palette),
            _ => None,
        }
    }

    /// The channels that [`decode`](Self::decode) gives.
    pub(crate) fn channels(&self) -> usize {
        let alpha = usize::from(self.alpha.is_some());
        match self.colours {
            _ if self.gives_bands() => self.layout().bands,
            Colours::Palette(_) if self.options.labels => 1,
            Colours::Grey | Colours::Inverted => 1 + alpha,
            _ => 3 + alpha,
        }
    }

    /// The type that [`decode`](Self::decode) gives.
    pub(crate) fn dtype(&self) -> DType {
        let stored = self.layout().dtype;
        match (stored, self.colours) {
            _ if self.palette().is_some() => DType::UInt8,
            // Float RGB is a photo, whose highlights may be clipped.
            (DType::UInt8 | DType::UInt16, _) | (DType::Float32, Colours::Rgb) => stored,
            _ if self.options.labels && (stored.is_float() || stored == DType::UInt64) => {
                DType::Int32
            }
            _ if self.options.labels => stored,
            _ if self.options.keep_depth => DType::Float32,
            _ => DType::UInt8,
        }
    }

    /// The bytes of the stored numbers, and of the pixels if those are not the same.
    fn lens(&self) -> (usize, Option<usize>) {
        let Layout { size, bands, dtype, .. } = *self.layout();
        let differs = (self.channels(), self.dtype()) != (bands, dtype) || self.palette().is_some();
        let pixels = differs.then(|| Layout::bytes_of(size, self.channels(), self.dtype()));
        (Layout::bytes_of(size, bands, dtype), pixels)
    }

    /// Those two and a chunk, each followed by enough slack to align the next.
    fn scratch_len(&self) -> usize {
        let (stored, pixels) = self.lens();
        let parts = [stored, pixels.unwrap_or(0), self.chunks.buffer_len()];
        parts.into_iter().fold(4 * SLACK, usize::saturating_add)
    }

    pub(crate) fn memory_needed(&self) -> usize {
        self.scratch_len().saturating_add(self.chunks.temporary_memory())
    }

    /// The whole image.
    pub(crate) fn decode<'s>(&self, scratch: &'s mut Scratch) -> Result<Pixels<'s>, Error> {
        let (layout, channels, dtype) = (self.layout(), self.channels(), self.dtype());
        if self.gives_bands() && !self.options.labels && self.options.channels != channels {
            return Err(Error::new(format!(
                "the TIFF image has {channels} bands that are not colours, so it cannot give {}; \
                 set channels={channels}",
                self.options.channels
            )));
        }
        let (stored_len, pixels_len) = self.lens();
        let memory = scratch.take::<u8>(self.scratch_len())?;
        let (stored, rest) = memory.split_at_mut(stored_len.next_multiple_of(SLACK) + SLACK);
        let (buffer, rest) = rest.split_at_mut(self.chunks.buffer_len().next_multiple_of(SLACK));
        let image = &mut stored[..stored_len];
        self.chunks.read(buffer, image)?;
        self.convert_colours(image);

        if let Some(len) = pixels_len {
            let out = &mut rest[..len];
            match (self.palette(), layout.dtype) {
                (Some(it), DType::UInt8) => {
                    colours::look_up::<u8>(it, layout, image, channels, out)
                }
                (Some(it), _) => colours::look_up::<u16>(it, layout, image, channels, out),
                (None, _) => numbers::take_bands(layout, image, channels, dtype, out)?,
            }
        }
        let (pixels, len) = pixels_len.map_or((stored, stored_len), |len| (rest, len));
        if self.alpha == Some(PREMULTIPLIED_ALPHA)
            && !self.gives_bands()
            && matches!(dtype, DType::UInt8 | DType::UInt16 | DType::Float32)
        {
            colours::unpremultiply(&mut pixels[..len], dtype, channels);
        }
        Ok(Pixels::packed(pixels, dtype, layout.size, channels))
    }

    fn convert_colours(&self, image: &mut [u8]) {
        let layout = self.layout();
        match layout.dtype {
            _ if self.gives_bands() => {}
            DType::UInt8 => colours::convert::<u8>(self.colours, layout, image),
            DType::UInt16 => colours::convert::<u16>(self.colours, layout, image),
            _ => {}
        }
        if layout.bits < 8 && !self.options.labels && self.palette().is_none() {
            let white = (1 << layout.bits) - 1;
            image
                .iter_mut()
                .for_each(|it| *it = ((u32::from(*it) * 255 + white / 2) / white) as u8);
        }
    }
}

fn damaged(cause: impl Display) -> Error {
    Error::damaged(Format::Tiff, cause)
}

fn truncated() -> Error {
    damaged("it is truncated")
}

/// A JPEG or a PNG could not hold what many TIFFs do, so the way out is a plainer TIFF.
fn unsupported(kind: impl Display) -> Error {
    Error::new(format!(
        "this kind of TIFF is not supported: {kind}; save it again as a PNG, or as a TIFF of grey \
         or RGB bands with 8, 16 or 32 bits and LZW or Deflate compression"
    ))
}
