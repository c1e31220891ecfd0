//! Coefficients to Huffman codes, with no branch that depends on the picture but the rarest.

use std::mem::{replace, take};

use super::transform::{Group, size_and_bits};
use crate::jpeg::standard_tables::STANDARD_TABLES;

/// 64 codes of 16 bits with 11 more each, and room for a whole word after them.
const MOST_BYTES_PER_BLOCK: usize = 256;
const END_OF_BLOCK: usize = 0x00;
const SIXTEEN_ZEROS: usize = 0xF0;

/// For DC and AC, and for each symbol: its code, shifted up to make room for the value's bits, and
/// the length of both.
pub(super) struct Codes([[(u32, u32); 256]; 2]);

impl Codes {
    pub(super) fn standard(slot: usize) -> Self {
        Self(STANDARD_TABLES.map(|tables| {
            let (counts, symbols) = tables[slot].split_at(16);
            let (mut codes, mut symbols, mut code) = ([(0, 0); 256], symbols.iter(), 0);
            for (len, &count) in (1..).zip(counts) {
                for &symbol in symbols.by_ref().take(count.into()) {
                    let size = u32::from(symbol & 15);
                    codes[usize::from(symbol)] = (code << size, len + size);
                    code += 1;
                }
                code <<= 1;
            }
            codes
        }))
    }
}

pub(super) struct ScanWriter {
    /// Not yet stuffed.
    bytes: Vec<u8>,
    cursor: Cursor,
}

#[derive(Clone, Copy, Default)]
struct Cursor {
    len: usize,
    /// Its lowest `pending` bits are not in `len` yet.
    word: u64,
    pending: u32,
}

impl Cursor {
    #[inline(always)]
    fn put(&mut self, (code, len): (u32, u32), bits: u32, bytes: &mut [u8]) {
        self.word = self.word << len | u64::from(code | bits);
        self.pending += len;
        let top = self.word << (64 - self.pending);
        bytes[self.len..self.len + 8].copy_from_slice(&top.to_be_bytes());
        self.len += self.pending as usize / 8;
        self.pending %= 8;
    }
}

impl ScanWriter {
    /// It must be drained after every `blocks` blocks.
    pub(super) fn new(blocks: usize) -> Self {
        Self { bytes: vec![0; blocks * MOST_BYTES_PER_BLOCK], cursor: Cursor::default() }
    }

    /// Writes one block of a group. `last_dc` is its component's.
    #[inline(always)]
    pub(super) fn write_block(
        &mut self,
        group: &Group,
        block: usize,
        last_dc: &mut i32,
        Codes([dc, ac]): &Codes,
    ) {
        let difference = size_and_bits(group.dc[block] - replace(last_dc, group.dc[block]));
        let (mut cursor, mut next, mut left) = (self.cursor, 1, group.nonzero(block));
        let bytes = &mut self.bytes[..];
        cursor.put(dc[difference as usize & 15], difference >> 16, bytes);
        while left != 0 {
            let position = left.trailing_zeros() as usize;
            let (value, mut zeros) = (group.ac[position][block], position - next);
            while zeros >= 16 {
                cursor.put(ac[SIXTEEN_ZEROS], 0, bytes);
                zeros -= 16;
            }
            cursor.put(ac[zeros << 4 | value as usize & 15], value >> 16, bytes);
            (next, left) = (position + 1, left & (left - 1));
        }
        if next < 64 {
            cursor.put(ac[END_OF_BLOCK], 0, bytes);
        }
        self.cursor = cursor;
    }

    /// Moves the whole bytes so far to the file, with a zero after each `FF`.
    pub(super) fn drain(&mut self, file: &mut Vec<u8>) {
        let (bytes, mut start) = (&self.bytes[..take(&mut self.cursor.len)], 0);
        for at in memchr::memchr_iter(0xFF, bytes) {
            file.extend_from_slice(&bytes[replace(&mut start, at + 1)..=at]);
            file.push(0);
        }
        file.extend_from_slice(&bytes[start..]);
    }

    /// Fills up the last byte with ones.
    pub(super) fn finish(mut self, file: &mut Vec<u8>) {
        self.cursor.put((0x7F, 7), 0, &mut self.bytes);
        self.drain(file);
    }
}
