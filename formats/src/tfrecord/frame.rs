//! A record's frame: `length: u64, checksum(length): u32, payload, checksum(payload): u32`,
//! all little-endian.

pub const HEADER: usize = 12;
pub const TRAILER: usize = 4;
/// The bytes that a record takes besides its payload.
pub const OVERHEAD: u64 = (HEADER + TRAILER) as u64;

/// CRC-32C, masked as TFRecords store it.
pub fn checksum(bytes: &[u8]) -> u32 {
    crc_fast::crc32_iscsi(bytes).rotate_right(15).wrapping_add(0xa282_ead8)
}

/// The payload of a whole frame, if both checksums hold and the payload's is `expected`.
pub fn payload(frame: &[u8], expected: u32) -> Option<&[u8]> {
    let (payload, trailer) = frame.get(HEADER..)?.split_last_chunk()?;
    let is_framed = Header::read(frame) == Some(Header::new(payload.len() as u64));
    (is_framed && *trailer == expected.to_le_bytes() && checksum(payload) == expected)
        .then_some(payload)
}

/// The first twelve bytes of a record, which may be damaged.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Header {
    /// The length that it claims for the payload.
    pub len: u64,
    checksum: u32,
}

impl Header {
    pub fn new(len: u64) -> Self {
        Self { len, checksum: checksum(&len.to_le_bytes()) }
    }

    /// The header at the start of `bytes`, if there are enough of them.
    pub fn read(bytes: &[u8]) -> Option<Self> {
        let (len, rest) = bytes.split_first_chunk()?;
        let checksum = u32::from_le_bytes(*rest.first_chunk()?);
        Some(Self { len: u64::from_le_bytes(*len), checksum })
    }

    pub fn to_bytes(self) -> [u8; HEADER] {
        let mut bytes = [0; HEADER];
        bytes[..8].copy_from_slice(&self.len.to_le_bytes());
        bytes[8..].copy_from_slice(&self.checksum.to_le_bytes());
        bytes
    }

    pub fn is_intact(self) -> bool {
        self == Self::new(self.len)
    }

    /// The true length, if at most one bit of the header has flipped.
    pub fn original_len(self) -> Option<u64> {
        if (Self::new(self.len).checksum ^ self.checksum).count_ones() <= 1 {
            return Some(self.len);
        }
        (0..64).map(|bit| self.len ^ (1 << bit)).find(|&len| Self { len, ..self }.is_intact())
    }
}
