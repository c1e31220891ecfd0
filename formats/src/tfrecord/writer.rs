//! Writing TFRecord files.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::Path;

use super::frame::{Header, checksum};

/// Writes records in the TFRecord format, as TensorFlow reads them.
///
/// Call [`finish`](Self::finish) at the end: dropping a writer cannot report a full disk.
#[derive(Debug)]
pub struct RecordWriter<W> {
    sink: W,
}

impl RecordWriter<BufWriter<File>> {
    /// Creates the file at `path`, or empties it if it exists.
    pub fn create(path: impl AsRef<Path>) -> io::Result<Self> {
        let path = path.as_ref();
        let file = File::create(path).map_err(|error| {
            io::Error::new(error.kind(), format!("{}: cannot be created: {error}", path.display()))
        })?;
        Ok(Self::new(BufWriter::with_capacity(64 << 10, file)))
    }
}

impl<W: Write> RecordWriter<W> {
    /// Writes to `sink`, which should be buffered.
    pub fn new(sink: W) -> Self {
        Self { sink }
    }

    /// Appends one record.
    pub fn write(&mut self, payload: &[u8]) -> io::Result<()> {
        self.sink.write_all(&Header::new(payload.len() as u64).to_bytes())?;
        self.sink.write_all(payload)?;
        self.sink.write_all(&checksum(payload).to_le_bytes())
    }

    /// Flushes the sink and hands it back.
    pub fn finish(mut self) -> io::Result<W> {
        self.sink.flush()?;
        Ok(self.sink)
    }
}
