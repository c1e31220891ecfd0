//! Packed lists of varints, a word at a time.
//!
//! A varint holds seven bits in each byte, and only its last byte has the top bit clear. So the top
//! bits alone say whether a list is well formed, how long it is, and where each number starts.

use std::ops::ControlFlow;

use super::wire::{CUT_SHORT, Malformed, TOO_LONG};

const TOP_BITS: u64 = 0x8080_8080_8080_8080;
/// The most bytes that a varint may have.
const LONGEST: u32 = 10;
/// The bytes that are decoded at a time: one for each bit of a word.
const BLOCK: usize = 64;
/// A block, and room to read a whole varint from its last byte.
type Window = [u8; BLOCK + 16];

/// The top bit of each byte that ends a varint.
#[inline]
fn ends_in(word: [u8; 8]) -> u64 {
    !u64::from_le_bytes(word) & TOP_BITS
}

/// Fails as reading the numbers one by one would.
pub fn check(packed: &[u8]) -> Result<(), Malformed> {
    // Ten bytes with no end cover one of these words, and small numbers never do.
    let has_no_end = |&word| !u32::from_le_bytes(word) & TOP_BITS as u32 == 0;
    let has_large = packed.as_chunks().0.iter().fold(false, |any, word| any | has_no_end(word));
    match packed.last() {
        _ if has_large && has_overlong(packed) => Err(TOO_LONG),
        Some(0x80..) => Err(CUT_SHORT),
        _ => Ok(()),
    }
}

fn has_overlong(packed: &[u8]) -> bool {
    let (words, rest) = packed.as_chunks();
    let mut last = [0; 8];
    last[..rest.len()].copy_from_slice(rest);
    // The bytes of the varint that the words so far leave unfinished.
    let mut unfinished = 0;
    let mut fits = |word| {
        let ends = ends_in(word);
        let length = unfinished + ends.trailing_zeros() / 8;
        unfinished = if ends == 0 { length } else { ends.leading_zeros() / 8 };
        length < LONGEST
    };
    !(words.iter().all(|&word| fits(word)) && fits(last))
}

/// The length of a list that has passed [`check`].
pub fn count(packed: &[u8]) -> usize {
    // Sums that fit a byte are taken in vectors of bytes.
    let ends = |bytes: &[u8]| usize::from(bytes.iter().map(|byte| !byte >> 7).sum::<u8>());
    let (blocks, rest) = packed.as_chunks::<BLOCK>();
    blocks.iter().map(|block| ends(block)).sum::<usize>() + ends(rest)
}

/// Calls `visit` with the numbers of a list that has passed [`check`], some at a time.
pub fn decode<B>(
    mut packed: &[u8],
    visit: &mut impl FnMut(&[i64]) -> ControlFlow<B>,
) -> ControlFlow<B> {
    let mut numbers = [0; BLOCK];
    while !packed.is_empty() {
        let (count, used) = match packed.first_chunk() {
            Some(window) => decode_block(window, &mut numbers),
            None => {
                let mut window = [0x80; size_of::<Window>()];
                window[..packed.len()].copy_from_slice(packed);
                decode_block(&window, &mut numbers)
            }
        };
        assert!(count > 0, "the list was checked");
        visit(&numbers[..count])?;
        packed = &packed[used..];
    }
    ControlFlow::Continue(())
}

/// Decodes the varints that end within the block, and returns their count and their bytes.
///
/// All the ends are found first, so no number waits for the one before it, and no branch depends on
/// a length below nine bytes.
fn decode_block(window: &Window, numbers: &mut [i64; BLOCK]) -> (usize, usize) {
    /// Multiplying by this moves the top bits of a word's bytes into its top byte.
    const GATHER: u64 = 0x0002_0408_1020_4081;
    let words = window[..BLOCK].as_chunks().0.iter().rev();
    let mut ends =
        words.fold(0, |ends, &word| ends << 8 | ends_in(word).wrapping_mul(GATHER) >> 56);
    let (mut count, mut start) = (0, 0);
    while ends != 0 {
        // Both are below `BLOCK` already; the remainders spare the checks of bounds.
        let bytes = window[start % BLOCK..].first_chunk().expect("the window has room");
        numbers[count % BLOCK] = decode_one(bytes) as i64;
        (count, start) = (count + 1, ends.trailing_zeros() as usize + 1);
        ends &= ends - 1;
    }
    (count, start)
}

#[inline]
fn decode_one(&[first @ .., ninth, tenth]: &[u8; LONGEST as usize]) -> u64 {
    let ends = ends_in(first);
    let bytes = u64::from_le_bytes(first) & (ends ^ ends.wrapping_sub(1));
    // Closes the gaps between the groups of seven bits: in pairs, in fours, then all eight.
    let pairs = bytes & 0x007f_007f_007f_007f | (bytes & 0x7f00_7f00_7f00_7f00) >> 1;
    let fours = pairs & 0x0000_3fff_0000_3fff | (pairs & 0x3fff_0000_3fff_0000) >> 2;
    let low = fours & 0xffff_ffff | fours >> 32 << 28;
    if ends == 0 { low | top_byte(ninth, tenth) } else { low }
}

#[cold]
fn top_byte(ninth: u8, tenth: u8) -> u64 {
    u64::from(if ninth < 0x80 { ninth } else { ninth & 0x7f | tenth << 7 }) << 56
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::super::wire::{Encoding, Value};
    use super::*;

    fn assert_reads_as_one_by_one(packed: &[u8]) {
        let expected: Result<Vec<_>, _> = Value::Bytes(packed).numbers(Encoding::Varint).collect();
        let found = check(packed).map(|()| {
            let mut all = Vec::new();
            let _ = decode(packed, &mut |numbers| {
                all.extend(numbers.iter().map(|&number| number as u64));
                ControlFlow::<()>::Continue(())
            });
            assert_eq!(count(packed), all.len());
            all
        });
        assert_eq!(found, expected, "{packed:?}");
    }

    #[test]
    fn every_length_of_varint_reads_at_every_place() {
        for (before, length) in (0..150).flat_map(|at| (0..20).map(move |length| (at, length))) {
            let unfinished = [vec![1; before], vec![0xd5; length]].concat();
            for after in [0, 1, 90] {
                assert_reads_as_one_by_one(&[&unfinished[..], &vec![0x7f; after]].concat());
            }
        }
    }

    /// Any bits, in up to `longest` bytes, so also more bytes than the number needs.
    fn varint(longest: usize) -> impl Strategy<Value = Vec<u8>> {
        (vec(0x80..=0xff_u8, 0..longest), 0..0x80_u8)
            .prop_map(|(most, last)| [most, vec![last]].concat())
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(0), failure_persistence: None, ..ProptestConfig::default()
        })]

        #[test]
        fn any_list_reads_as_one_by_one(
            varints in (1..12_usize).prop_flat_map(|longest| vec(varint(longest), 0..120)),
            cut: prop::sample::Index,
        ) {
            let packed = varints.concat();
            assert_reads_as_one_by_one(&packed);
            assert_reads_as_one_by_one(&packed[..cut.index(packed.len() + 1)]);
        }
    }
}
