//! The places where the library's picture would differ from other decoders'.

use std::borrow::Cow;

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
