//! Loops over RGB bytes, in plain Rust.

/// Pillow's weights of red, green and blue in a pixel's brightness, out of 65,536.
pub(super) const LUMA: [u32; 3] = [19595, 38470, 7471];

/// Red goes in each word's lowest byte.
pub(super) fn spread(pixels: &[u8], words: &mut [u32]) {
    for (word, &[r, g, b]) in words.iter_mut().zip(pixels.as_chunks().0) {
        *word = u32::from_le_bytes([r, g, b, 0]);
    }
}

pub(super) fn pack(words: &[u32], pixels: &mut [u8]) {
    for (pixel, word) in pixels.chunks_exact_mut(3).zip(words) {
        pixel.copy_from_slice(&word.to_le_bytes()[..3]);
    }
}

pub(super) fn greys(pixels: &[u8], out: &mut [u8]) {
    for (out, pixel) in out.iter_mut().zip(pixels.chunks_exact(3)) {
        let sum: u32 =
            pixel.iter().zip(LUMA).map(|(&level, weight)| u32::from(level) * weight).sum();
        *out = ((sum + 0x8000) >> 16) as u8;
    }
}
