//! A record's frame: `length: u64, checksum(length): u32, payload, checksum(payload): u32`,
//! all little-endian.

use crate::span::{Flaw, Span};

pub const HEADER: usize = 12;
pub const TRAILER: usize = 4;
/// The bytes that a record takes besides its payload.
pub const OVERHEAD: u64 = (HEADER + TRAILER) as u64;

/// CRC-32C, masked as TFRecords store it.
pub fn checksum(bytes: &[u8]) -> u32 {
    crc_fast::crc32_iscsi(bytes).rotate_right(15).wrapping_add(0xa282_ead8)
}

/// The payload of a whole frame, if both checksums hold and the payload's is the span's.
#[inline]
pub fn payload(span: Span, frame: &[u8]) -> Result<&[u8], Flaw> {
    let body = frame.get(HEADER..).and_then(<[u8]>::split_last_chunk);
    let ((payload, trailer), header) = body.zip(Header::read(frame)).ok_or(Flaw::Moved)?;
    let stored = u32::from_le_bytes(*trailer);
    let damaged = |part| Err(Flaw::Damaged(format!("the {part} is damaged (bad CRC)")));
    if header != Header::new(payload.len() as u64) {
        let is_in_place = header.original_len() == Some(payload.len() as u64);
        if is_in_place { damaged("length field") } else { Err(Flaw::Moved) }
    } else if checksum(payload) != stored {
        damaged("payload")
    } else if stored != span.checksum() {
        Err(Flaw::Moved)
    } else {
        Ok(payload)
    }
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
