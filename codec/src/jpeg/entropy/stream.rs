//! A scan's coded bits, freed of stuffed bytes and restart markers so that reading needs no checks.

use super::huffman::MAX_SYMBOL_BITS;
use super::schedule::CHUNK_BLOCKS;
use crate::Error;
use crate::jpeg::header::Header;
use crate::jpeg::kernels::Kernels;
use crate::jpeg::markers::FIRST_RESTART;
use crate::scratch::Scratch;

/// Readable bytes after the stream: as much as one chunk can take, and a last load.
pub(super) const OVERRUN: usize = CHUNK_BLOCKS * 64 * MAX_SYMBOL_BITS / 8 + 64;

/// The memory behind a [`Stream`].
#[derive(Default)]
pub(super) struct StreamScratch {
    bytes: Scratch,
    starts: Scratch,
}

/// Positions in a stream count bits.
#[derive(Clone, Copy)]
pub(super) struct Stream<'a> {
    /// The stream and [`OVERRUN`] arbitrary bytes.
    padded: &'a [u8],
    /// The first byte of each restart interval that was found.
    starts: &'a [usize],
    /// The MCUs in each restart interval. A scan without restarts is one interval.
    pub(super) interval: usize,
}

impl StreamScratch {
    pub(super) fn held_bytes(&self) -> usize {
        self.bytes.held_bytes() + self.starts.held_bytes()
    }

    pub(super) fn memory_needed(header: &Header, mcus: usize) -> usize {
        header.scan.len()
            + OVERRUN
            + mcus.div_ceil(header.mcus_between_restarts(mcus)) * size_of::<usize>()
    }

    /// Copies the scan up to its end, or at least up to the bit `wanted`.
    pub(super) fn read(
        &mut self,
        header: &Header,
        mcus: usize,
        wanted: usize,
        kernels: Kernels,
    ) -> Result<Stream<'_>, Error> {
        let interval = header.mcus_between_restarts(mcus);
        let bytes = self.bytes.take(header.scan.len() + OVERRUN)?;
        let starts = self.starts.take(mcus.div_ceil(interval))?;
        let (len, found) = Stream::unstuff(header.scan, bytes, starts, wanted, kernels);
        Ok(Stream { padded: &bytes[..len + OVERRUN], starts: &starts[..found], interval })
    }
}

impl Stream<'_> {
    /// Copies a scan to `bytes` as [`StreamScratch::read`] does, and notes where restart intervals
    /// start. Returns how many bytes and how many starts it wrote.
    pub(super) fn unstuff(
        scan: &[u8],
        bytes: &mut [u8],
        starts: &mut [usize],
        wanted: usize,
        kernels: Kernels,
    ) -> (usize, usize) {
        let wanted = scan.len().min(wanted.div_ceil(8));
        let (mut rest, mut len, mut found) = (scan, 0, 1);
        starts[0] = 0;
        while len < wanted {
            let (read, written) = kernels.unstuff(rest, &mut bytes[len..], wanted - len);
            (rest, len) = (&rest[read..], len + written);
            let fill = rest.iter().take_while(|&&byte| byte == 0xFF).count();
            let next_restart = FIRST_RESTART + ((found - 1) % 8) as u8;
            match (fill, rest.get(fill)) {
                (_, None) => break,
                (0, Some(&byte)) => (bytes[len], len) = (byte, len + 1),
                (_, Some(0)) => (bytes[len], len) = (0xFF, len + 1),
                (_, Some(&marker)) if marker == next_restart && found < starts.len() => {
                    (starts[found], found) = (len, found + 1);
                }
                _ => break,
            }
            rest = &rest[fill + 1..];
        }
        (len, found)
    }

    /// The position after the last bit.
    pub(super) fn end(&self) -> usize {
        (self.padded.len() - OVERRUN) * 8
    }

    /// Where a restart interval starts, if its marker was found.
    pub(super) fn start_of(&self, interval: usize) -> Option<usize> {
        self.starts.get(interval).map(|byte| byte * 8)
    }

    pub(super) fn padded(&self) -> &[u8] {
        self.padded
    }

    /// At least 57 bits from `position` on, the first one highest.
    #[inline(always)]
    pub(super) fn window(&self, position: usize) -> u64 {
        let bytes = &self.padded[position / 8..position / 8 + 8];
        u64::from_be_bytes(infeed_simd::load(bytes)) << (position % 8)
    }
}
