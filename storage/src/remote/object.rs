//! One version of a remote object, as an [`Object`].

use std::io;
use std::sync::Arc;

use super::Address;
use super::download::Download;
use crate::storage::Version;
use crate::{Access, IoMode, LEAVE_ALONE, Object, Pending, Piece, Stream};

#[derive(Clone)]
pub struct RemoteObject {
    address: Address,
    version: Version,
}

impl RemoteObject {
    pub fn new(address: Address, version: Version) -> Self {
        Self { address, version }
    }

    pub fn download(&self, ahead: usize) -> Box<dyn Stream> {
        Box::new(Download::new(self.address.clone(), self.version, ahead))
    }
}

impl Object for RemoteObject {
    fn size(&self) -> u64 {
        self.version.len
    }

    /// A gap may be another host's records, so none is downloaded.
    fn access(&self, _: IoMode) -> Access {
        Access { is_remote: true, ..Access::default() }
    }

    fn read(self: Arc<Self>, pieces: Vec<Piece>) -> Pending {
        let lens = pieces.iter().map(Piece::len).collect();
        let transfer = self.address.read_pieces(self.version, pieces[0].range.start, lens);
        let explain = |error: io::Error| match error.kind() {
            kind @ io::ErrorKind::NotFound => {
                io::Error::new(kind, format!("the object vanished while in use; {LEAVE_ALONE}"))
            }
            _ => error,
        };
        Box::new(move || transfer.wait().map_err(explain))
    }

    fn stream(&self, ahead: usize) -> io::Result<Box<dyn Stream + '_>> {
        Ok(if ahead == 0 { Box::new(self.clone()) } else { self.download(ahead) })
    }
}

/// Each read is a request.
impl Stream for RemoteObject {
    fn len(&self) -> u64 {
        self.version.len
    }

    fn read_at(&mut self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        let len = self.len().saturating_sub(offset).min(buffer.len() as u64) as usize;
        let pieces = self.address.read_pieces(self.version, offset, vec![len]).wait()?;
        buffer[..len].copy_from_slice(&pieces[0]);
        Ok(len)
    }
}
