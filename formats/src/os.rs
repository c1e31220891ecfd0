//! What we need from the operating system: mappings, file identity and the kind of a mount.

#![allow(unsafe_code)]

use std::fs::{File, Metadata};
use std::io;
use std::ops::{Deref, Range};
use std::os::unix::fs::MetadataExt;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use memmap2::{Advice, Mmap, MmapOptions};

/// Half of Linux's default `vm.max_map_count`: the allocator and libraries need the rest.
const MAX_MAPPINGS: usize = 32_768;
const SMALLEST_PAGE: usize = 4096;

/// Counted for the whole process, because the kernel's limit is.
static MAPPINGS: AtomicUsize = AtomicUsize::new(0);

/// A file mapped read-only. It holds no descriptor.
pub(crate) struct Mapping {
    map: Mmap,
    /// Linux calls every page resident if the process may not write to the file.
    residency_is_known: bool,
}

impl Mapping {
    /// Maps the first `len` bytes, unless the file system cannot or mappings have run out.
    pub fn new(file: &File, len: u64) -> Option<Self> {
        if MAPPINGS.load(Relaxed) >= MAX_MAPPINGS {
            return None;
        }
        // SAFETY: sound as long as nobody rewrites or truncates the file. We replace our own files
        // only by renaming. For users' shards no program can promise that, so each is checked just
        // before it is touched, and the manual states the race that remains.
        let map = unsafe { MmapOptions::new().len(len.try_into().ok()?).map(file) }.ok()?;
        MAPPINGS.fetch_add(1, Relaxed);
        Some(Self { map, residency_is_known: residency_is_known(file, len) })
    }

    /// Blocks until `range` is resident. Where touching it would raise SIGBUS, this fails; it is
    /// [`io::ErrorKind::InvalidInput`] if the system has no way to do that.
    pub fn populate(&self, range: Range<usize>) -> io::Result<()> {
        if range.len() > SMALLEST_PAGE {
            // Asking is some thirty times faster than populating pages that are there already.
            if self.residency_is_known && is_resident(&self.map, range.clone()) {
                return Ok(());
            }
            // One request for just these pages: faults alone would read their neighbours too.
            let _ = self.map.advise_range(Advice::WillNeed, range.start, range.len());
        }
        #[cfg(target_os = "linux")]
        return self.map.advise_range(Advice::PopulateRead, range.start, range.len());
        #[cfg(not(target_os = "linux"))]
        Err(io::ErrorKind::InvalidInput.into())
    }

    /// Makes `range` resident by reading from each page, which the file must still hold.
    pub fn touch(&self, range: Range<usize>) {
        let bytes = &self.map[range];
        for byte in bytes.iter().step_by(SMALLEST_PAGE).chain(bytes.last()) {
            std::hint::black_box(*byte);
        }
    }
}

impl Deref for Mapping {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.map
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        MAPPINGS.fetch_sub(1, Relaxed);
    }
}

/// Whether the kernel says that all of `range` is in memory.
fn is_resident(map: &Mmap, range: Range<usize>) -> bool {
    // SAFETY: `sysconf` has no preconditions.
    let page = unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as usize;
    let mut flags = [0_u8; 512];
    map[range.start / page * page..range.end].chunks(flags.len() * page).all(|pages| {
        let flags = &mut flags[..pages.len().div_ceil(page)];
        let (address, len) = (pages.as_ptr().cast_mut().cast(), pages.len());
        // SAFETY: `flags` has a byte for each page, and the pages themselves are not accessed.
        let status = unsafe { libc::mincore(address, len, flags.as_mut_ptr().cast()) };
        status == 0 && flags.iter().all(|flag| flag & 1 == 1)
    })
}

/// Tests the kernel's honesty on a page far beyond the end of the file, which cannot be resident.
fn residency_is_known(file: &File, len: u64) -> bool {
    let beyond = (len + 1).next_multiple_of(1 << 30) + (1 << 30);
    // SAFETY: the mapping is never read.
    let map = unsafe { MmapOptions::new().offset(beyond).len(1).map(file) };
    map.is_ok_and(|map| !is_resident(&map, 0..1))
}

/// Room for records. Unlike `vec!`, it does not abort the process when the system refuses.
pub(crate) fn room_for(len: usize) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    bytes.try_reserve_exact(len).map_err(|_| {
        let cause = format!(
            "the system has no memory for {} bytes; give the process more, or lower memory",
            crate::Thousands(len as u64)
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

/// The version of a file, as far as its metadata tell.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Stamp {
    pub len: u64,
    pub device: u64,
    pub inode: u64,
    pub modified: u64,
    /// Unlike `modified`, no program can set this back.
    pub changed: u64,
}

impl Stamp {
    pub fn of(metadata: &Metadata) -> Self {
        let nanos = |s: i64, ns: i64| s.wrapping_mul(1_000_000_000).wrapping_add(ns) as u64;
        Self {
            len: metadata.len(),
            device: metadata.dev(),
            inode: metadata.ino(),
            modified: nanos(metadata.mtime(), metadata.mtime_nsec()),
            changed: nanos(metadata.ctime(), metadata.ctime_nsec()),
        }
    }

    /// A digest that lasts across mounts and reboots, which device and inode numbers may not.
    pub fn version(&self) -> u64 {
        let words = [self.len, self.modified, self.changed].map(u64::to_le_bytes);
        xxhash_rust::xxh3::xxh3_64(words.as_flattened())
    }
}

/// How many files and sockets this process may have open.
pub(crate) fn descriptor_limit() -> u64 {
    let mut limit = libc::rlimit { rlim_cur: 1024, rlim_max: 1024 };
    // SAFETY: `limit` is valid for writing, and stays as it is if the call fails.
    unsafe { libc::getrlimit(libc::RLIMIT_NOFILE, &mut limit) };
    limit.rlim_cur
}

/// Whether `file` is on a network or FUSE mount, where a failed page fault would kill the process.
#[cfg(target_os = "linux")]
pub(crate) fn is_remote(file: &File) -> bool {
    use std::os::fd::AsRawFd;

    const REMOTE: [u32; 13] = [
        0x0000_6969, // NFS
        0x6573_5546, // FUSE: gcsfuse, s3fs, sshfs, virtiofs
        0x0000_517b, // SMB
        0xfe53_4d42, // SMB2
        0xff53_4d42, // CIFS
        0x0bd0_0bd0, // Lustre
        0x4750_4653, // GPFS
        0x00c3_6400, // Ceph
        0x0102_1997, // 9P
        0x5346_414f, // OpenAFS
        0x6b41_4653, // kAFS
        0x1983_0326, // BeeGFS
        0x1803_1977, // Weka
    ];
    let mut mount = std::mem::MaybeUninit::<libc::statfs>::uninit();
    // SAFETY: the descriptor is open, and `mount` is read only after the call has filled it.
    unsafe {
        libc::fstatfs(file.as_raw_fd(), mount.as_mut_ptr()) != 0
            || REMOTE.contains(&(mount.assume_init().f_type as u32))
    }
}

/// Other systems' mounts are not told apart, so they all get the safe treatment.
#[cfg(not(target_os = "linux"))]
pub(crate) fn is_remote(_file: &File) -> bool {
    true
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::*;

    #[test]
    fn populating_makes_pages_resident_and_never_raises_a_signal() {
        // The pages of a hole are not in memory until they are read.
        let file = tempfile::tempfile().unwrap();
        file.set_len(64 << 20).unwrap();
        let mapping = Mapping::new(&file, 64 << 20).unwrap();
        let (near, far) = (5000..3_000_000, 60_000_000..60_100_000);
        assert!(!mapping.residency_is_known || !is_resident(&mapping.map, near.clone()));
        if mapping.populate(near.clone()).is_err() {
            mapping.touch(near.clone());
        }
        assert!(is_resident(&mapping.map, near));

        file.set_len(0).unwrap();
        assert!(mapping.populate(far).is_err());
    }
}
