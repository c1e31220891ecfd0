//! Surviving a mapped file that shrinks, or whose disk fails.
//!
//! Touching a page that is gone raises SIGBUS. If it belongs to a mapping of ours, the handler
//! marks that mapping as lost and replaces all of it with zeros, so the reader carries on and finds
//! the mark when it is done. Any other SIGBUS goes to the handler that was there before.

#![allow(unsafe_code)]

use std::ffi::{c_int, c_void};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicUsize, Ordering::SeqCst};
use std::{mem, ptr};

/// Half of Linux's default `vm.max_map_count`: the allocator and libraries need the rest.
const MAX_MAPPINGS: usize = 32_768;

struct Entry {
    /// Zero while the entry is free.
    start: AtomicUsize,
    len: AtomicUsize,
    is_lost: AtomicBool,
}

static ENTRIES: [Entry; MAX_MAPPINGS] = [const {
    Entry { start: AtomicUsize::new(0), len: AtomicUsize::new(0), is_lost: AtomicBool::new(false) }
}; MAX_MAPPINGS];
static NEXT_ENTRY: AtomicUsize = AtomicUsize::new(0);
static ENTRIES_TAKEN: AtomicUsize = AtomicUsize::new(0);

/// The action that ours replaced, until a signal is passed on to it. It is never freed.
static PREVIOUS: AtomicPtr<libc::sigaction> = AtomicPtr::new(ptr::null_mut());

/// A mapping's entry in the handler's table.
pub(super) struct Guard(&'static Entry);

impl Guard {
    /// Guards `mapped`, unless the table is full.
    ///
    /// # Safety
    /// `mapped` must be a whole read-only mapping, and stay mapped until the guard is dropped.
    pub(super) unsafe fn new(mapped: &[u8]) -> Option<Self> {
        let take = |taken| (taken < MAX_MAPPINGS).then_some(taken + 1);
        ENTRIES_TAKEN.fetch_update(SeqCst, SeqCst, take).ok()?;
        install_handler();
        let start = mapped.as_ptr().expose_provenance();
        loop {
            let entry = &ENTRIES[NEXT_ENTRY.fetch_add(1, SeqCst) % MAX_MAPPINGS];
            if entry.start.compare_exchange(0, start, SeqCst, SeqCst).is_ok() {
                entry.is_lost.store(false, SeqCst);
                entry.len.store(mapped.len(), SeqCst);
                return Some(Self(entry));
            }
        }
    }

    pub(super) fn is_lost(&self) -> bool {
        self.0.is_lost.load(SeqCst)
    }
}

impl Drop for Guard {
    fn drop(&mut self) {
        self.0.len.store(0, SeqCst);
        self.0.start.store(0, SeqCst);
        ENTRIES_TAKEN.fetch_sub(1, SeqCst);
    }
}

/// Puts our handler first. Python and the frameworks install theirs at any time.
pub(super) fn install_handler() {
    let handler = on_sigbus as extern "C" fn(c_int, *mut libc::siginfo_t, *mut c_void) as usize;
    // SAFETY: zeros are a valid `sigaction`, both pointers are valid, and the handler has the
    // signature that `SA_SIGINFO` asks for.
    unsafe {
        let (mut ours, mut before): (libc::sigaction, libc::sigaction) = mem::zeroed();
        (ours.sa_sigaction, ours.sa_flags) = (handler, libc::SA_SIGINFO | libc::SA_ONSTACK);
        if libc::sigaction(libc::SIGBUS, &ours, &mut before) == 0 && before.sa_sigaction != handler
        {
            PREVIOUS.store(Box::into_raw(Box::new(before)), SeqCst);
        }
    }
}

extern "C" fn on_sigbus(signal: c_int, info: *mut libc::siginfo_t, _: *mut c_void) {
    // SAFETY: the kernel passes a valid `siginfo_t`. A positive code marks a fault, with its
    // address; the others come from `kill` and `raise`.
    let address = unsafe { ((*info).si_code > 0).then(|| (*info).si_addr().addr()) };
    if address.is_some_and(replace_with_zeros) {
        return;
    }
    // Only once, since that handler may pass the signal back to ours.
    let previous = PREVIOUS.swap(ptr::null_mut(), SeqCst);
    // SAFETY: `previous` is null or lives for ever, and these calls are allowed in a handler.
    unsafe {
        if previous.is_null() {
            libc::signal(signal, libc::SIG_DFL);
        } else {
            libc::sigaction(signal, previous, ptr::null_mut());
        }
        // A fault happens again by itself when this returns.
        if address.is_none() {
            libc::raise(signal);
        }
    }
}

/// Whether `address` was in a mapping of ours, which now reads as zeros.
fn replace_with_zeros(address: usize) -> bool {
    ENTRIES.iter().any(|entry| {
        let (start, len) = (entry.start.load(SeqCst), entry.len.load(SeqCst));
        // Another thread may have reused the entry between those two reads.
        if address.wrapping_sub(start) >= len || start == 0 || entry.start.load(SeqCst) != start {
            return false;
        }
        entry.is_lost.store(true, SeqCst);
        let flags = libc::MAP_FIXED | libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
        let start = ptr::with_exposed_provenance_mut(start);
        // SAFETY: this is exactly a read-only mapping of ours, which the faulting thread keeps alive.
        unsafe { libc::mmap(start, len, libc::PROT_READ, flags, -1, 0) != libc::MAP_FAILED }
    })
}
