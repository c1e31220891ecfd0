//! Giving freed heap memory back to the system.
//!
//! glibc keeps up to 64 MiB of freed memory in each of its arenas, and a large host has an arena
//! for every thread. A library decoder's temporary buffers would stay there, outside any cap.

#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

/// Smaller blocks, such as most photos, are cheaper to keep than to fault in again.
const RETURNED_FROM: usize = 512 << 10;
/// A multiple of the page size on any processor.
const LARGEST_PAGE: usize = 64 << 10;

thread_local! {
    static RETURNS_MEMORY: Cell<bool> = const { Cell::new(false) };
}

/// The system's allocator, except on threads that have called [`return_freed_memory`].
///
/// infeed's programs and its Python extension install it. It affects no other code's memory there.
pub struct Allocator;

/// Makes the large blocks that this thread frees through [`Allocator`] leave the process at once.
pub fn return_freed_memory() {
    RETURNS_MEMORY.set(true);
}

/// Gives back the free pages that lie between the heap's live blocks.
pub fn trim_heap() {
    // SAFETY: the call has no preconditions.
    #[cfg(target_env = "gnu")]
    unsafe {
        libc::malloc_trim(0)
    };
}

// SAFETY: every call is passed to `System` unchanged.
unsafe impl GlobalAlloc for Allocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's contract is `System`'s.
        unsafe { System.alloc(layout) }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: as above.
        unsafe { System.alloc_zeroed(layout) }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: as above.
        unsafe { System.realloc(block, layout, size) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        if layout.size() >= RETURNED_FROM && RETURNS_MEMORY.get() {
            let skipped = block.addr().wrapping_neg() % LARGEST_PAGE;
            let len = (layout.size() - skipped) / LARGEST_PAGE * LARGEST_PAGE;
            // SAFETY: these whole pages lie within the block, whose contents nobody needs any more.
            unsafe { libc::madvise(block.add(skipped).cast(), len, libc::MADV_DONTNEED) };
        }
        // SAFETY: as above.
        unsafe { System.dealloc(block, layout) }
    }
}
