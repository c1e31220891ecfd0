//! Riegeli's chunks, and the block header that interrupts them at every 64 KiB of the file.

use std::io::{self, Read};
use std::ops::Range;

use highway::{HighwayHash, HighwayHasher, Key};

use crate::lookahead::Lookahead;

pub const BLOCK: u64 = 1 << 16;
pub const BLOCK_HEADER: u64 = 24;
pub const HEADER: usize = 40;
/// The chunk that every file starts with ends here.
pub const SIGNATURE_END: u64 = BLOCK_HEADER + HEADER as u64;

pub const SIGNATURE: u8 = b's';
pub const PADDING: u8 = b'p';
pub const RECORDS: u8 = b'r';
pub const TRANSPOSED: u8 = b't';

pub fn hasher() -> HighwayHasher {
    let [first, second] = [*b"Riegeli/", *b"records\n"].map(u64::from_le_bytes);
    HighwayHasher::new(Key([first, second, first, second]))
}

pub fn hash(bytes: &[u8]) -> u64 {
    hasher().hash64(bytes)
}

/// Words, after the hash of them all.
pub fn hashed(words: &[u64]) -> Vec<u8> {
    let bytes: Vec<_> = words.iter().flat_map(|word| word.to_le_bytes()).collect();
    [&hash(&bytes).to_le_bytes(), &bytes[..]].concat()
}

/// Whether a file starts as all do, but for a damaged byte or two.
pub fn has_signature(head: &[u8]) -> bool {
    let signature = [hashed(&[0, SIGNATURE_END]), Header::of(SIGNATURE, &[], 0, 0).to_bytes()];
    let same = signature.iter().flatten().zip(head).filter(|(ours, theirs)| ours == theirs);
    same.count() as u64 + 2 >= SIGNATURE_END
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Header {
    pub data_len: u64,
    pub data_hash: u64,
    pub kind: u8,
    pub records: u64,
    /// The lengths of its records together.
    pub decoded_len: u64,
}

impl Header {
    pub fn of(kind: u8, data: &[u8], records: u64, decoded_len: u64) -> Self {
        Self { data_len: data.len() as u64, data_hash: hash(data), kind, records, decoded_len }
    }

    /// An error, with what it claims, if its own hash does not hold.
    pub fn parse(bytes: &[u8; HEADER]) -> Result<Self, Self> {
        let word = |index: usize| u64::from_le_bytes(bytes.as_chunks().0[index]);
        let (kind, records) = (word(3) as u8, word(3) >> 8);
        let header =
            Self { data_len: word(1), data_hash: word(2), kind, records, decoded_len: word(4) };
        if hash(&bytes[8..]) == word(0) { Ok(header) } else { Err(header) }
    }

    pub fn to_bytes(self) -> Vec<u8> {
        let kind_and_records = self.records << 8 | u64::from(self.kind);
        hashed(&[self.data_len, self.data_hash, kind_and_records, self.decoded_len])
    }

    /// Where the chunk that starts here ends. It is padded to a byte for each record, and never
    /// ends within or just after a block header.
    pub fn end(self, start: u64) -> u64 {
        let least = start.saturating_add(self.records);
        let least = match least % BLOCK {
            within @ 1..=BLOCK_HEADER => least - within + BLOCK_HEADER + 1,
            _ => least,
        };
        after(start, self.data_len.saturating_add(HEADER as u64)).max(least)
    }
}

/// The position that is `len` bytes of a chunk further on.
pub fn after(position: u64, len: u64) -> u64 {
    let in_this_block = position.wrapping_neg() % BLOCK;
    let headers = len.saturating_sub(in_this_block).div_ceil(BLOCK - BLOCK_HEADER);
    position.saturating_add(len).saturating_add(headers * BLOCK_HEADER)
}

/// The parts of the file that hold `len` bytes of a chunk, from `position` on.
pub fn parts(mut position: u64, mut len: u64) -> impl Iterator<Item = Range<u64>> {
    std::iter::from_fn(move || {
        let start = position + if position.is_multiple_of(BLOCK) { BLOCK_HEADER } else { 0 };
        let taken = len.min(BLOCK - start % BLOCK);
        (position, len) = (start + taken, len - taken);
        (taken > 0).then_some(start..position)
    })
}

/// Reads the bytes of a chunk from a file, without the block headers among them.
pub struct ChunkBytes<'a, 'f> {
    pub file: &'a mut Lookahead<'f>,
    pub position: u64,
    pub left: u64,
    /// How much to read from the file at a time.
    pub ahead: usize,
}

impl<'a, 'f> ChunkBytes<'a, 'f> {
    /// The data of the chunk at `start`.
    pub fn data(file: &'a mut Lookahead<'f>, start: u64, header: Header) -> Self {
        let (position, left) = (after(start, HEADER as u64), header.data_len);
        Self { file, position, left, ahead: 4 * BLOCK as usize }
    }

    /// Whether all that is left has this hash.
    pub fn has_hash(mut self, expected: u64) -> io::Result<bool> {
        let mut hasher = hasher();
        io::copy(&mut self, &mut hasher)?;
        Ok(hasher.finalize64() == expected)
    }
}

impl Read for ChunkBytes<'_, '_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let wanted = self.left.min(buffer.len() as u64);
        let Some(part) = parts(self.position, wanted).next() else { return Ok(0) };
        let mut bytes = self.file.bytes_at(part.start, 1, self.ahead)?;
        let len = bytes.read(&mut buffer[..(part.end - part.start) as usize])?;
        (self.position, self.left) = (part.start + len as u64, self.left - len as u64);
        Ok(len)
    }
}

/// The header at `start`, if it is whole and intact.
pub fn read_header(file: &mut Lookahead, start: u64, ahead: usize) -> io::Result<Option<Header>> {
    let mut bytes = Vec::with_capacity(HEADER);
    ChunkBytes { file, position: start, left: HEADER as u64, ahead }.read_to_end(&mut bytes)?;
    Ok(bytes.first_chunk().and_then(|bytes| Header::parse(bytes).ok()))
}
