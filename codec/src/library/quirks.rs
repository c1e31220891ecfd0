//! The places where the library's picture would differ from other decoders'.

use std::borrow::Cow;
use std::io::Cursor;

use bytemuck::{Pod, cast_slice_mut};
use infeed_tensor::DType;
use tiff::decoder::Decoder;
use tiff::tags::Tag;

/// Marks an animated WebP's first frame as replacing the canvas, which is how libwebp draws it.
/// Blending would lose the colours of its transparent pixels.
pub(super) fn unblend_first_frame(data: &[u8]) -> Cow<'_, [u8]> {
    let mut at = 12;
    while let Some(&[a, b, c, d, ref len @ ..]) = data.get(at..).and_then(<[u8]>::first_chunk::<8>)
    {
        if [a, b, c, d] == *b"ANMF" && at + 23 < data.len() {
            let mut copy = data.to_vec();
            copy[at + 23] |= 2;
            return copy.into();
        }
        let len = u32::from_le_bytes(*len) as usize;
        at = at.saturating_add(len).saturating_add(8 + len % 2);
    }
    data.into()
}

/// Whether a TIFF's colours are stored multiplied by its alpha.
pub(super) fn is_premultiplied(tiff: &[u8]) -> bool {
    let extra = Decoder::new(Cursor::new(tiff))
        .and_then(|mut decoder| decoder.find_tag_unsigned_vec::<u16>(Tag::ExtraSamples));
    matches!(extra, Ok(Some(kinds)) if kinds == [1])
}

/// Divides each pixel's colours by its last channel.
pub(super) fn unpremultiply(values: &mut [u8], dtype: DType, channels: usize) {
    fn divide<T: Pod + PartialEq>(values: &mut [u8], channels: usize, by: impl Fn(T, T) -> T) {
        for pixel in cast_slice_mut::<u8, T>(values).chunks_exact_mut(channels) {
            if let [colours @ .., alpha] = pixel
                && *alpha != T::zeroed()
            {
                colours.iter_mut().for_each(|colour| *colour = by(*colour, *alpha));
            }
        }
    }
    let integer = |colour: u32, alpha: u32, max: u32| (colour * max / alpha).min(max);
    match dtype {
        DType::UInt8 => divide(values, channels, |c: u8, a| integer(c.into(), a.into(), 255) as u8),
        DType::UInt16 => {
            divide(values, channels, |c: u16, a| integer(c.into(), a.into(), 65_535) as u16);
        }
        _ => divide(values, channels, |colour: f32, alpha| colour / alpha),
    }
}
