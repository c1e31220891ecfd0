//! The places where the library's picture would differ from other decoders'.

use std::borrow::Cow;

use crate::riff;

/// Marks an animated WebP's first frame as replacing the canvas, which is how libwebp draws it.
/// Blending would lose the colours of its transparent pixels.
pub(super) fn unblend_first_frame(data: &[u8]) -> Cow<'_, [u8]> {
    let mut file = Cow::Borrowed(data);
    if let Some(frame) = riff::chunks(data).find(|it| it.kind == b"ANMF" && it.data.len() > 15) {
        file.to_mut()[frame.start + 15] |= 2;
    }
    file
}
