//! The chunks of a WebP file.

pub(crate) struct Chunk<'a> {
    pub(crate) kind: &'a [u8; 4],
    /// Where its data starts in the file.
    pub(crate) start: usize,
    /// As much of it as the file has.
    pub(crate) data: &'a [u8],
    pub(crate) is_cut: bool,
}

pub(crate) fn chunks(file: &[u8]) -> impl Iterator<Item = Chunk<'_>> {
    let mut next = 12;
    std::iter::from_fn(move || {
        let (kind, rest) = file.get(next..)?.split_first_chunk()?;
        let (len, rest) = rest.split_at_checked(4)?;
        let (start, len) = (next + 8, number(len));
        next = start + len.next_multiple_of(2);
        Some(Chunk { kind, start, data: rest.get(..len).unwrap_or(rest), is_cut: len > rest.len() })
    })
}

/// From its bytes, the lowest first.
pub(crate) fn number(bytes: &[u8]) -> usize {
    bytes.iter().rfold(0, |number, &byte| number << 8 | usize::from(byte))
}
