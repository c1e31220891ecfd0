//! An object read from front to back, with several requests in flight.

use std::collections::VecDeque;
use std::io;

use super::Address;
use super::client::Transfer;
use crate::storage::Version;
use crate::stream::Stream;

const PIECE: u64 = 1 << 20;

pub struct Download {
    address: Address,
    version: Version,
    pieces_ahead: usize,
    /// The number of the first piece in `in_flight`.
    next: u64,
    in_flight: VecDeque<Transfer<Vec<Vec<u8>>>>,
    /// The last two pieces that arrived, with their numbers: a reader may step back a little.
    recent: [Option<(u64, Vec<u8>)>; 2],
}

impl Download {
    pub fn new(address: Address, version: Version, pieces_ahead: usize) -> Self {
        Self {
            address,
            version,
            pieces_ahead,
            next: 0,
            in_flight: VecDeque::new(),
            recent: [None, None],
        }
    }

    fn piece(&mut self, number: u64) -> io::Result<&[u8]> {
        let is_it = |piece: &(u64, Vec<u8>)| piece.0 == number;
        if !self.recent.iter().flatten().any(is_it) {
            let passed = number.checked_sub(self.next).map_or(usize::MAX, |passed| passed as usize);
            self.in_flight.drain(..passed.min(self.in_flight.len()));
            let starts = (number..).map(|piece| piece * PIECE).take(self.pieces_ahead + 1);
            for start in
                starts.skip(self.in_flight.len()).take_while(|&start| start < self.version.len)
            {
                let len = PIECE.min(self.version.len - start) as usize;
                self.in_flight.push_back(self.address.read_pieces(self.version, start, vec![len]));
            }
            self.next = number + 1;
            let bytes =
                self.in_flight.pop_front().ok_or(io::ErrorKind::UnexpectedEof)?.wait()?.remove(0);
            self.recent[0] = self.recent[1].replace((number, bytes));
        }
        Ok(&self.recent.iter().flatten().find(|piece| is_it(piece)).expect("it has arrived").1)
    }
}

impl Stream for Download {
    fn len(&self) -> u64 {
        self.version.len
    }

    fn read_at(&mut self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        let wanted = self.len().saturating_sub(offset).min(buffer.len() as u64) as usize;
        let mut done = 0;
        while done < wanted {
            let at = offset + done as u64;
            let piece = &self.piece(at / PIECE)?[(at % PIECE) as usize..];
            let len = piece.len().min(wanted - done);
            buffer[done..][..len].copy_from_slice(&piece[..len]);
            done += len;
        }
        Ok(done)
    }
}
