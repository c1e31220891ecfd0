//! Every format but JPEG, through the `image` crate. Animations give their first frame.

use std::io::Cursor;

use image::{ImageDecoder, ImageError, ImageReader, Limits};
use infeed_tensor::{DType, Pixels, Size};

use crate::orientation::Orientation;
use crate::scratch::{SLACK, Scratch};
use crate::{Error, Format};

/// An image whose headers have been read.
pub(crate) struct LibraryImage<'a> {
    decoder: Box<dyn ImageDecoder + 'a>,
    format: Format,
    encoded_len: usize,
}

impl<'a> LibraryImage<'a> {
    pub(crate) fn open(data: &'a [u8], format: Format) -> Result<Self, Error> {
        let reader = ImageReader::with_format(Cursor::new(data), format.in_library());
        let decoder = Box::new(reader.into_decoder().map_err(|error| explain(format, error))?);
        Ok(Self { decoder, format, encoded_len: data.len() })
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

    pub(crate) fn orientation(&mut self) -> Orientation {
        self.decoder.orientation().map(Orientation::from).unwrap_or_default()
    }

    fn decoded_len(&self) -> usize {
        usize::try_from(self.decoder.total_bytes()).unwrap_or(usize::MAX)
    }

    /// The pixels, and what the format's decoder allocates on the way to them.
    pub(crate) fn memory_needed(&self) -> usize {
        let (size, decoded) = (self.size(), self.decoded_len());
        let working = match self.format {
            Format::Png | Format::Bmp | Format::Ico => size.width.saturating_mul(128),
            Format::Pnm | Format::Qoi => decoded,
            Format::Tiff => decoded.saturating_mul(3),
            _ => size.area().saturating_mul(16),
        };
        decoded.saturating_add(working).saturating_add(2 * self.encoded_len + (1 << 20))
    }

    /// The whole image, with its own channels and depth.
    pub(crate) fn decode(mut self, scratch: &mut Scratch) -> Result<Pixels<'_>, Error> {
        let (format, size, len) = (self.format, self.size(), self.decoded_len());
        let (dtype, channels) = (self.dtype(), self.channels());
        let mut limits = Limits::default();
        limits.max_alloc = Some(self.memory_needed() as u64);
        self.decoder.set_limits(limits).map_err(|error| explain(format, error))?;
        let bytes = scratch.take(len.saturating_add(SLACK))?;
        // Some decoders skip pixels, which must not show the image before.
        bytes.fill(0);
        self.decoder.read_image_boxed(&mut bytes[..len]).map_err(|error| explain(format, error))?;
        Ok(Pixels::packed(bytes, dtype, size, channels))
    }
}

fn explain(format: Format, error: ImageError) -> Error {
    match error {
        ImageError::Unsupported(kind) => Error::unsupported(format, kind),
        ImageError::Limits(_) => {
            Error::damaged(format, "it asks for more memory than its size needs")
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
