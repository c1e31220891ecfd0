//! The files that have no decoder of their own, through the `image` crate. Animations give their first frame.

mod labels;
mod quirks;

use std::io::Cursor;

use image::{ExtendedColorType, ImageDecoder, ImageError, ImageReader, Limits};
use infeed_tensor::{DType, Pixels, Size};

use self::labels::LabelFile;
use crate::error::contain;
use crate::scratch::{SLACK, Scratch};
use crate::{Error, Format};

/// An image whose headers have been read.
pub(crate) struct LibraryImage<'a> {
    decoder: Box<dyn ImageDecoder + 'a>,
    format: Format,
    encoded_len: usize,
    /// As in [`LabelFile`].
    is_indexed: bool,
    white: Option<u32>,
}

impl<'a> LibraryImage<'a> {
    pub(crate) fn open(data: &'a [u8], format: Format, labels: bool) -> Result<Self, Error> {
        let LabelFile { file, is_indexed, mut white } = match format {
            Format::WebP => LabelFile::plain(quirks::unblend_first_frame(data)),
            _ if labels => contain(format, || Ok(LabelFile::new(data, format)))?,
            _ => LabelFile::plain(data.into()),
        };
        let reader = ImageReader::with_format(Cursor::new(file), format.in_library());
        let decoder = Box::new(call(format, || reader.into_decoder())?);
        if labels && decoder.original_color_type() == ExtendedColorType::L1 {
            white = Some(1);
        }
        Ok(Self { decoder, format, encoded_len: data.len(), is_indexed, white })
    }

    /// The channels that mean something: those decoded, or one for a label map with a palette.
    pub(crate) fn stored_channels(&self) -> usize {
        if self.is_indexed { 1 } else { self.channels() }
    }

    pub(crate) fn size(&self) -> Size {
        let (width, height) = self.decoder.dimensions();
        Size::new(height as usize, width as usize)
    }

    pub(crate) fn channels(&self) -> usize {
        self.decoder.color_type().channel_count().into()
    }

    pub(crate) fn dtype(&self) -> DType {
        match usize::from(self.decoder.color_type().bytes_per_pixel()) / self.channels() {
            1 => DType::UInt8,
            2 => DType::UInt16,
            _ => DType::Float32,
        }
    }

    fn decoded_len(&self) -> usize {
        usize::try_from(self.decoder.total_bytes()).unwrap_or(usize::MAX)
    }

    pub(crate) fn memory_needed(&self) -> usize {
        memory_needed(self.format, self.size(), self.encoded_len, self.decoded_len())
    }

    /// The whole image, with the file's own channels and depth.
    pub(crate) fn decode(mut self, scratch: &mut Scratch) -> Result<Pixels<'_>, Error> {
        let (format, size, len) = (self.format, self.size(), self.decoded_len());
        let (dtype, channels) = (self.dtype(), self.channels());
        let mut limits = Limits::default();
        limits.max_alloc = Some(self.memory_needed() as u64);
        call(format, || self.decoder.set_limits(limits))?;
        let bytes = scratch.take(len.saturating_add(SLACK))?;
        // Some decoders skip pixels, which must not show the image before.
        bytes.fill(0);
        call(format, || self.decoder.read_image_boxed(&mut bytes[..len]))?;
        if let Some(white) = self.white {
            labels::unstretch(&mut bytes[..len], dtype, white);
        }
        Ok(Pixels::packed(bytes, dtype, size, channels))
    }
}

/// The decoded bytes, and what the format's decoder allocates on the way to them.
pub(crate) fn memory_needed(format: Format, size: Size, encoded: usize, decoded: usize) -> usize {
    let working = match format {
        Format::Png | Format::Bmp | Format::Ico => size.width.saturating_mul(128),
        Format::Pnm | Format::Qoi => decoded,
        _ => size.area().saturating_mul(16),
    };
    decoded.saturating_add(working).saturating_add(3 * encoded + (1 << 20))
}

fn call<T>(format: Format, library: impl FnOnce() -> Result<T, ImageError>) -> Result<T, Error> {
    contain(format, || library().map_err(|error| explain(format, error)))
}

fn explain(format: Format, error: ImageError) -> Error {
    match error {
        ImageError::Unsupported(kind) => Error::unsupported(format, kind),
        ImageError::Limits(_) => {
            Error::undecodable(format, "it asks for more memory than its size needs")
        }
        ImageError::IoError(error) if error.kind() == std::io::ErrorKind::UnexpectedEof => {
            Error::damaged(format, "it is truncated")
        }
        error => match std::error::Error::source(&error) {
            Some(cause) => Error::damaged(format, cause),
            None => Error::damaged(format, error),
        },
    }
}
