//! Which instruction set runs.
//!
//! Internal to infeed, with no stable API: depend on the `infeed` crate.
//!
//! A kernel is either plain Rust that [`Isa::vectorize`] compiles once for each instruction set, or
//! a pair of [`twins!`] that give the same bytes.
#![allow(unsafe_code)]

#[cfg(target_arch = "aarch64")]
pub mod arm;
mod hints;
mod slices;
#[cfg(target_arch = "x86_64")]
pub mod x86;

pub use hints::{at_once, prefetch, rarely};
pub use slices::{blocks, load, store};

/// The instructions that kernels may use. It never claims more than the CPU has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Isa {
    /// What every CPU of the target has.
    Portable,
    /// The x86-64 CPUs since Haswell and Zen.
    #[cfg(target_arch = "x86_64")]
    Avx2(Avx2),
    /// Those since Ice Lake and Zen 4. Most kernels run their AVX2 code.
    #[cfg(target_arch = "x86_64")]
    Avx512(Avx512),
    /// The 64-bit Arm CPUs. Kernels without NEON code run their portable twin.
    #[cfg(target_arch = "aarch64")]
    Neon(Neon),
}

/// Proof that the CPU has AVX2, BMI1, BMI2, F16C, LZCNT, MOVBE and POPCNT.
#[cfg(target_arch = "x86_64")]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Avx2(());

/// Proof that it also has AVX-512 with BW, VBMI, VBMI2 and VNNI.
#[cfg(target_arch = "x86_64")]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Avx512(());

/// Proof that the CPU has NEON.
#[cfg(target_arch = "aarch64")]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Neon(());

impl Isa {
    /// The fastest that this CPU has, unless `INFEED_SIMD` is `portable` or, on x86-64, `avx2`.
    pub fn detect() -> Self {
        let limit = match std::env::var("INFEED_SIMD").as_deref() {
            Ok("portable") => 1,
            Ok("avx2") => 2,
            _ => usize::MAX,
        };
        Self::available().take(limit).last().unwrap_or(Self::Portable)
    }

    /// All that this CPU has, from the slowest to the fastest.
    pub fn available() -> impl Iterator<Item = Self> {
        #[cfg(target_arch = "x86_64")]
        let vectors = {
            macro_rules! has {
                ($($feature:tt),*) => { $(is_x86_feature_detected!($feature))&&* };
            }
            let avx2 = has!("avx2", "bmi1", "bmi2", "f16c", "lzcnt", "movbe", "popcnt");
            let avx512 = avx2 && has!("avx512bw", "avx512vbmi", "avx512vbmi2", "avx512vnni");
            [avx2.then_some(Self::Avx2(Avx2(()))), avx512.then_some(Self::Avx512(Avx512(())))]
        };
        #[cfg(target_arch = "aarch64")]
        let vectors =
            [std::arch::is_aarch64_feature_detected!("neon").then_some(Self::Neon(Neon(())))];
        #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
        let vectors: [Option<Self>; 0] = [];
        [Self::Portable].into_iter().chain(vectors.into_iter().flatten())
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
            Self::Avx2(_) | Self::Avx512(_) => unsafe { avx2(work) },
            // NEON is part of the target, so the compiler already uses it in plain Rust.
            #[cfg(target_arch = "aarch64")]
            Self::Neon(_) => portable(work),
        }
    }
}

/// Calls the function of this name in the module in scope that suits `isa`: `avx2` or `portable`,
/// or `avx512` and `neon` where the call names them.
///
/// All must be safe functions, and ask for no feature beyond those that the token proves.
#[macro_export]
macro_rules! twins {
    (@ $widest:ident $arm:ident, $isa:expr, $name:ident $(::<$constant:tt>)? ($($argument:expr),* $(,)?)) => {
        match $isa {
            $crate::Isa::Portable => portable::$name$(::<$constant>)?($($argument),*),
            #[cfg(target_arch = "x86_64")]
            #[allow(unsafe_code, clippy::macro_metavars_in_unsafe)]
            // SAFETY: all that the function asks for is features that the token proves.
            $crate::Isa::Avx2(_) => unsafe { avx2::$name$(::<$constant>)?($($argument),*) },
            #[cfg(target_arch = "x86_64")]
            #[allow(unsafe_code, clippy::macro_metavars_in_unsafe)]
            // SAFETY: as above.
            $crate::Isa::Avx512(_) => unsafe { $widest::$name$(::<$constant>)?($($argument),*) },
            #[cfg(target_arch = "aarch64")]
            #[allow(unsafe_code, unused_unsafe, clippy::macro_metavars_in_unsafe)]
            // SAFETY: as above.
            $crate::Isa::Neon(_) => unsafe { $arm::$name$(::<$constant>)?($($argument),*) },
        }
    };
    (with avx512 and neon, $($call:tt)*) => {
        $crate::twins!(@ avx512 neon, $($call)*)
    };
    (with neon, $($call:tt)*) => {
        $crate::twins!(@ avx2 neon, $($call)*)
    };
    ($isa:expr, $($call:tt)*) => {
        $crate::twins!(@ avx2 portable, $isa, $($call)*)
    };
}

#[cfg(all(test, target_arch = "aarch64"))]
mod tests {
    use super::*;

    /// Otherwise the tests of twins would compare the portable code with itself.
    #[test]
    fn arm_has_neon() {
        assert_eq!(Isa::available().collect::<Vec<_>>(), [Isa::Portable, Isa::Neon(Neon(()))]);
    }
}
