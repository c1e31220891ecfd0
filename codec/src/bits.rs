//! Reads one stream, with as little as possible between one look-up and the next.

use super::lockstep::rarely;

pub(super) struct Reader<'a> {
    /// Zeros follow its last whole load.
    stream: &'a [u8],
    /// The first byte that is not yet counted as loaded.
    byte: usize,
    /// The next bits, highest first. Users leave enough of them loaded for a look-up, so a refill
    /// can run while that look-up does.
    pub(super) window: u64,
    loaded: u32,
}

impl<'a> Reader<'a> {
    #[inline(always)]
    pub(super) fn new(stream: &'a [u8], position: usize) -> Self {
        let mut reader = Self { stream, byte: position / 8, window: 0, loaded: 0 };
        reader.refill();
        reader.consume(position as u32 % 8);
        reader
    }

    #[inline(always)]
    pub(super) fn position(&self) -> usize {
        self.byte * 8 - self.loaded as usize
    }

    /// Brings the loaded bits to at least 56.
    #[inline(always)]
    pub(super) fn refill(&mut self) {
        match self.stream.get(self.byte..self.byte + 8).and_then(<[u8]>::first_chunk) {
            Some(&bytes) => self.window |= u64::from_be_bytes(bytes).wrapping_shr(self.loaded),
            None => rarely(),
        }
        self.byte += (63 - self.loaded as usize) / 8;
        self.loaded |= 56;
    }

    #[inline(always)]
    pub(super) fn consume(&mut self, bits: u32) {
        (self.window, self.loaded) = (self.window.wrapping_shl(bits), self.loaded - bits);
    }

    /// Takes loaded bits, or none, as a number.
    #[inline(always)]
    pub(super) fn take(&mut self, bits: u32) -> u64 {
        let value = (self.window >> 1).wrapping_shr(!bits);
        self.consume(bits);
        value
    }
}
