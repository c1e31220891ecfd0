//! The ways in which a whole file may be compressed.

use std::fmt;
use std::io::{self, BufReader, Read};

use flate2::bufread::{MultiGzDecoder, ZlibDecoder};

use crate::stream::{Stream, from_start};

/// How a shard is compressed as a whole.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Compression {
    /// Not at all.
    None,
    /// TensorFlow's `GZIP`.
    Gzip,
    /// TensorFlow's `ZLIB`.
    Zlib,
}

impl Compression {
    /// `none`, `gzip` or `zlib`.
    pub fn name(self) -> &'static str {
        match self {
            Self::None => "none",
            Self::Gzip => "gzip",
            Self::Zlib => "zlib",
        }
    }

    /// Reads the plain contents of `stored` from its start.
    pub fn reader(self, stored: &mut dyn Stream) -> Box<dyn Read + '_> {
        let buffered = |stored| BufReader::with_capacity(64 << 10, from_start(stored));
        match self {
            Self::None => Box::new(from_start(stored)),
            Self::Gzip => Box::new(MultiGzDecoder::new(buffered(stored))),
            Self::Zlib => Box::new(ZlibDecoder::new(buffered(stored))),
        }
    }
}

impl fmt::Display for Compression {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// Whether a [`Compression::reader`] failed because of the data, and not of the storage.
pub fn is_bad_stream(error: &io::Error) -> bool {
    use io::ErrorKind::{InvalidData, InvalidInput, UnexpectedEof};
    error.raw_os_error().is_none()
        && [InvalidData, InvalidInput, UnexpectedEof].contains(&error.kind())
}
