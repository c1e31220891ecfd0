//! Inflating a gzip or zlib stream from its start, or from any checkpoint in it.
//!
//! The stream's own checksum is not verified, since a reader of one part cannot; each record's is.

use std::io;

use infeed_runtime::check_cancelled;
use miniz_oxide::inflate::TINFLStatus;
use miniz_oxide::inflate::core::inflate_flags::{
    TINFL_FLAG_HAS_MORE_INPUT, TINFL_FLAG_STOP_ON_BLOCK_BOUNDARY,
    TINFL_FLAG_USING_NON_WRAPPING_OUTPUT_BUF,
};
use miniz_oxide::inflate::core::{BlockBoundaryState, DecompressorOxide, decompress};

use super::Compression;
use crate::stream::Stream;

/// How far back deflate may refer.
pub const HISTORY: usize = 32 << 10;
const INPUT: usize = 512 << 10;
const OUTPUT: usize = 128 << 10;
/// The most that one [`Inflating`] holds, with the copy of its input that a request makes.
pub const INFLATING_BYTES: usize = 2 * INPUT + HISTORY + OUTPUT + (16 << 10);
/// Stands for the rest of a stream that broke off, so that the index finds a lost span there.
pub const BREAK_MARK: u8 = 0xff;

/// A place between two deflate blocks. With the [`HISTORY`] before it, inflating can start there.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Checkpoint {
    pub plain: u64,
    pub stored: u64,
    /// How many bits of the byte before `stored` belong to the next block, and those bits.
    pub spare_bits: [u8; 2],
}

/// Is told of each checkpoint passed, and of its history.
pub type Observer<'a> = dyn FnMut(Checkpoint, &[u8]) + 'a;

/// The plain contents of a compressed stream. A long step back starts it again.
pub struct Inflating<'a> {
    compression: Compression,
    input: Input<'a>,
    phase: Phase,
    output: Vec<u8>,
    /// Where `output` starts in the plain contents, and how much of it is filled.
    start: u64,
    filled: usize,
    len: u64,
    limit: u64,
    observer: Option<&'a mut Observer<'a>>,
}

enum Phase {
    Header,
    Body(Box<DecompressorOxide>),
    Ended { is_broken: bool },
}

impl<'a> Inflating<'a> {
    pub fn new(stored: Box<dyn Stream + 'a>, compression: Compression) -> Self {
        Self {
            compression,
            input: Input {
                stream: stored,
                bytes: Vec::new(),
                start: 0,
                used: 0,
                likely_end: u64::MAX,
            },
            phase: Phase::Header,
            output: vec![0; HISTORY + OUTPUT],
            start: 0,
            filled: 0,
            len: u64::MAX,
            limit: u64::MAX,
            observer: None,
        }
    }

    pub fn observed_by(self, observer: &'a mut Observer<'a>) -> Self {
        Self { observer: Some(observer), ..self }
    }

    /// Fails once it has inflated more than `limit` bytes.
    pub fn at_most(self, limit: u64) -> Self {
        Self { limit, ..self }
    }

    pub fn is_past_limit(&self) -> bool {
        self.end() > self.limit
    }

    /// The next bytes from `offset` on, at most `len`, and then one [`BREAK_MARK`].
    pub fn salvage(mut self, offset: u64, len: usize) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; len];
        let read = self.read_at(&mut bytes, offset)?;
        bytes.truncate(read);
        let is_marked = matches!(self.phase, Phase::Ended { is_broken: true })
            && read > 0
            && offset + read as u64 == self.len;
        bytes.extend((!is_marked).then_some(BREAK_MARK));
        Ok(bytes)
    }

    /// Reads nothing beyond this stored offset until it has to.
    pub fn likely_until(mut self, stored: u64) -> Self {
        self.input.likely_end = stored;
        self
    }

    pub fn resume(&mut self, checkpoint: Checkpoint, history: &[u8; HISTORY]) {
        let [num_bits, bit_buf] = checkpoint.spare_bits;
        let state = BlockBoundaryState { num_bits: num_bits % 8, bit_buf, ..Default::default() };
        self.phase = Phase::Body(DecompressorOxide::from_block_boundary_state(&state).into());
        self.input.seek(checkpoint.stored.min(self.input.stream.len()));
        self.output[..HISTORY].copy_from_slice(history);
        (self.start, self.filled) = (checkpoint.plain.saturating_sub(HISTORY as u64), HISTORY);
    }

    fn end(&self) -> u64 {
        self.start + self.filled as u64
    }

    /// Moves on by some bytes, or to the next phase.
    fn advance(&mut self) -> io::Result<()> {
        check_cancelled()?;
        if self.is_past_limit() {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        if self.filled == self.output.len() {
            self.output.copy_within(OUTPUT.., 0);
            (self.start, self.filled) = (self.start + OUTPUT as u64, HISTORY);
        }
        let Phase::Body(decoder) = &mut self.phase else {
            if self.input.skip_header(self.compression)?.is_some() {
                self.phase = Phase::Body(Box::default());
            } else {
                self.finish(true);
            }
            return Ok(());
        };
        let input = self.input.unused()?;
        let more = if input.is_empty() { 0 } else { TINFL_FLAG_HAS_MORE_INPUT };
        let flags =
            TINFL_FLAG_USING_NON_WRAPPING_OUTPUT_BUF | TINFL_FLAG_STOP_ON_BLOCK_BOUNDARY | more;
        let (status, used, made) = decompress(decoder, input, &mut self.output, self.filled, flags);
        self.input.used += used;
        self.filled += made;
        match status {
            TINFLStatus::NeedsMoreInput | TINFLStatus::HasMoreOutput => {}
            TINFLStatus::BlockBoundary => {
                if let (Some(observer), Some(state), Some(from)) = (
                    &mut self.observer,
                    decoder.block_boundary_state(),
                    self.filled.checked_sub(HISTORY),
                ) {
                    let (plain, stored) = (self.start + self.filled as u64, self.input.position());
                    let checkpoint =
                        Checkpoint { plain, stored, spare_bits: [state.num_bits, state.bit_buf] };
                    observer(checkpoint, &self.output[from..self.filled]);
                }
            }
            TINFLStatus::Done => {
                const GZIP_TRAILER: u64 = 8;
                let after = self.input.position() + GZIP_TRAILER;
                if self.compression == Compression::Gzip && after < self.input.stream.len() {
                    self.input.seek(after);
                    self.phase = Phase::Header;
                } else {
                    self.finish(false);
                }
            }
            _ => self.finish(true),
        }
        Ok(())
    }

    fn finish(&mut self, is_broken: bool) {
        if is_broken {
            self.output.truncate(self.filled);
            self.output.push(BREAK_MARK);
            self.filled += 1;
        }
        (self.phase, self.len) = (Phase::Ended { is_broken }, self.end());
    }
}

impl Stream for Inflating<'_> {
    fn len(&self) -> u64 {
        self.len
    }

    fn read_at(&mut self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        if offset < self.start {
            self.input.seek(0);
            self.output.resize(HISTORY + OUTPUT, 0);
            (self.phase, self.start, self.filled) = (Phase::Header, 0, 0);
        }
        let mut done = 0;
        while done < buffer.len() {
            let at = offset.saturating_add(done as u64);
            if at < self.end() {
                let ready = &self.output[(at - self.start) as usize..self.filled];
                let len = ready.len().min(buffer.len() - done);
                buffer[done..][..len].copy_from_slice(&ready[..len]);
                done += len;
            } else if matches!(self.phase, Phase::Ended { .. }) {
                break;
            } else {
                self.advance()?;
            }
        }
        Ok(done)
    }
}

/// The stored bytes, buffered.
struct Input<'a> {
    stream: Box<dyn Stream + 'a>,
    bytes: Vec<u8>,
    start: u64,
    used: usize,
    likely_end: u64,
}

impl Input<'_> {
    fn position(&self) -> u64 {
        self.start + self.used as u64
    }

    fn seek(&mut self, position: u64) {
        match position.checked_sub(self.start).filter(|&used| used <= self.bytes.len() as u64) {
            Some(used) => self.used = used as usize,
            None => {
                self.bytes.clear();
                (self.start, self.used) = (position, 0);
            }
        }
    }

    /// Empty only at the end.
    fn unused(&mut self) -> io::Result<&[u8]> {
        if self.used == self.bytes.len() {
            (self.start, self.used) = (self.position(), 0);
            let likely = self.likely_end.min(self.stream.len()).saturating_sub(self.start);
            self.bytes.resize(likely.clamp(4096, INPUT as u64) as usize, 0);
            let len = self.stream.read_at(&mut self.bytes, self.start)?;
            self.bytes.truncate(len);
        }
        Ok(&self.bytes[self.used..])
    }

    fn take<const N: usize>(&mut self) -> io::Result<Option<[u8; N]>> {
        let mut bytes = [0; N];
        for byte in &mut bytes {
            let Some(&next) = self.unused()?.first() else { return Ok(None) };
            (*byte, self.used) = (next, self.used + 1);
        }
        Ok(Some(bytes))
    }

    /// Passes what comes before the deflate blocks (RFC 1950 and 1952). `None` if it is not there.
    fn skip_header(&mut self, compression: Compression) -> io::Result<Option<()>> {
        const HAS_CRC: u8 = 2;
        const HAS_EXTRA: u8 = 4;
        const HAS_NAME_AND_COMMENT: [u8; 2] = [8, 16];
        if compression == Compression::Zlib {
            return Ok(self.take::<2>()?.map(drop));
        }
        let Some([0x1f, 0x8b, 8, flags, ..]) = self.take::<10>()? else { return Ok(None) };
        if flags & HAS_EXTRA != 0 {
            let Some(len) = self.take()?.map(u16::from_le_bytes) else { return Ok(None) };
            self.seek(self.position() + u64::from(len));
        }
        for flag in HAS_NAME_AND_COMMENT {
            while flags & flag != 0 && self.take()?.is_some_and(|[byte]| byte != 0) {}
        }
        Ok(if flags & HAS_CRC != 0 { self.take::<2>()?.map(drop) } else { Some(()) })
    }
}
