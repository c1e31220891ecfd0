//! Aligned memory that goes back to its pool when dropped.
#![allow(unsafe_code)]

use std::alloc::{self, Layout};
use std::any::Any;
use std::ops::{Deref, DerefMut};
use std::ptr::NonNull;
use std::sync::{OnceLock, Weak};
use std::{fmt, io, mem, slice};

use memmap2::MmapMut;

use crate::pool::Shared;

/// Every buffer starts on a multiple of this, which PJRT needs for uploads without a copy.
pub const ALIGNMENT: usize = 64;

/// From this size on memory is mapped, so that freeing it really returns it to the system.
const MAPPED_FROM: usize = 128 << 10;

/// An owned, initialised allocation of `len` bytes.
pub(crate) struct Memory {
    start: NonNull<u8>,
    len: usize,
    mapping: Option<MmapMut>,
    attachment: OnceLock<Box<dyn Any + Send + Sync>>,
}

// SAFETY: `Memory` owns its bytes as a `Box<[u8]>` does.
unsafe impl Send for Memory {}
// SAFETY: as above; shared references give only reads and raw pointers.
unsafe impl Sync for Memory {}

#[repr(align(64))]
struct Aligned;

impl Memory {
    fn empty() -> Self {
        Self {
            start: NonNull::<Aligned>::dangling().cast(),
            len: 0,
            mapping: None,
            attachment: OnceLock::new(),
        }
    }

    pub(crate) fn zeroed(len: usize) -> Option<Self> {
        if len == 0 {
            return Some(Self::empty());
        }
        if len >= MAPPED_FROM {
            let mut mapping = map(len).ok()?;
            let start = NonNull::new(mapping.as_mut_ptr())?;
            return Some(Self { start, len, mapping: Some(mapping), attachment: OnceLock::new() });
        }
        // SAFETY: the layout's size is not zero.
        let start = NonNull::new(unsafe { alloc::alloc_zeroed(heap_layout(len)) })?;
        Some(Self { start, len, mapping: None, attachment: OnceLock::new() })
    }

    /// More memory, with arbitrary contents. The old and the new are never held together.
    #[cfg_attr(not(target_os = "linux"), expect(unused_mut))]
    fn grown(mut self, len: usize) -> Option<Self> {
        #[cfg(target_os = "linux")]
        if let Some(mapping) = self.mapping.as_mut().filter(|_| self.attachment.get().is_none()) {
            // SAFETY: the mapping has no file that it could outgrow, and no slice of it is alive.
            unsafe { mapping.remap(len, memmap2::RemapOptions::new().may_move(true)) }.ok()?;
            (self.start, self.len) = (NonNull::new(mapping.as_mut_ptr())?, len);
            return Some(self);
        }
        drop(self);
        Self::zeroed(len)
    }
}

/// In huge pages where the kernel allows them, which save faults and TLB misses.
#[cfg(target_os = "linux")]
fn map(len: usize) -> io::Result<MmapMut> {
    const HUGE_PAGE: usize = 2 << 20;
    if len < HUGE_PAGE {
        return MmapMut::map_anon(len);
    }
    // Linux starts a mapping on a huge page only if its length is a whole number of them.
    let whole = len.checked_next_multiple_of(HUGE_PAGE).ok_or(io::ErrorKind::OutOfMemory)?;
    let mut mapping = MmapMut::map_anon(whole)?;
    // SAFETY: the mapping only shrinks, and nothing refers to it yet.
    unsafe { mapping.remap(len, memmap2::RemapOptions::new()) }?;
    let _ = mapping.advise(memmap2::Advice::HugePage);
    Ok(mapping)
}

#[cfg(not(target_os = "linux"))]
fn map(len: usize) -> io::Result<MmapMut> {
    MmapMut::map_anon(len)
}

impl Drop for Memory {
    fn drop(&mut self) {
        drop(self.attachment.take());
        if self.mapping.is_none() && self.len > 0 {
            // SAFETY: `zeroed` allocated `start` on the heap with this layout.
            unsafe { alloc::dealloc(self.start.as_ptr(), heap_layout(self.len)) }
        }
    }
}

fn heap_layout(len: usize) -> Layout {
    Layout::from_size_align(len, ALIGNMENT).expect("heap buffers are small")
}

/// Bytes aligned to [`ALIGNMENT`].
pub struct Buffer {
    memory: Memory,
    /// At most the memory's.
    len: usize,
    pool: Weak<Shared>,
}

impl Buffer {
    /// A buffer of zeros that belongs to no pool, or `None` if the system has no memory for it.
    pub fn zeroed(len: usize) -> Option<Self> {
        Some(Self::pooled(Memory::zeroed(len)?, Weak::new()))
    }

    pub(crate) fn pooled(memory: Memory, pool: Weak<Shared>) -> Self {
        Self { len: memory.len, memory, pool }
    }

    /// A longer buffer with arbitrary contents and no pool. It keeps this one's pages where it can.
    ///
    /// Panics if this one has a pool, or has room for `len` bytes already.
    pub fn grown(mut self, len: usize) -> Option<Self> {
        assert!(len > self.memory.len && self.pool.strong_count() == 0);
        Some(Self::pooled(mem::replace(&mut self.memory, Memory::empty()).grown(len)?, Weak::new()))
    }

    /// Shows only the first `len` bytes. All the memory still goes back to the pool.
    pub fn truncate(&mut self, len: usize) {
        self.len = self.len.min(len);
    }

    /// The first byte, for code that shares the buffer out itself.
    ///
    /// Writing through the pointer is sound while no slice of the same bytes is alive.
    pub fn as_raw(&self) -> *mut u8 {
        self.memory.start.as_ptr()
    }

    /// A value that stays with the memory through reuse, and is dropped just before it is freed.
    ///
    /// The first call makes it. Returns `None` if that call made a value of another type.
    pub fn attachment<T: Any + Send + Sync>(&self, make: impl FnOnce() -> T) -> Option<&T> {
        self.memory.attachment.get_or_init(|| Box::new(make())).downcast_ref()
    }
}

impl Deref for Buffer {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        // SAFETY: the memory is at least `len` initialised bytes that live as long as `self`.
        unsafe { slice::from_raw_parts(self.as_raw(), self.len) }
    }
}

impl DerefMut for Buffer {
    fn deref_mut(&mut self) -> &mut [u8] {
        // SAFETY: as in `deref`, and `&mut self` excludes every other slice.
        unsafe { slice::from_raw_parts_mut(self.as_raw(), self.len) }
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        if let Some(pool) = self.pool.upgrade() {
            pool.put_back(mem::replace(&mut self.memory, Memory::empty()));
        }
    }
}

impl fmt::Debug for Buffer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Buffer({} bytes)", self.len)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn buffers_of_every_size_are_aligned_zeros() {
        for len in [0, 1, 63, MAPPED_FROM - 1, MAPPED_FROM, 3 << 20] {
            let buffer = Buffer::zeroed(len).unwrap();
            assert_eq!(buffer.len(), len);
            assert_eq!(buffer.as_ptr() as usize % ALIGNMENT, 0);
            assert!(buffer.iter().all(|&byte| byte == 0));
        }
    }

    #[test]
    fn a_buffer_grows_from_any_size_to_any_larger() {
        let mut buffer = Buffer::zeroed(0).unwrap();
        for len in [63, MAPPED_FROM, MAPPED_FROM + 1, 5 << 20] {
            buffer = buffer.grown(len).unwrap();
            assert_eq!((buffer.len(), buffer.as_ptr() as usize % ALIGNMENT), (len, 0));
            buffer.fill(len as u8);
            assert_eq!(buffer[len - 1], len as u8);
        }
        assert!(buffer.grown(usize::MAX / 2).is_none());
    }

    #[test]
    fn an_impossible_size_is_refused() {
        assert!(Buffer::zeroed(usize::MAX / 2).is_none());
    }
}
