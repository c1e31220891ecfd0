//! What we ask the operating system: file identity, the kind of a mount, limits and counters.

#![allow(unsafe_code)]

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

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

fn descriptor_limits() -> libc::rlimit {
    let mut limit = libc::rlimit { rlim_cur: 1024, rlim_max: 1024 };
    // SAFETY: `limit` is valid for writing, and stays as it is if the call fails.
    unsafe { libc::getrlimit(libc::RLIMIT_NOFILE, &mut limit) };
    limit
}

/// How many files and sockets this process may have open.
pub fn descriptor_limit() -> u64 {
    descriptor_limits().rlim_cur
}

/// Raises that limit to `wanted`, as far as the hard limit allows.
pub(crate) fn raise_descriptor_limit(wanted: u64) {
    let mut limit = descriptor_limits();
    limit.rlim_cur = limit.rlim_cur.max(wanted.min(limit.rlim_max));
    // SAFETY: `limit` is valid for reading.
    unsafe { libc::setrlimit(libc::RLIMIT_NOFILE, &limit) };
}

/// How often this thread has waited for the disk in a page fault.
pub(crate) fn major_faults() -> i64 {
    #[cfg(target_os = "linux")]
    const WHO: libc::c_int = libc::RUSAGE_THREAD;
    #[cfg(not(target_os = "linux"))]
    const WHO: libc::c_int = libc::RUSAGE_SELF;
    // SAFETY: `rusage` holds only numbers, so zeros are valid, and it is valid for writing.
    unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        libc::getrusage(WHO, &mut usage);
        usage.ru_majflt
    }
}

/// Whether `path` is on a network or FUSE mount, where page faults are slow and may fail.
#[cfg(target_os = "linux")]
pub(crate) fn is_on_network(path: &Path) -> bool {
    use std::os::unix::ffi::OsStrExt;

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
    let Ok(path) = std::ffi::CString::new(path.as_os_str().as_bytes()) else { return true };
    let mut mount = std::mem::MaybeUninit::<libc::statfs>::uninit();
    // SAFETY: the path ends in a zero, and `mount` is read only after the call has filled it.
    unsafe {
        libc::statfs(path.as_ptr(), mount.as_mut_ptr()) != 0
            || REMOTE.contains(&(mount.assume_init().f_type as u32))
    }
}

/// Other systems' mounts are not told apart, so they all get the safe treatment.
#[cfg(not(target_os = "linux"))]
pub(crate) fn is_on_network(_path: &Path) -> bool {
    true
}
