//! The entry point: headers first, then one region.

use infeed_simd::Isa;
use infeed_tensor::{DType, Pixels, Rect, Size};

use crate::convert::convert;
use crate::jpeg::{Coefficients, Header, JpegDecoder};
use crate::library::LibraryImage;
use crate::orientation::Orientation;
use crate::png::{Png, PngDecoder};
use crate::scratch::{SLACK, Scratch};
use crate::tiff::Tiff;
use crate::webp::{WebP, WebPDecoder};
use crate::{Error, Format, metadata};

/// What to make of an image, whichever region is decoded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Options {
    /// 1 for grey, 2 for grey and alpha, 3 for RGB, 4 for RGBA. As many as a TIFF has bands
    /// gives those bands.
    pub channels: usize,
    /// Larger images are refused. Users know this as `max_image_pixels`.
    pub max_pixels: u64,
    /// Turns the image upright as its EXIF metadata says.
    pub apply_exif_orientation: bool,
    /// Gives 16-bit and float images as `UInt16` and `Float32`, rather than scaled to `UInt8`.
    /// Signed and wider integers become `Float32`, and keep their values.
    pub keep_depth: bool,
    /// Reads a label map: the stored numbers, with their own depth and [`Encoded::stored_channels`].
    /// A palette gives its indices, and fewer than 8 bits are not stretched. A TIFF's floats
    /// must be whole numbers, and become `Int32`.
    pub labels: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            channels: 3,
            max_pixels: 1 << 28,
            apply_exif_orientation: false,
            keep_depth: false,
            labels: false,
        }
    }
}

/// The part of an image to decode.
#[derive(Clone, Copy, Debug)]
pub struct Request<'s> {
    /// A region of the upright image after reduction. It may not be empty.
    pub region: Rect,
    /// 1, 2, 4 or 8: the image shrinks to its size divided by this, rounded up.
    pub reduction: usize,
    /// What an earlier decode of the same bytes gave as [`Decoded::new_seek_points`].
    pub seek_points: Option<&'s [u8]>,
}

impl Request<'_> {
    /// A region at full size, without seek points.
    pub const fn new(region: Rect) -> Self {
        Self { region, reduction: 1, seek_points: None }
    }
}

/// A region of an image, in the decoder's memory.
pub struct Decoded<'a> {
    /// The region. At least 64 readable bytes follow the last row.
    pub pixels: Pixels<'a>,
    /// Seek points for the next decode of these bytes, if none or unusable ones were given.
    pub new_seek_points: Option<&'a [u8]>,
}

/// One worker's decoder, which keeps its working memory from image to image.
pub struct Decoder {
    jpeg: JpegDecoder,
    png: PngDecoder,
    webp: WebPDecoder,
    library: Scratch,
    converted: Scratch,
    turned: Scratch,
}

impl Default for Decoder {
    fn default() -> Self {
        Self::new()
    }
}

impl Decoder {
    /// A decoder that uses the CPU's vector instructions, unless `INFEED_SIMD` says otherwise.
    pub fn new() -> Self {
        Self::with_isa(Isa::detect())
    }

    /// A decoder that gives the same pixels with portable code.
    pub fn portable() -> Self {
        Self::with_isa(Isa::Portable)
    }

    fn with_isa(isa: Isa) -> Self {
        let (library, converted, turned) = Default::default();
        Self {
            jpeg: JpegDecoder::new(isa),
            png: PngDecoder::new(isa),
            webp: WebPDecoder::new(isa),
            library,
            converted,
            turned,
        }
    }

    /// The working memory held now.
    pub fn held_bytes(&self) -> usize {
        let own = [&self.library, &self.converted, &self.turned].map(Scratch::held_bytes);
        self.jpeg.held_bytes()
            + self.png.held_bytes()
            + self.webp.held_bytes()
            + own.iter().sum::<usize>()
    }

    /// Recognises the format by content and reads the headers.
    pub fn open<'a>(&'a mut self, data: &'a [u8], options: Options) -> Result<Encoded<'a>, Error> {
        let format = Format::of(data).ok_or_else(|| Error::not_an_image(data))?;
        let own = match format {
            Format::Jpeg => Some(Source::Jpeg(Header::read(data)?)),
            Format::Png => Png::read(data).map(Source::Png),
            Format::WebP => WebP::read(data).map(Source::WebP),
            Format::Tiff => Some(Source::Tiff(Tiff::read(data, options)?)),
            _ => None,
        };
        let source = match own {
            Some(source) => source,
            None => Source::Library(LibraryImage::open(data, format, options.labels)?),
        };
        let size = source.size();
        if size.area() == 0 {
            return Err(Error::damaged(format, format_args!("its size is {size}")));
        }
        if size.area() as u64 > options.max_pixels {
            return Err(Error::too_many_pixels(size, options.max_pixels));
        }
        let orientation = match options.apply_exif_orientation {
            true => metadata::orientation(data, format),
            false => Orientation::default(),
        };
        let mut image = Encoded { decoder: self, source, format, options, orientation };
        if options.labels {
            image.options =
                Options { channels: image.stored_channels(), keep_depth: true, ..options };
        }
        let (channels, stored) = (image.options.channels, image.stored_channels());
        if !(1..=4).contains(&channels) && channels != stored {
            return Err(Error::new(format!(
                "an encoded image gives 1 to 4 channels or all of a TIFF's bands, so this {format} \
                 cannot give {channels}; set channels={stored}"
            )));
        }
        Ok(image)
    }
}

enum Source<'a> {
    Jpeg(Header<'a>),
    Png(Png<'a>),
    WebP(WebP<'a>),
    Tiff(Tiff<'a>),
    Library(LibraryImage<'a>),
}

impl<'a> Source<'a> {
    fn jpeg(&self, format: Format) -> Result<&Header<'a>, Error> {
        match self {
            Self::Jpeg(header) => Ok(header),
            _ => Err(Error::new(format!(
                "only a JPEG has YCbCr and DCT coefficients, but this is a {format} image; read it as RGB"
            ))),
        }
    }

    fn size(&self) -> Size {
        match self {
            Self::Jpeg(header) => header.size,
            Self::Png(png) => png.size,
            Self::WebP(webp) => webp.size,
            Self::Tiff(tiff) => tiff.size(),
            Self::Library(image) => image.size(),
        }
    }
}

/// An image whose headers have been read.
pub struct Encoded<'a> {
    decoder: &'a mut Decoder,
    source: Source<'a>,
    format: Format,
    options: Options,
    orientation: Orientation,
}

impl<'a> Encoded<'a> {
    /// The size, after any orientation is applied.
    pub fn size(&self) -> Size {
        self.orientation.upright_size(self.source.size())
    }

    /// The orientation that is applied.
    pub fn orientation(&self) -> Orientation {
        self.orientation
    }

    /// The file format.
    pub fn format(&self) -> Format {
        self.format
    }

    /// The channels that the file holds, with CMYK counted as RGB, and so is a palette unless
    /// [`Options::labels`] is set. Bands beside a TIFF's RGB count only if all were asked for.
    pub fn stored_channels(&self) -> usize {
        match &self.source {
            Source::Jpeg(header) => header.components().len().min(3),
            Source::Png(png) => png.channels,
            Source::WebP(webp) => webp.channels,
            Source::Tiff(tiff) => tiff.channels(),
            Source::Library(image) => image.stored_channels(),
        }
    }

    /// The type that [`decode`](Self::decode) gives.
    pub fn dtype(&self) -> DType {
        match &self.source {
            Source::Tiff(tiff) if self.options.keep_depth => tiff.dtype(),
            Source::Library(image) if self.options.keep_depth => image.dtype(),
            _ => DType::UInt8,
        }
    }

    /// Whether decoding makes and uses seek points.
    pub fn uses_seek_points(&self) -> bool {
        match &self.source {
            Source::Jpeg(header) => header.is_seekable(),
            Source::Png(png) => png.is_seekable(),
            Source::WebP(webp) => webp.is_seekable(),
            Source::Tiff(_) | Source::Library(_) => false,
        }
    }

    /// The largest [`Request::reduction`] that this image allows.
    pub fn max_reduction(&self) -> usize {
        // Released specs decode progressive files at full size, even if they allow a reduction.
        if matches!(&self.source, Source::Jpeg(header) if header.is_sequential()) {
            self.orientation.max_reduction(self.source.size(), 8)
        } else {
            1
        }
    }

    /// The most memory that a fresh decoder takes for `request`, temporaries included.
    pub fn memory_needed(&self, request: &Request) -> usize {
        let Ok(stored) = self.stored_request(request) else { return 0 };
        let channels = self.options.channels;
        let (decoding, converts) = match &self.source {
            Source::Jpeg(header) => (JpegDecoder::memory_needed(header, &stored), channels != 3),
            Source::Png(png) => {
                (PngDecoder::memory_needed(png, stored.region), png.channels != channels)
            }
            Source::WebP(webp) => {
                (WebPDecoder::memory_needed(webp, stored.region), webp.channels != channels)
            }
            Source::Tiff(tiff) => {
                (tiff.memory_needed(), (tiff.channels(), tiff.dtype()) != (channels, self.dtype()))
            }
            Source::Library(image) => (
                image.memory_needed(),
                (image.channels(), image.dtype()) != (channels, self.dtype()),
            ),
        };
        let copies = usize::from(converts) + usize::from(!self.orientation.is_upright());
        let copy = stored.region.size().area().saturating_mul(channels * self.dtype().size());
        decoding.saturating_add(copy.saturating_add(SLACK).saturating_mul(copies))
    }

    /// Decodes a region. Whether this fails does not depend on the region or the seek points.
    pub fn decode(self, request: &Request) -> Result<Decoded<'a>, Error> {
        let (stored, dtype) = (self.stored_request(request)?, self.dtype());
        let (Decoder { jpeg, png, webp, library, converted, turned }, channels) =
            (self.decoder, self.options.channels);
        let cropped = |whole: Pixels<'a>| Decoded {
            pixels: whole.crop(stored.region),
            new_seek_points: None,
        };
        let Decoded { pixels, new_seek_points } = match self.source {
            Source::Jpeg(header) => jpeg.decode(&header, &stored, channels)?,
            Source::Png(image) => png.decode(&image, &stored)?,
            Source::WebP(image) => webp.decode(&image, &stored)?,
            Source::Tiff(tiff) => cropped(tiff.decode(library)?),
            Source::Library(image) => cropped(image.decode(library)?),
        };
        let pixels = convert(pixels, channels, dtype, converted)?;
        Ok(Decoded { pixels: self.orientation.apply(pixels, turned)?, new_seek_points })
    }

    /// Decodes a region of a JPEG to `Float32` YCbCr on the scale of 0 to 255, neither rounded nor
    /// clipped. One channel in the options gives Y alone. The request may not reduce.
    pub fn decode_ycbcr(self, request: &Request) -> Result<Decoded<'a>, Error> {
        let (stored, channels) = (self.stored_request(request)?, self.options.channels);
        let Decoder { jpeg, turned, .. } = self.decoder;
        let decoded = jpeg.decode_ycbcr(self.source.jpeg(self.format)?, &stored, channels)?;
        Ok(Decoded { pixels: self.orientation.apply(decoded.pixels, turned)?, ..decoded })
    }

    /// As [`memory_needed`](Self::memory_needed), for [`decode_ycbcr`](Self::decode_ycbcr).
    pub fn memory_needed_for_ycbcr(&self, request: &Request) -> usize {
        let (Source::Jpeg(header), Ok(stored)) = (&self.source, self.stored_request(request))
        else {
            return 0;
        };
        let copies = 1 + usize::from(!self.orientation.is_upright());
        let copy = stored.region.size().area() * self.options.channels * size_of::<f32>() + SLACK;
        JpegDecoder::memory_needed_for_blocks::<f32>(header, stored.region) + copies * copy
    }

    /// Decodes a whole JPEG only as far as its DCT coefficients.
    pub fn coefficients(self, seek_points: Option<&[u8]>) -> Result<Coefficients<'a>, Error> {
        self.decoder.jpeg.coefficients(self.source.jpeg(self.format)?, seek_points)
    }

    /// As [`memory_needed`](Self::memory_needed), for [`coefficients`](Self::coefficients).
    pub fn memory_needed_for_coefficients(&self) -> usize {
        let Source::Jpeg(header) = &self.source else { return 0 };
        JpegDecoder::memory_needed_for_blocks::<i16>(header, Rect::whole(header.size))
    }

    /// Checks a request and moves its region into the stored image's coordinates.
    fn stored_request<'s>(&self, request: &Request<'s>) -> Result<Request<'s>, Error> {
        let Request { region, reduction, .. } = *request;
        if !reduction.is_power_of_two() || reduction > self.max_reduction() {
            return Err(Error::new(format!(
                "this image cannot be reduced by {reduction}; use a power of two up to {}",
                self.max_reduction()
            )));
        }
        let full = self.source.size();
        let stored = Size::new(full.height.div_ceil(reduction), full.width.div_ceil(reduction));
        let upright = self.orientation.upright_size(stored);
        if region.size().area() == 0 || !region.fits(upright) {
            return Err(Error::new(format!(
                "a crop of {} at row {}, column {} is not a part of the {upright} image; choose \
                 one that is inside it and not empty",
                region.size(),
                region.top,
                region.left
            )));
        }
        Ok(Request { region: self.orientation.stored_region(region, stored), ..*request })
    }
}
