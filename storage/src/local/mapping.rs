//! A file mapped read-only.

#![allow(unsafe_code)]

use std::fs::File;
use std::ops::{Deref, Range};

use memmap2::{Advice, Mmap, MmapOptions};

use super::sigbus::Guard;

/// The kernel reads no more than this for one piece of advice, at its usual settings.
const MOST_ADVISED: usize = 128 << 10;

/// A file's bytes in memory. It holds no descriptor.
///
/// If the file shrinks or its disk fails, the bytes turn to zeros, so whoever has used them must
/// then ask whether they were [intact](Self::is_intact).
pub struct Mapping {
    /// Dropped first, while the addresses are still ours.
    guard: Guard,
    map: Mmap,
}

impl Mapping {
    /// Maps the first `len` bytes, unless the file system cannot or mappings have run out.
    pub(crate) fn new(file: &File, len: u64) -> Option<Self> {
        // SAFETY: sound as long as nobody rewrites the file. No program can promise that of users'
        // files, so readers verify checksums, and the manual states the race that remains.
        let map = unsafe { MmapOptions::new().len(len.try_into().ok()?).map(file) }.ok()?;
        // SAFETY: `map` is whole and read-only, and outlives the guard.
        Some(Self { guard: unsafe { Guard::new(&map) }?, map })
    }

    /// Whether all that was read from it so far came from the file.
    pub fn is_intact(&self) -> bool {
        !self.guard.is_lost()
    }

    /// Has the kernel start to read just these pages. Faults would read their neighbours too.
    pub(super) fn request(&self, range: Range<usize>) {
        for start in range.clone().step_by(MOST_ADVISED) {
            let _ =
                self.map.advise_range(Advice::WillNeed, start, MOST_ADVISED.min(range.end - start));
        }
    }
}

impl Deref for Mapping {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.map
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    #[test]
    fn a_file_that_shrinks_turns_its_own_mapping_to_zeros_and_no_other() {
        let [(shrunk, lost), (_file, kept)] = [(); 2].map(|()| {
            let mut file = tempfile::tempfile().unwrap();
            file.write_all(&[7; 200_000]).unwrap();
            let mapping = Mapping::new(&file, 200_000).unwrap();
            (file, mapping)
        });
        assert_eq!((lost[150_000], lost.is_intact()), (7, true));
        shrunk.set_len(100).unwrap();
        assert_eq!(std::hint::black_box(&lost)[199_999], 0);
        assert_eq!((kept[199_999], kept.is_intact(), lost.is_intact()), (7, true, false));
    }
}
