//! Hints to the CPU and to the compiler, which change no result.

/// Asks for the cache line at `offset`, which may lie outside `bytes`.
#[inline(always)]
pub fn prefetch(bytes: &[u8], offset: usize) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 CPU has the instruction, and it never faults, whatever the address.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T0>(bytes.as_ptr().wrapping_add(offset).cast());
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: every AArch64 CPU has the instruction, and it never faults, whatever the address.
    unsafe {
        let address = bytes.as_ptr().wrapping_add(offset);
        std::arch::asm!(
            "prfm pldl1keep, [{}]",
            in(reg) address,
            options(readonly, nostack, preserves_flags),
        );
    }
    #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
    let _ = (bytes, offset);
}

/// Tells the compiler to keep the branch that calls this out of the way.
#[cold]
#[inline(always)]
pub fn rarely() {}

/// Has a value computed here and as written. The compiler might otherwise put that off and keep the
/// operands in registers meanwhile, or merge it into a later sum that something is waiting for.
#[inline(always)]
pub fn at_once(value: u64) -> u64 {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: the assembly is empty.
    let value = unsafe {
        let mut value = value;
        std::arch::asm!("/* {} */", inout(reg) value, options(nomem, nostack, preserves_flags));
        value
    };
    value
}
