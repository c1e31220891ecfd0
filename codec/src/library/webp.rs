//! Lossy WebP through libwebp, which gives the `image` crate's pixels in far less time.
#![allow(unsafe_code)]

use infeed_tensor::{Buffer, DType, Pixels, Rect, Size};
use libwebp_sys::{
    VP8StatusCode, WEBP_CSP_MODE, WebPDecode, WebPDecoderConfig, WebPGetFeatures, WebPRGBABuffer,
};

use crate::checked::{Checked, checked};
use crate::scratch::{SLACK, Scratch};
use crate::{Decoded, Error, Format, Request};

/// In a smaller file, stopping early saves less than keeping seek points costs.
const SEEKABLE_FROM: usize = 4 << 10;
/// What `WebPBitstreamFeatures::format` says of a lossy image.
const LOSSY: i32 = 1;

/// A lossy WebP that is no animation.
#[derive(Clone, Copy)]
pub(super) struct LossyWebP<'a> {
    file: &'a [u8],
    size: Size,
    channels: usize,
}

impl<'a> LossyWebP<'a> {
    /// `None` for another kind, or if libwebp does not find this size and these channels.
    pub(super) fn read(file: &'a [u8], size: Size, channels: usize) -> Option<Self> {
        let mut found = WebPDecoderConfig::new().ok()?.input;
        // SAFETY: the pointers are those of a slice of this length, and of a struct of its type.
        let status = unsafe { WebPGetFeatures(file.as_ptr(), file.len(), &mut found) };
        let is_ours = status == VP8StatusCode::VP8_STATUS_OK
            && (found.format, found.has_animation) == (LOSSY, 0)
            && Size::new(found.height as usize, found.width as usize) == size
            && 3 + usize::from(found.has_alpha != 0) == channels;
        is_ours.then_some(Self { file, size, channels })
    }

    pub(super) fn is_seekable(self) -> bool {
        self.file.len() >= SEEKABLE_FROM
    }

    /// What libwebp is asked for. It smooths chroma as if the image ended at the crop, and needs
    /// an even corner, so a margin keeps the region's pixels those of the whole image.
    fn window(self, region: Rect, is_checked: bool) -> Rect {
        let [top, left] = [region.top, region.left].map(|start| start.saturating_sub(1) & !1);
        // Each row of alpha may depend on the one above, which libwebp skips when it crops.
        let top = if self.channels == 4 { 0 } else { top };
        let bottom = if is_checked { region.bottom() + 1 } else { self.size.height };
        let (bottom, right) =
            (bottom.min(self.size.height), self.size.width.min(region.right() + 1));
        Rect { top, left, height: bottom - top, width: right - left }
    }

    fn output_len(self, window: Rect) -> usize {
        window.size().area() * self.channels + SLACK
    }

    /// libwebp itself holds a row of macroblocks. Alpha is a lossless image, which it holds whole.
    pub(super) fn memory_needed(self, region: Rect) -> usize {
        let alpha = if self.channels == 4 { 8 * self.size.area() + (1 << 20) } else { 0 };
        self.output_len(self.window(region, false)) + 128 * self.size.width + (16 << 10) + alpha
    }

    pub(super) fn decode<'s>(
        self,
        request: &Request,
        scratch: &'s mut Scratch,
        seek_points: &'s mut Checked,
    ) -> Result<Decoded<'s>, Error> {
        *seek_points = checked(crc32fast::hash(self.file));
        let is_checked = request.seek_points == Some(seek_points);
        let (region, window) = (request.region, self.window(request.region, is_checked));
        let out = scratch.take(self.output_len(window))?;

        let mut config = WebPDecoderConfig::new().expect("libwebp is built with its bindings");
        let (options, output) = (&mut config.options, &mut config.output);
        options.use_cropping = 1;
        // A side has at most 14 bits.
        [options.crop_top, options.crop_left, options.crop_height, options.crop_width] =
            [window.top, window.left, window.height, window.width].map(|number| number as i32);
        output.colorspace = match self.channels {
            3 => WEBP_CSP_MODE::MODE_RGB,
            _ => WEBP_CSP_MODE::MODE_RGBA,
        };
        output.is_external_memory = 1;
        let stride = (window.width * self.channels) as i32;
        output.u.RGBA = WebPRGBABuffer { rgba: out.as_mut_ptr(), stride, size: out.len() };
        let needed = self.memory_needed(region);
        // SAFETY: both buffers are slices of the lengths given, and libwebp checks that the crop
        // fits the output. It keeps no pointer, and leaves nothing to free in external memory.
        match unsafe { WebPDecode(self.file.as_ptr(), self.file.len(), &mut config) } {
            VP8StatusCode::VP8_STATUS_OK => {}
            // libwebp says the same of corrupt alpha, so see whether memory is really short.
            VP8StatusCode::VP8_STATUS_OUT_OF_MEMORY if Buffer::zeroed(needed).is_none() => {
                return Err(Error::out_of_memory(needed));
            }
            VP8StatusCode::VP8_STATUS_NOT_ENOUGH_DATA => {
                return Err(Error::damaged(Format::WebP, "it is truncated"));
            }
            _ => return Err(Error::damaged(Format::WebP, "its data is corrupt")),
        }
        let within =
            Rect { top: region.top - window.top, left: region.left - window.left, ..region };
        Ok(Decoded {
            pixels: Pixels::packed(out, DType::UInt8, window.size(), self.channels).crop(within),
            new_seek_points: (self.is_seekable() && !is_checked).then_some(seek_points),
        })
    }
}
