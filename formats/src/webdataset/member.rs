//! The members of a tar file, each with the headers that give it a long name.

use std::io;
use std::ops::Range;

use infeed_runtime::Thousands;
use tar::{EntryType, Header, PaxExtensions};

use crate::lookahead::Lookahead;
use crate::names::{clean_path, is_clutter};
use crate::span::refusal;

pub const BLOCK: u64 = 512;
/// No system has paths that come near this length.
const LONGEST_EXTENSION: u64 = 1 << 20;

/// What a tar file is read from: a stream while it is indexed, and a sample's bytes later.
pub trait Blocks {
    /// At least `len` bytes from `offset` on, unless the file ends first.
    fn at(&mut self, offset: u64, len: usize) -> io::Result<&[u8]>;
}

impl Blocks for Lookahead<'_> {
    fn at(&mut self, offset: u64, len: usize) -> io::Result<&[u8]> {
        self.bytes_at(offset, len, len.max(256 << 10))
    }
}

impl Blocks for &[u8] {
    fn at(&mut self, offset: u64, _: usize) -> io::Result<&[u8]> {
        Ok(self.get(offset as usize..).unwrap_or_default())
    }
}

/// What starts at a block.
pub enum Found {
    /// A file of a sample.
    File {
        name: String,
        data: Range<u64>,
    },
    /// A file that belongs to no sample, with its end.
    Unwanted(u64),
    /// A folder or the like, with its end.
    Other(u64),
    Zeros,
    BadHeader,
    /// The file ends within a header.
    Truncated,
    End,
}

pub fn starts_with_header(bytes: &[u8]) -> bool {
    let Some(block) = bytes.get(..BLOCK as usize) else { return false };
    // The checksum counts its own field as spaces.
    let sum: u32 =
        block[..148].iter().chain(&[b' '; 8]).chain(&block[156..]).map(|&it| u32::from(it)).sum();
    Header::from_byte_slice(block).cksum().is_ok_and(|stored| stored == sum)
}

pub fn read(file: &mut impl Blocks, first: u64) -> io::Result<Found> {
    let (mut offset, mut long_name, mut long_len, mut is_sparse) = (first, None, None, false);
    loop {
        let is_first = offset == first;
        let bytes = file.at(offset, BLOCK as usize)?;
        let Some(block) = bytes.get(..BLOCK as usize) else {
            let is_end = bytes.iter().all(|&byte| byte == 0) && is_first;
            return Ok(if is_end { Found::End } else { Found::Truncated });
        };
        // Archives may be joined end to end, so the zeros that close one end nothing. One stray
        // bit among them is no member.
        if block.iter().filter(|&&byte| byte != 0).nth(1).is_none() {
            return Ok(if is_first { Found::Zeros } else { Found::BadHeader });
        }
        let header = Header::from_byte_slice(block);
        let (kind, start) = (header.entry_type(), offset + BLOCK);
        let is_extension = matches!(kind, EntryType::XHeader | EntryType::GNULongName);
        let len = long_len.filter(|_| !is_extension).or(header.entry_size().ok());
        let len = len.filter(|&len| len <= if is_extension { LONGEST_EXTENSION } else { 1 << 56 });
        let Some(len) = len.filter(|_| starts_with_header(block)) else {
            return Ok(Found::BadHeader);
        };
        offset = start + len.next_multiple_of(BLOCK);
        if !is_extension {
            let name = long_name.unwrap_or_else(|| header.path_bytes().into_owned());
            let kind = if is_sparse { EntryType::GNUSparse } else { kind };
            return member(kind, &clean_path(&String::from_utf8_lossy(&name)), start..start + len);
        }
        let Some(text) = file.at(start, len as usize)?.get(..len as usize) else {
            return Ok(Found::Truncated);
        };
        if kind == EntryType::GNULongName {
            long_name = text.split(|&byte| byte == 0).next().map(Vec::from);
            continue;
        }
        for extension in PaxExtensions::new(text).flatten() {
            match extension.key_bytes() {
                b"path" => long_name = Some(extension.value_bytes().to_vec()),
                b"size" => long_len = extension.value().ok().and_then(|it| it.parse().ok()),
                key => is_sparse |= key.starts_with(b"GNU.sparse."),
            }
        }
    }
}

/// As in the `webdataset` package, a file with no extension belongs to no sample, nor does `__x__`.
fn member(kind: EntryType, name: &str, data: Range<u64>) -> io::Result<Found> {
    let is_meta = |part: &str| part.starts_with("__") && part.ends_with("__");
    let is_wanted = !super::split_name(name).1.is_empty()
        && !name.split('/').any(is_clutter)
        && !name.split('/').next().is_some_and(is_meta);
    match kind {
        EntryType::Regular | EntryType::Continuous if is_wanted => {
            Ok(Found::File { name: name.into(), data })
        }
        EntryType::Link | EntryType::Symlink | EntryType::GNUSparse if is_wanted => {
            Err(refusal(format_args!(
                "{name:?} (byte {}) is a link or a sparse file, whose bytes do not lie with its \
                 sample; pack it again with `tar --dereference --hard-dereference` and without \
                 `--sparse`",
                Thousands(data.start)
            )))
        }
        EntryType::Regular => Ok(Found::Unwanted(data.end.next_multiple_of(BLOCK))),
        _ => Ok(Found::Other(data.end.next_multiple_of(BLOCK))),
    }
}
