//! Allocating for records, whose sizes come from files.

use std::io;

use infeed_runtime::Thousands;

/// Room for records. Unlike `vec!`, it does not abort the process when the system refuses.
pub fn room_for(len: usize) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    bytes.try_reserve_exact(len).map_err(|_| {
        let cause = format!(
            "the system has no memory for {} bytes; give the process more, or lower memory",
            Thousands(len as u64)
        );
        io::Error::new(io::ErrorKind::OutOfMemory, cause)
    })?;
    Ok(bytes)
}

pub(crate) fn zeroed(len: usize) -> io::Result<Vec<u8>> {
    let mut bytes = room_for(len)?;
    bytes.resize(len, 0);
    Ok(bytes)
}

/// Like `to_vec`, with an error when the system has no memory.
pub fn try_copy(bytes: &[u8]) -> io::Result<Vec<u8>> {
    let mut copy = room_for(bytes.len())?;
    copy.extend_from_slice(bytes);
    Ok(copy)
}
