//! The record in a chunk that has only one.

use std::borrow::Cow;
use std::cell::RefCell;
use std::io;

use zstd::bulk::Decompressor;

use super::chunk::{HEADER, Header, after, hash, parts};
use super::codec::{self, Records, read_varint};
use crate::span::{Flaw, Span};

thread_local! {
    /// Setting one up takes longer than a small record does.
    static ZSTD: RefCell<Decompressor<'static>> = RefCell::default();
}

pub fn damaged_chunk() -> Flaw {
    Flaw::Damaged("its chunk is damaged (bad hash)".into())
}

pub fn payload(span: Span, bytes: &[u8]) -> Result<Cow<'_, [u8]>, Flaw> {
    let read = |position, len| joined(span, bytes, position, len).ok_or_else(damaged_chunk);
    let header = read(span.start, HEADER as u64)?;
    let has_hash = |header: Header| header.data_hash as u32 == span.checksum();
    let header = match Header::parse(header.first_chunk().ok_or(Flaw::Moved)?) {
        Ok(header) if has_hash(header) && (header.records, header.decoded_len) == (1, span.len) => {
            header
        }
        // With no length, it was damaged when it was indexed.
        Err(claimed) if has_hash(claimed) || [0, claimed.decoded_len].contains(&span.len) => {
            return Err(damaged_chunk());
        }
        _ => return Err(Flaw::Moved),
    };
    let data = read(after(span.start, HEADER as u64), header.data_len)?;
    if hash(&data) != header.data_hash {
        return Err(damaged_chunk());
    }
    decode(data, header).map_err(|error| Flaw::Damaged(format!("its chunk is malformed ({error})")))
}

/// Some of a chunk's bytes, which are copied only if a block header lies among them.
fn joined(span: Span, bytes: &[u8], position: u64, len: u64) -> Option<Cow<'_, [u8]>> {
    if after(position, len) - span.start > bytes.len() as u64 {
        return None;
    }
    let within = |offset: u64| (offset - span.start) as usize;
    let mut parts = parts(position, len).map(|part| &bytes[within(part.start)..within(part.end)]);
    let first = parts.next().unwrap_or_default();
    if first.len() as u64 == len {
        return Some(first.into());
    }
    let mut whole = Vec::with_capacity(len as usize);
    [first].into_iter().chain(parts).for_each(|part| whole.extend_from_slice(part));
    Some(whole.into())
}

/// The two usual codecs need no stream, nor the part that repeats the record's length.
fn decode(data: Cow<[u8]>, header: Header) -> io::Result<Cow<[u8]>> {
    let (&codec, mut rest) = data.split_first().ok_or(io::ErrorKind::UnexpectedEof)?;
    let lens_len = read_varint(&mut rest)?;
    let mut values = rest.get(lens_len as usize..).ok_or(io::ErrorKind::UnexpectedEof)?;
    let record = match codec {
        codec::NONE => {
            let start = data.len() - values.len();
            match data {
                Cow::Borrowed(data) => Cow::Borrowed(&data[start..]),
                Cow::Owned(mut data) => {
                    data.drain(..start);
                    Cow::Owned(data)
                }
            }
        }
        codec::ZSTD => {
            read_varint(&mut values)?;
            let mut record = Vec::new();
            record.try_reserve_exact(header.decoded_len as usize)?;
            ZSTD.with_borrow_mut(|zstd| zstd.decompress_to_buffer(values, &mut record))?;
            Cow::Owned(record)
        }
        _ => Cow::Owned(Records::new(&*data, header)?.read(header.decoded_len)?),
    };
    match record.len() as u64 == header.decoded_len {
        true => Ok(record),
        false => Err(io::Error::other("its record is not as long as it says")),
    }
}
