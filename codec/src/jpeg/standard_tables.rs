//! The Huffman tables of ITU-T T.81, annex K, which motion-JPEG frames use without storing them.

/// Sixteen counts and the symbols, by class (DC, AC) and slot (luma, chroma).
pub(super) const STANDARD_TABLES: [[&[u8]; 2]; 2] =
    [[&DC_LUMA, &DC_CHROMA], [&AC_LUMA, &AC_CHROMA]];

const DC_LUMA: [u8; 28] =
    [0, 1, 5, 1, 1, 1, 1, 1, 1, 0, 0, 0, 0, 0, 0, 0, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11];

const DC_CHROMA: [u8; 28] =
    [0, 3, 1, 1, 1, 1, 1, 1, 1, 1, 1, 0, 0, 0, 0, 0, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11];

const AC_LUMA: [u8; 178] = with_the_other_symbols(&[
    0, 2, 1, 3, 3, 2, 4, 3, 5, 5, 4, 4, 0, 0, 1, 125, 0x01, 0x02, 0x03, 0x00, 0x04, 0x11, 0x05,
    0x12, 0x21, 0x31, 0x41, 0x06, 0x13, 0x51, 0x61, 0x07, 0x22, 0x71, 0x14, 0x32, 0x81, 0x91, 0xA1,
    0x08, 0x23, 0x42, 0xB1, 0xC1, 0x15, 0x52, 0xD1, 0xF0, 0x24, 0x33, 0x62, 0x72, 0x82,
]);

const AC_CHROMA: [u8; 178] = with_the_other_symbols(&[
    0, 2, 1, 2, 4, 4, 3, 4, 7, 5, 4, 4, 0, 1, 2, 119, 0x00, 0x01, 0x02, 0x03, 0x11, 0x04, 0x05,
    0x21, 0x31, 0x06, 0x12, 0x41, 0x51, 0x07, 0x61, 0x71, 0x13, 0x22, 0x32, 0x81, 0x08, 0x14, 0x42,
    0x91, 0xA1, 0xB1, 0xC1, 0x09, 0x23, 0x33, 0x52, 0xF0, 0x15, 0x62, 0x72, 0xD1, 0x0A, 0x16, 0x24,
    0x34, 0xE1, 0x25, 0xF1,
]);

/// The symbols with 16-bit codes are all that remain, in ascending order.
const fn with_the_other_symbols(start: &[u8]) -> [u8; 178] {
    let (mut table, mut listed, mut len) = ([0; 178], [false; 256], 0);
    while len < start.len() {
        table[len] = start[len];
        listed[start[len] as usize] |= len >= 16;
        len += 1;
    }
    let mut symbol = 0;
    while len < table.len() {
        if !listed[symbol] && matches!(symbol % 16, 1..=10) {
            table[len] = symbol as u8;
            len += 1;
        }
        symbol += 1;
    }
    table
}
