//! The list of chunks at a file's end, and the postscript that says where it is.
//!
//! ```text
//! Postscript { footer_offset = 1; magic = 2 }                      three times
//! Metadata   { { version = 1; chunks = 2; records = 3; writer_options = 4 } = 1 }
//! Entry      { chunk_offset = 1; decoded_len = 2; records = 3 }    for each chunk
//! ```

use std::io;

use super::chunk::{BLOCK, ChunkBytes, RECORDS, read_header};
use super::codec::Records;
use crate::lookahead::Lookahead;
use crate::proto::builder::{put_bytes, put_number};
use crate::proto::wire;

const MAGIC: u64 = 0x7193_0e70_4fda_e05e;
const VERSION: u64 = 1;
/// No message here comes near this length.
const LONGEST_MESSAGE: u64 = 4096;
/// Grain looks here for the group size.
const WRITER_OPTIONS: &[u8] = b"group_size:1,uncompressed";

/// What the footer says of a chunk.
#[derive(Clone, Copy)]
pub struct Entry {
    pub start: u64,
    pub decoded_len: u64,
    pub records: u64,
}

/// Where the footer starts, if the postscript is there and intact.
pub fn find(file: &mut Lookahead) -> io::Result<Option<u64>> {
    let Some(start) = file.len.checked_sub(BLOCK) else { return Ok(None) };
    let postscript = messages(file, start, 1)?.and_then(|mut all| all.pop());
    let postscript = postscript.filter(|it| number(it, 2) == Some(MAGIC));
    Ok(postscript.and_then(|it| number(&it, 1)).filter(|&footer| footer < start))
}

/// The entries of the footer at `start`, if that is one and is intact.
pub fn read(file: &mut Lookahead, start: u64) -> io::Result<Option<Vec<Entry>>> {
    let entries = |messages: Vec<Vec<u8>>| {
        let (metadata, entries) = messages.split_first()?;
        let metadata = wire::nested(metadata, 1).last()?;
        let chunks = number(metadata, 2).unwrap_or(0);
        ((number(metadata, 1)?, chunks) == (VERSION, entries.len() as u64)).then_some(())?;
        let entry = |message: &Vec<u8>| {
            let [start, decoded_len, records] = [1, 2, 3].map(|field| number(message, field));
            Some(Entry { start: start?, decoded_len: decoded_len?, records: records? })
        };
        entries.iter().map(entry).collect()
    };
    Ok(messages(file, start, usize::MAX)?.and_then(entries))
}

/// The first records of the chunk at `start`, if it is intact and they are all short.
fn messages(file: &mut Lookahead, start: u64, most: usize) -> io::Result<Option<Vec<Vec<u8>>>> {
    let header = read_header(file, start, 256)?;
    let Some(header) = header.filter(|it| it.kind == RECORDS && it.end(start) <= file.len) else {
        return Ok(None);
    };
    if !ChunkBytes::data(file, start, header).has_hash(header.data_hash)? {
        return Ok(None);
    }
    let read = |mut records: Records| {
        let lens = std::mem::take(&mut records.lens).into_iter().take(most);
        lens.map(|len| (len <= LONGEST_MESSAGE).then(|| records.read(len).ok())?).collect()
    };
    Ok(Records::new(ChunkBytes::data(file, start, header), header).ok().and_then(read))
}

fn number(message: &[u8], field: u32) -> Option<u64> {
    wire::values(message, field).last()?.varint().ok()
}

/// The footer's records, for chunks of one record each.
pub fn encode(entries: &[Entry]) -> Vec<Vec<u8>> {
    let mut inner = message(&[VERSION, entries.len() as u64, entries.len() as u64]);
    put_bytes(&mut inner, 4, WRITER_OPTIONS);
    let mut metadata = Vec::new();
    put_bytes(&mut metadata, 1, &inner);
    let entries = entries.iter().map(|it| message(&[it.start, it.decoded_len, it.records]));
    [metadata].into_iter().chain(entries).collect()
}

pub fn encode_postscript(footer_start: u64) -> Vec<Vec<u8>> {
    vec![message(&[footer_start, MAGIC]); 3]
}

/// Numbers as the fields from 1 on.
fn message(numbers: &[u64]) -> Vec<u8> {
    let mut out = Vec::new();
    (1..).zip(numbers).for_each(|(field, &number)| put_number(&mut out, field, number));
    out
}
