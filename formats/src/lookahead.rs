//! What a scan reads its shard through.

use std::io;

use infeed_runtime::check_cancelled;
use infeed_storage::Stream;

/// A stream, with the bytes that were last read from it.
pub struct Lookahead<'a> {
    stream: &'a mut dyn Stream,
    /// An inflated stream's length shows only at its end.
    pub len: u64,
    window: Vec<u8>,
    window_start: u64,
}

impl<'a> Lookahead<'a> {
    pub fn new(stream: &'a mut dyn Stream) -> Self {
        Self { len: stream.len(), stream, window: Vec::new(), window_start: 0 }
    }

    /// At least `need` bytes from `offset` on, unless the file ends first. If they are not at
    /// hand, `ahead` bytes are read.
    pub fn bytes_at(&mut self, offset: u64, need: usize, ahead: usize) -> io::Result<&[u8]> {
        let window_end = self.window_start + self.window.len() as u64;
        if offset < self.window_start || offset.saturating_add(need as u64) > window_end {
            check_cancelled()?;
            self.window.resize(self.len.saturating_sub(offset).min(ahead as u64) as usize, 0);
            let read = self.stream.read_at(&mut self.window, offset)?;
            self.window.truncate(read);
            (self.window_start, self.len) = (offset, self.stream.len());
        }
        Ok(&self.window[(offset - self.window_start) as usize..])
    }
}
