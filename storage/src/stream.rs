//! The one way in which scanning and inflating see a file, an object or an inflated stream.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::FileExt;

use infeed_runtime::Progress;

/// Bytes that are mostly read from front to back.
#[allow(clippy::len_without_is_empty, reason = "the length may be unknown")]
pub trait Stream {
    /// `u64::MAX` as long as the end has not been found.
    fn len(&self) -> u64;

    /// Fills `buffer`, unless the end comes first, and says how far.
    fn read_at(&mut self, buffer: &mut [u8], offset: u64) -> io::Result<usize>;
}

pub struct FileStream {
    file: File,
    len: u64,
}

impl FileStream {
    pub fn boxed(file: File) -> io::Result<Box<dyn Stream>> {
        Ok(Box::new(Self { len: file.metadata()?.len(), file }))
    }
}

impl Stream for FileStream {
    fn len(&self) -> u64 {
        self.len
    }

    fn read_at(&mut self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        let len = self.len.saturating_sub(offset).min(buffer.len() as u64) as usize;
        match self.file.read_exact_at(&mut buffer[..len], offset) {
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => {
                Err(io::Error::other("the file shrank while it was read"))
            }
            outcome => outcome.map(|()| len),
        }
    }
}

pub struct MemoryStream<'a>(pub &'a [u8]);

impl Stream for MemoryStream<'_> {
    fn len(&self) -> u64 {
        self.0.len() as u64
    }

    fn read_at(&mut self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        self.0.get(offset as usize..).unwrap_or_default().read(buffer)
    }
}

/// Reads a stream from its start.
pub fn from_start(stream: &mut dyn Stream) -> impl Read + '_ {
    struct Cursor<'a>(&'a mut dyn Stream, u64);

    impl Read for Cursor<'_> {
        fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
            self.0.read_at(buffer, self.1).inspect(|&len| self.1 += len as u64)
        }
    }

    Cursor(stream, 0)
}

/// `stream`, which now adds how far it has been read to `progress`.
pub fn counted<'a>(stream: Box<dyn Stream + 'a>, progress: &'a Progress) -> Box<dyn Stream + 'a> {
    Box::new(Counted { stream, progress, furthest: 0 })
}

struct Counted<'a> {
    stream: Box<dyn Stream + 'a>,
    progress: &'a Progress,
    furthest: u64,
}

impl Stream for Counted<'_> {
    fn len(&self) -> u64 {
        self.stream.len()
    }

    fn read_at(&mut self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        let len = self.stream.read_at(buffer, offset)?;
        if let Some(more) = (offset + len as u64).checked_sub(self.furthest) {
            self.furthest += more;
            self.progress.advance(more);
        }
        Ok(len)
    }
}
