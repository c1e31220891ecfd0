//! Seek points for the formats that can only be read from their start.
//!
//! Whether a file is an error must not depend on the region, so its first decode reads all of it.
//! These five bytes say that it was sound, which lets later decodes stop at the region's last row.

/// A version, and a checksum of the data that was read.
pub(crate) type Checked = [u8; 5];

const VERSION: u8 = 3;

pub(crate) fn checked(checksum: u32) -> Checked {
    let [a, b, c, d] = checksum.to_le_bytes();
    [VERSION, a, b, c, d]
}
