//! Telling from its first bytes what a file is.

use std::io::{BufReader, Read};
use std::path::Path;

use infeed_storage::{Compression, Error, ErrorKind, Result, StoredFile, is_bad_stream};

use super::framing::Framing;
use crate::tfrecord::frame::Header;
use crate::{Format, arrayrecord, webdataset};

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
    (6, b"\0\0\0\0\x36\0\0\0", "a BMP image"),
    (0, b"PK\x03\x04", "a zip archive"),
    (0, b"PAR1", "a Parquet file"),
    (0, b"ARROW1", "an Arrow file"),
    (0, b"\x89HDF", "an HDF5 file"),
    (0, b"\x93NUMPY", "a NumPy array"),
    (0, b"\x83\xaf\x70\xd1\x0d\x88\x4a\x3f", "the start of an ArrayRecord or Riegeli file"),
    (0, b"\x28\xb5\x2f\xfd", "Zstandard data (only gzip and zlib are read)"),
    (0, b"\xfd7zXZ", "xz data (only gzip and zlib are read)"),
    (0, b"BZh", "bzip2 data (only gzip and zlib are read)"),
    (0, b"version https://git-lfs", "a Git LFS pointer (`git lfs pull` fetches the data)"),
];

/// Finds how a shard is framed and compressed, and refuses a file that is plainly something else.
pub fn sniff(file: &StoredFile, wanted: Option<Format>) -> Result<(Framing, Compression)> {
    let (path, mut stored) =
        (file.path(), file.object().stream(0).map_err(|it| file.unreadable(it))?);
    let refuse = |looks_like: &str| Err(not_a_shard(path, Some(looks_like), wanted));
    let mut read_head = |compression: Compression| {
        let mut head = Vec::new();
        // One read fills the buffer, where `read_to_end` alone would make several requests.
        let reader = BufReader::with_capacity(HEAD as usize, compression.reader(&mut *stored));
        let result = reader.take(HEAD).read_to_end(&mut head);
        match result {
            Err(error) if !is_bad_stream(&error) => Err(Error::unreadable(path, error)),
            _ => Ok((head, result.is_ok())),
        }
    };
    let (head, _) = read_head(Compression::None)?;
    // A length can start with gzip's or zlib's magic, so its checksum has the first word.
    if let Some(framing) = framing_of(&head) {
        return Ok((framing, Compression::None));
    }
    let compression = match head[..] {
        [0x1f, 0x8b, ..] => Compression::Gzip,
        [method, flags, ..] if is_zlib_magic(method, flags) => Compression::Zlib,
        _ => Compression::None,
    };
    if compression != Compression::None {
        let (inner, intact) = read_head(compression)?;
        match framing_of(&inner) {
            Some(Framing::Chunks) => {
                return refuse(&format!("{compression} data holding a Riegeli file"));
            }
            Some(framing) => return Ok((framing, compression)),
            None if intact && inner.is_empty() => return Ok((Framing::Tfrecord, compression)),
            None if intact
                && inner.iter().all(|&byte| byte == 0)
                && wanted == Some(Format::Webdataset) =>
            {
                return Ok((Framing::Tar, compression));
            }
            None if intact => {
                let inner = describe(&inner).unwrap_or("something else");
                return refuse(&format!("{compression} data holding {inner}"));
            }
            None if compression == Compression::Gzip => {
                return refuse("gzip data that is damaged or truncated");
            }
            None => {}
        }
    }
    // What is left may be a shard whose start was overwritten: scanning it will tell.
    match (describe(&head), wanted) {
        (Some(kind), _) => refuse(kind),
        (None, None | Some(Format::Tfrecord)) => Ok((Framing::Tfrecord, Compression::None)),
        (None, Some(Format::Webdataset)) => Ok((Framing::Tar, Compression::None)),
        (None, _) => Err(not_a_shard(path, None, wanted)),
    }
}

fn framing_of(head: &[u8]) -> Option<Framing> {
    if Header::read(head).and_then(Header::original_len).is_some() {
        Some(Framing::Tfrecord)
    } else if arrayrecord::has_signature(head) {
        Some(Framing::Chunks)
    } else {
        let is_tar = webdataset::starts_with_header(head) || head.get(257..262) == Some(b"ustar");
        is_tar.then_some(Framing::Tar)
    }
}

/// Refuses a shard in another format than the one that the user named.
pub fn check_format(path: &Path, found: Format, wanted: Option<Format>) -> Result<()> {
    let Some(wanted) = wanted.filter(|&wanted| wanted != found) else { return Ok(()) };
    let cause = format_args!(
        "not {}: it looks like {}; read it with `{}`",
        wanted.a_file(),
        found.a_file(),
        found.name()
    );
    Err(Error::new(ErrorKind::Invalid, path.display(), cause))
}

pub fn not_a_shard(path: &Path, looks_like: Option<&str>, wanted: Option<Format>) -> Error {
    let evidence = match looks_like {
        Some(kind) => format!("it looks like {kind}"),
        None => "no record starts in it".to_owned(),
    };
    let wanted = wanted.unwrap_or(Format::Tfrecord).a_file();
    let way_out = match looks_like {
        Some("a Parquet file") => "read it with `parquet`",
        Some("a zip archive") => "read it with `folder`",
        Some(kind) if kind.ends_with(" image") => "read its folder with `folder`",
        _ => "name only TFRecord, ArrayRecord, WebDataset or Parquet shards",
    };
    let cause = format_args!("not {wanted}: {evidence}; {way_out}");
    Error::new(ErrorKind::Invalid, path.display(), cause)
}

/// The error for a file that is known not to be in the format that the user named.
pub fn refusal_as(file: &StoredFile, wanted: Format) -> Error {
    let found = sniff(file, Some(wanted));
    let checked =
        found.and_then(|(framing, _)| check_format(file.path(), framing.format(), Some(wanted)));
    checked.err().unwrap_or_else(|| not_a_shard(file.path(), None, Some(wanted)))
}

/// Whether some bytes start as an encoded image does.
pub fn is_image(bytes: &[u8]) -> bool {
    describe(&bytes[..bytes.len().min(16)]).is_some_and(|kind| kind.ends_with(" image"))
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
