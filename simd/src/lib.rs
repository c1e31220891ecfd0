//! Which instruction set runs.
//!
//! Internal to infeed, with no stable API: depend on the `infeed` crate.
//!
//! A kernel is either plain Rust that [`Isa::vectorize`] compiles once for each instruction set, or
//! a pair of [`twins!`] that give the same bytes.
#![allow(unsafe_code)]

#[cfg(target_arch = "x86_64")]
pub mod x86;

/// The instructions that kernels may use. It never claims more than the CPU has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Isa {
    /// What every CPU of the target has.
    Portable,
    /// The x86-64 CPUs since Haswell and Zen.
    #[cfg(target_arch = "x86_64")]
    Avx2(Avx2),
}

/// Proof that the CPU has AVX2, BMI1, BMI2, F16C, LZCNT, MOVBE and POPCNT.
#[cfg(target_arch = "x86_64")]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Avx2(());

impl Isa {
    /// The fastest that this CPU has, unless `INFEED_SIMD` is `portable`.
    pub fn detect() -> Self {
        #[cfg(target_arch = "x86_64")]
        if std::env::var_os("INFEED_SIMD").is_none_or(|choice| choice != "portable")
            && is_x86_feature_detected!("avx2")
            && is_x86_feature_detected!("bmi1")
            && is_x86_feature_detected!("bmi2")
            && is_x86_feature_detected!("f16c")
            && is_x86_feature_detected!("lzcnt")
            && is_x86_feature_detected!("movbe")
            && is_x86_feature_detected!("popcnt")
        {
            return Self::Avx2(Avx2(()));
        }
        Self::Portable
    }

    /// Runs plain Rust that is compiled for this instruction set. Only code that is inlined gains,
    /// so mark the closure and what it calls `#[inline(always)]`.
    #[inline(always)]
    pub fn vectorize<R>(self, work: impl FnOnce() -> R) -> R {
        #[inline(never)]
        fn portable<R>(work: impl FnOnce() -> R) -> R {
            work()
        }
        #[cfg(target_arch = "x86_64")]
        #[target_feature(enable = "avx2,bmi1,bmi2,f16c,lzcnt,movbe,popcnt")]
        fn avx2<R>(work: impl FnOnce() -> R) -> R {
            work()
        }
        match self {
            Self::Portable => portable(work),
            #[cfg(target_arch = "x86_64")]
            // SAFETY: the token proves that the CPU has these features.
            Self::Avx2(_) => unsafe { avx2(work) },
        }
    }
}

/// Calls the function of this name in the module in scope that suits `isa`: `avx2` or `portable`.
///
/// Both must be safe functions, and ask for no feature beyond those that the token proves.
#[macro_export]
macro_rules! twins {
    ($isa:expr, $name:ident $(::<$constant:tt>)? ($($argument:expr),* $(,)?)) => {
        match $isa {
            $crate::Isa::Portable => portable::$name$(::<$constant>)?($($argument),*),
            #[cfg(target_arch = "x86_64")]
            #[allow(unsafe_code, clippy::macro_metavars_in_unsafe)]
            // SAFETY: all that the function asks for is features that the token proves.
            $crate::Isa::Avx2(_) => unsafe { avx2::$name$(::<$constant>)?($($argument),*) },
        }
    };
}

/// Asks for the cache line at `offset`, which may lie outside `bytes`.
#[inline(always)]
pub fn prefetch(bytes: &[u8], offset: usize) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 CPU has the instruction, and it never faults, whatever the address.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T0>(bytes.as_ptr().wrapping_add(offset).cast());
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = (bytes, offset);
}
