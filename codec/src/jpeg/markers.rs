//! The framing of a JPEG file: markers, and the segments that follow them.

use super::damaged;
use crate::Error;

pub(super) const HUFFMAN_TABLES: u8 = 0xC4;
pub(super) const ARITHMETIC_TABLES: u8 = 0xCC;
pub(super) const FIRST_RESTART: u8 = 0xD0;
pub(super) const LAST_RESTART: u8 = 0xD7;
pub(super) const START_OF_IMAGE: u8 = 0xD8;
pub(super) const END_OF_IMAGE: u8 = 0xD9;
pub(super) const START_OF_SCAN: u8 = 0xDA;
pub(super) const QUANTISATION_TABLES: u8 = 0xDB;
pub(super) const RESTART_INTERVAL: u8 = 0xDD;
pub(super) const JFIF: u8 = 0xE0;
const METADATA: u8 = 0xE1;
pub(super) const ADOBE: u8 = 0xEE;

/// Bounds the time that a small file can take.
pub(super) const MAX_SCANS: usize = 256;

/// A marker and the bytes that its length field covers.
#[derive(Clone, Copy)]
pub(super) struct Segment<'a> {
    pub(super) marker: u8,
    pub(super) body: &'a [u8],
}

/// Takes the next segment off `rest`, passing over junk and restart markers as libjpeg does.
///
/// The end of the data counts as an end-of-image marker.
pub(super) fn next_segment<'a>(rest: &mut &'a [u8]) -> Result<Segment<'a>, Error> {
    let marker = take_marker(rest);
    if matches!(marker, START_OF_IMAGE | END_OF_IMAGE) {
        return Ok(Segment { marker, body: &[] });
    }
    let (len, after) = rest.split_first_chunk().ok_or_else(truncated)?;
    let len = usize::from(u16::from_be_bytes(*len)).saturating_sub(2);
    let (body, after) = after.split_at_checked(len).ok_or_else(truncated)?;
    *rest = after;
    Ok(Segment { marker, body })
}

/// The bodies of the segments before the first scan that may hold EXIF or XMP.
pub(crate) fn metadata_segments(mut file: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || next_segment(&mut file).ok())
        .take_while(|segment| !matches!(segment.marker, START_OF_SCAN | END_OF_IMAGE))
        .filter_map(|segment| (segment.marker == METADATA).then_some(segment.body))
}

fn take_marker(rest: &mut &[u8]) -> u8 {
    *rest = &rest[len_before_marker(rest)..];
    let marker = rest.get(1).copied().unwrap_or(END_OF_IMAGE);
    *rest = rest.get(2..).unwrap_or_default();
    marker
}

/// The number of bytes before the first marker that is not a restart marker.
pub(super) fn len_before_marker(data: &[u8]) -> usize {
    let is_marker = |at: &usize| {
        !matches!(data.get(at + 1), None | Some(0 | 1 | 0xFF | FIRST_RESTART..=LAST_RESTART))
    };
    memchr::memchr_iter(0xFF, data).find(is_marker).unwrap_or(data.len())
}

pub(super) fn truncated() -> Error {
    damaged("it is truncated")
}
