//! Telling from its first bytes what a file is.

use std::io::{BufReader, Read};
use std::path::Path;

use infeed_storage::{Compression, Error, ErrorKind, Result, Stream, is_bad_stream};

use super::frame::Header;

/// Enough for every signature below.
const HEAD: u64 = 512;

/// Where to look, what to find there, and what that makes the file.
const SIGNATURES: [(usize, &[u8], &str); 17] = [
    (0, b"\xff\xd8\xff", "a JPEG image"),
    (0, b"\x89PNG", "a PNG image"),
    (0, b"GIF8", "a GIF image"),
    (8, b"WEBP", "a WebP image"),
    (0, b"II*\0", "a TIFF image"),
    (0, b"MM\0*", "a TIFF image"),
    (0, b"PK\x03\x04", "a zip archive"),
    (257, b"ustar", "a tar archive"),
    (0, b"PAR1", "a Parquet file"),
    (0, b"ARROW1", "an Arrow file"),
    (0, b"\x89HDF", "an HDF5 file"),
    (0, b"\x93NUMPY", "a NumPy array"),
    (0, b"\x83\xaf\x70\xd1\x0d\x88\x4a\x3f", "an ArrayRecord or Riegeli file"),
    (0, b"\x28\xb5\x2f\xfd", "Zstandard data (only gzip and zlib are read)"),
    (0, b"\xfd7zXZ", "xz data (only gzip and zlib are read)"),
    (0, b"BZh", "bzip2 data (only gzip and zlib are read)"),
    (0, b"version https://git-lfs", "a Git LFS pointer (`git lfs pull` fetches the data)"),
];

/// Finds how a shard is compressed, and refuses a file that is plainly something else.
pub fn sniff(stored: &mut dyn Stream, path: &Path) -> Result<Compression> {
    let mut read_head = |compression: Compression| {
        let mut head = Vec::new();
        // One read fills the buffer, where `read_to_end` alone would make several requests.
        let reader = BufReader::with_capacity(HEAD as usize, compression.reader(stored));
        let result = reader.take(HEAD).read_to_end(&mut head);
        match result {
            Err(error) if !is_bad_stream(&error) => Err(Error::unreadable(path, error)),
            _ => Ok((head, result.is_ok())),
        }
    };
    let (head, _) = read_head(Compression::None)?;
    // A length can start with gzip's or zlib's magic, so its checksum has the first word.
    let compression = match head[..] {
        _ if starts_with_header(&head) => return Ok(Compression::None),
        [0x1f, 0x8b, ..] => Compression::Gzip,
        [method, flags, ..] if is_zlib_magic(method, flags) => Compression::Zlib,
        _ => Compression::None,
    };
    if compression != Compression::None {
        let (inner, intact) = read_head(compression)?;
        if starts_with_header(&inner) || (intact && inner.is_empty()) {
            return Ok(compression);
        }
        if intact {
            let inner = describe(&inner).unwrap_or("something else");
            return Err(not_a_tfrecord(path, Some(&format!("{compression} data holding {inner}"))));
        }
        if compression == Compression::Gzip {
            return Err(not_a_tfrecord(path, Some("gzip data that is damaged or truncated")));
        }
    }
    // What is left may be a shard whose start was overwritten: scanning it will tell.
    describe(&head).map_or(Ok(Compression::None), |kind| Err(not_a_tfrecord(path, Some(kind))))
}

pub fn not_a_tfrecord(path: &Path, looks_like: Option<&str>) -> Error {
    let evidence = match looks_like {
        Some(kind) => format!("it looks like {kind}"),
        None => "no record starts in it".to_owned(),
    };
    let cause = format_args!("not a TFRecord file: {evidence}; name only TFRecord shards");
    Error::new(ErrorKind::Invalid, path.display(), cause)
}

fn starts_with_header(head: &[u8]) -> bool {
    Header::read(head).and_then(Header::original_len).is_some()
}

fn is_zlib_magic(method: u8, flags: u8) -> bool {
    method & 0x8f == 8 && u16::from_be_bytes([method, flags]).is_multiple_of(31)
}

fn describe(head: &[u8]) -> Option<&'static str> {
    let holds = |at: usize, magic| head.get(at..).is_some_and(|rest| rest.starts_with(magic));
    let is_text = |byte: &u8| !byte.is_ascii_control() || byte.is_ascii_whitespace();
    match SIGNATURES.iter().find(|&&(at, magic, _)| holds(at, magic)) {
        Some(&(.., kind)) => Some(kind),
        None => (!head.is_empty() && head.iter().all(is_text)).then_some("text"),
    }
}
