//! Telling the user that a long scan is under way.

use std::io::{self, IsTerminal, Write};
use std::time::{Duration, Instant};

use infeed_tensor::sync::Mutex;

use crate::stream::Stream;

const QUIET_START: Duration = Duration::from_secs(2);

/// The stored bytes of a dataset that are indexed, shown on standard error.
pub struct Progress {
    total: u64,
    state: Mutex<State>,
}

struct State {
    done: u64,
    next_line: Instant,
    is_shown: bool,
}

impl Progress {
    pub fn new(total: u64) -> Self {
        let state = State { done: 0, next_line: Instant::now() + QUIET_START, is_shown: false };
        Self { total, state: Mutex::new(state) }
    }

    /// Counts bytes that need no scan.
    pub fn skip(&self, bytes: u64) {
        self.state.lock().done += bytes;
    }

    /// `stream`, which now counts how far it has been read.
    pub fn following(&self, stream: Box<dyn Stream>) -> Box<dyn Stream + '_> {
        Box::new(Followed { stream, progress: self, furthest: 0 })
    }

    fn advance(&self, bytes: u64) {
        let mut state = self.state.lock();
        state.done += bytes;
        if Instant::now() < state.next_line {
            return;
        }
        let (start, end, pause) =
            if io::stderr().is_terminal() { ("\r", "", 250) } else { ("", "\n", 15_000) };
        (state.next_line, state.is_shown) = (Instant::now() + Duration::from_millis(pause), true);
        let [done, total] =
            [state.done.min(self.total), self.total].map(|bytes| bytes as f64 / 1e9);
        let _ = write!(
            io::stderr(),
            "{start}infeed: indexing shards, once: {done:.2} of {total:.2} GB{end}"
        );
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        if self.state.lock().is_shown && io::stderr().is_terminal() {
            let _ = write!(io::stderr(), "\r\x1b[K");
        }
    }
}

struct Followed<'a> {
    stream: Box<dyn Stream>,
    progress: &'a Progress,
    furthest: u64,
}

impl Stream for Followed<'_> {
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
