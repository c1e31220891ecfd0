//! The data of a chunk of records, as a stream.
//!
//! It is a byte for the codec, the length of the next part, the records' lengths, and the records.
//! Unless the codec is none, each of those two parts is its plain length and then its compressed
//! bytes. All lengths are varints.

use std::io::{self, Read};

use super::chunk::Header;

pub const NONE: u8 = 0;
pub const ZSTD: u8 = b'z';
const BROTLI: u8 = b'b';
const SNAPPY: u8 = b's';

/// Snappy cannot make more of a byte.
const MOST_SNAPPY_RATIO: usize = 32;

/// The records of a chunk whose hash holds.
pub struct Records<'a> {
    pub lens: Vec<u64>,
    values: Box<dyn Read + 'a>,
}

impl<'a> Records<'a> {
    pub fn new(mut data: impl Read + 'a, header: Header) -> io::Result<Self> {
        let mut codec = [0];
        data.read_exact(&mut codec)?;
        let stored_len = read_varint(&mut data)?;
        let mut stored = data.by_ref().take(stored_len);
        let mut plain = io::BufReader::new(decompress(codec[0], &mut stored)?);
        let lens = (0..header.records).map(|_| read_varint(&mut plain));
        let lens = lens.collect::<io::Result<Vec<_>>>()?;
        drop(plain);
        io::copy(&mut stored, &mut io::sink())?;
        if lens.iter().try_fold(0u64, |sum, &len| sum.checked_add(len)) != Some(header.decoded_len)
        {
            return Err(malformed("its records' lengths do not add up"));
        }
        Ok(Self { lens, values: decompress(codec[0], data)? })
    }

    /// The next record, which has this length. Memory is taken only for bytes that are really there.
    pub fn read(&mut self, len: u64) -> io::Result<Vec<u8>> {
        let mut record = Vec::new();
        if self.values.by_ref().take(len).read_to_end(&mut record)? as u64 != len {
            return Err(malformed("it ends within a record"));
        }
        Ok(record)
    }
}

fn decompress<'a>(codec: u8, mut part: impl Read + 'a) -> io::Result<Box<dyn Read + 'a>> {
    if codec == NONE {
        return Ok(Box::new(part));
    }
    read_varint(&mut part)?;
    Ok(match codec {
        ZSTD => {
            let mut decoder = zstd::Decoder::new(part)?;
            // Writers may choose any window, and only as much of it is touched as the chunk fills.
            decoder.window_log_max(31)?;
            Box::new(decoder)
        }
        BROTLI => Box::new(brotli_decompressor::Decompressor::new(part, 4096)),
        SNAPPY => {
            let mut stored = Vec::new();
            part.read_to_end(&mut stored)?;
            if snap::raw::decompress_len(&stored)? > MOST_SNAPPY_RATIO * stored.len() {
                return Err(malformed("it claims an impossible length"));
            }
            Box::new(io::Cursor::new(snap::raw::Decoder::new().decompress_vec(&stored)?))
        }
        _ => return Err(malformed("its codec is none of zstd, Brotli and Snappy")),
    })
}

pub fn read_varint(bytes: &mut impl Read) -> io::Result<u64> {
    let (mut number, mut byte) = (0, [0]);
    for shift in (0..64).step_by(7) {
        bytes.read_exact(&mut byte)?;
        number |= u64::from(byte[0] & 0x7f) << shift;
        if byte[0] < 0x80 {
            return Ok(number);
        }
    }
    Err(malformed("a length is too long"))
}

fn malformed(cause: &str) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, cause)
}
