//! Coefficients to Huffman codes, with no branch that depends on the picture but the rarest.

use crate::jpeg::block::ZIGZAG;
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
        bytes[self.len..][..8].copy_from_slice(&top.to_be_bytes());
        self.len += self.pending as usize / 8;
        self.pending %= 8;
    }
}

impl ScanWriter {
    /// It must be drained after every `blocks` blocks.
    pub(super) fn new(blocks: usize) -> Self {
        Self { bytes: vec![0; blocks * MOST_BYTES_PER_BLOCK], cursor: Cursor::default() }
    }

    /// The block is in row-major order, with its DC as the difference from the last.
    #[inline(always)]
    pub(super) fn write_block(&mut self, block: &[i32; 64], Codes([dc, ac]): &Codes) {
        // Each value's size in bits, with those bits above it; zero only for a zero.
        let mut packed = [0; 64];
        for (packed, &value) in packed.iter_mut().zip(block) {
            let size = (((value.abs() as f32).to_bits() >> 23) as i32 - 126).max(0);
            *packed = (((value + (value >> 31)) & ((1 << size) - 1)) << 16 | size) as u32;
        }
        let (mut found, mut count) = ([0; 64], 0);
        for (position, &at) in ZIGZAG.iter().enumerate().skip(1) {
            found[count % 64] = packed[at] | (position as u32) << 8;
            count += usize::from(packed[at] != 0);
        }

        let (mut cursor, mut next) = (self.cursor, 1);
        cursor.put(dc[packed[0] as usize & 15], packed[0] >> 16, &mut self.bytes);
        for &entry in &found[..count] {
            let position = entry as usize >> 8 & 63;
            let mut zeros = position - next;
            while zeros >= 16 {
                cursor.put(ac[SIXTEEN_ZEROS], 0, &mut self.bytes);
                zeros -= 16;
            }
            cursor.put(ac[zeros << 4 | entry as usize & 15], entry >> 16, &mut self.bytes);
            next = position + 1;
        }
        if next < 64 {
            cursor.put(ac[END_OF_BLOCK], 0, &mut self.bytes);
        }
        self.cursor = cursor;
    }

    /// Moves the whole bytes so far to the file, with a zero after each `FF`.
    pub(super) fn drain(&mut self, file: &mut Vec<u8>) {
        let len = std::mem::take(&mut self.cursor.len);
        for run in self.bytes[..len].split_inclusive(|&byte| byte == 0xFF) {
            file.extend_from_slice(run);
            file.extend(run.ends_with(&[0xFF]).then_some(0));
        }
    }

    /// Fills up the last byte with ones.
    pub(super) fn finish(mut self, file: &mut Vec<u8>) {
        self.cursor.put((0x7F, 7), 0, &mut self.bytes);
        self.drain(file);
    }
}
