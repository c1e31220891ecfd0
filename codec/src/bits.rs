//! Reads a stream of bits, highest first, with as little as possible between one look-up and the next.

use infeed_simd::rarely;

#[derive(Clone, Copy)]
pub(crate) struct Reader<'a> {
    /// Zeros follow it.
    stream: &'a [u8],
    /// The first byte that is not yet counted as loaded.
    byte: usize,
    /// The next bits, highest first. Users leave enough of them loaded for a look-up, so a refill
    /// can run while that look-up does.
    pub(crate) window: u64,
    loaded: u32,
}

impl<'a> Reader<'a> {
    #[inline(always)]
    pub(crate) fn new(stream: &'a [u8], position: usize) -> Self {
        let mut reader = Self { stream, byte: position / 8, window: 0, loaded: 0 };
        reader.refill();
        reader.consume(position as u32 % 8);
        reader
    }

    #[inline(always)]
    pub(crate) fn position(&self) -> usize {
        self.byte * 8 - self.loaded as usize
    }

    /// `None` once it is past the end.
    pub(crate) fn bits_left(&self) -> Option<usize> {
        (8 * self.stream.len()).checked_sub(self.position())
    }

    #[inline(always)]
    pub(crate) fn loaded(&self) -> u32 {
        self.loaded
    }

    /// Brings the loaded bits to at least 56.
    #[inline(always)]
    pub(crate) fn refill(&mut self) {
        let word = match self.stream.get(self.byte..self.byte + 8).and_then(<[u8]>::first_chunk) {
            Some(&bytes) => u64::from_be_bytes(bytes),
            None => {
                rarely();
                let rest = self.stream.get(self.byte..).unwrap_or_default();
                rest.iter().rfold(0, |word, &byte| word >> 8 | u64::from(byte) << 56)
            }
        };
        self.window |= word.wrapping_shr(self.loaded);
        self.byte += (63 - self.loaded as usize) / 8;
        self.loaded |= 56;
    }

    #[inline(always)]
    pub(crate) fn consume(&mut self, bits: u32) {
        (self.window, self.loaded) = (self.window.wrapping_shl(bits), self.loaded - bits);
    }

    /// Takes loaded bits, or none, as a number.
    #[inline(always)]
    pub(crate) fn take(&mut self, bits: u32) -> u64 {
        let value = (self.window >> 1).wrapping_shr(!bits);
        self.consume(bits);
        value
    }
}
