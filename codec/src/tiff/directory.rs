//! The first directory of tags in a TIFF file, or in EXIF, which has the same structure.
//!
//! The library reads a directory only if it describes an image, and does not say where a value lies.

use tiff::tags::Tag;

#[derive(Clone, Copy)]
pub(crate) struct Directory<'a> {
    file: &'a [u8],
    is_big_endian: bool,
    /// The bytes of an offset: 4, or 8 in a BigTIFF.
    offset_len: usize,
    /// Where the entries start, and how many of them are in the file.
    start: usize,
    count: usize,
    pub(super) is_whole: bool,
}

/// The values of one tag.
#[derive(Clone, Copy)]
pub(crate) struct Values<'a> {
    pub(crate) bytes: &'a [u8],
    /// Where they lie in the file.
    pub(super) at: usize,
    pub(super) is_big_endian: bool,
    value_len: usize,
}

impl<'a> Directory<'a> {
    pub(crate) fn read(file: &'a [u8]) -> Option<Self> {
        let (is_big_endian, offset_len, count_len) = match file.first_chunk()? {
            b"II*\0" => (false, 4, 2),
            b"MM\0*" => (true, 4, 2),
            b"II+\0" => (false, 8, 8),
            b"MM\0+" => (true, 8, 8),
            _ => return None,
        };
        let empty = Self { file, is_big_endian, offset_len, start: 0, count: 0, is_whole: false };
        let at = empty.integer_at(offset_len, offset_len)?;
        let (stated, start) = (empty.integer_at(at, count_len)?, at + count_len);
        let count = stated.min((file.len() - start) / empty.entry_len());
        Some(Self { start, count, is_whole: count == stated, ..empty })
    }

    /// A tag, a type, a count, and the values or their offset.
    fn entry_len(&self) -> usize {
        4 + 2 * self.offset_len
    }

    fn integer_at(&self, at: usize, len: usize) -> Option<usize> {
        integer(self.file.get(at..)?.get(..len)?, self.is_big_endian).try_into().ok()
    }

    /// Of repeated tags the last counts, as it does in the library.
    fn entry(&self, tag: Tag) -> Option<usize> {
        let mut entries = (0..self.count).map(|index| self.start + index * self.entry_len());
        entries.rfind(|&entry| self.integer_at(entry, 2) == Some(tag.to_u16().into()))
    }

    pub(super) fn has(&self, tag: Tag) -> bool {
        self.entry(tag).is_some()
    }

    /// `None` also if the values are floats, or lie outside the file.
    pub(crate) fn find(&self, tag: Tag) -> Option<Values<'a>> {
        let entry = self.entry(tag)?;
        let count = self.integer_at(entry + 4, self.offset_len)?;
        let (value_len, count) = match self.integer_at(entry + 2, 2)? {
            1 | 2 | 6 | 7 => (1, count),
            3 | 8 => (2, count),
            4 | 9 | 13 => (4, count),
            // A fraction counts as two values.
            5 | 10 => (4, count.checked_mul(2)?),
            16..=18 => (8, count),
            _ => return None,
        };
        let (len, mut at) = (count.checked_mul(value_len)?, entry + 4 + self.offset_len);
        if len > self.offset_len {
            at = self.integer_at(at, self.offset_len)?;
        }
        let bytes = self.file.get(at..)?.get(..len)?;
        Some(Values { bytes, at, is_big_endian: self.is_big_endian, value_len })
    }

    /// The tag's first value.
    pub(crate) fn number(&self, tag: Tag) -> Option<u64> {
        self.find(tag)?.get(0)
    }
}

impl Values<'_> {
    pub(super) fn len(self) -> usize {
        self.bytes.len() / self.value_len
    }

    pub(super) fn get(self, index: usize) -> Option<u64> {
        let bytes = self.bytes.chunks_exact(self.value_len).nth(index)?;
        Some(integer(bytes, self.is_big_endian))
    }

    pub(super) fn iter(self) -> impl Iterator<Item = u64> {
        (0..).map_while(move |index| self.get(index))
    }
}

fn integer(bytes: &[u8], is_big_endian: bool) -> u64 {
    let push = |value: u64, &byte: &u8| value << 8 | u64::from(byte);
    if is_big_endian { bytes.iter().fold(0, push) } else { bytes.iter().rfold(0, push) }
}
