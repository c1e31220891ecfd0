//! The choice of instruction set.
#![allow(unsafe_code)]

/// The vector instructions that kernels may use. It never claims more than the CPU has.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Isa {
    #[cfg_attr(not(target_arch = "x86_64"), allow(dead_code))]
    avx2: bool,
}

impl Isa {
    pub const PORTABLE: Self = Self { avx2: false };

    pub fn detect() -> Self {
        #[cfg(target_arch = "x86_64")]
        if std::env::var_os("INFEED_SIMD").is_none_or(|choice| choice != "portable") {
            return Self {
                avx2: is_x86_feature_detected!("avx2") && is_x86_feature_detected!("f16c"),
            };
        }
        Self::PORTABLE
    }

    #[cfg(target_arch = "x86_64")]
    pub fn has_avx2(self) -> bool {
        self.avx2
    }

    /// Runs plain Rust that the compiler may vectorise for this instruction set. Only code that is
    /// inlined gains, so mark the closure and what it calls `#[inline(always)]`.
    #[inline(always)]
    pub fn vectorize<R>(self, work: impl FnOnce() -> R) -> R {
        #[cfg(target_arch = "x86_64")]
        if self.avx2 {
            #[target_feature(enable = "avx2,f16c")]
            fn with_avx2<R>(work: impl FnOnce() -> R) -> R {
                work()
            }
            // SAFETY: `avx2` is set only when both features were detected.
            return unsafe { with_avx2(work) };
        }
        work()
    }
}

/// Calls a function of the `avx2` module in scope if `isa` allows it, or else its twin in the
/// `portable` module. Both must be safe functions.
macro_rules! twins {
    ($isa:expr, $name:ident($($argument:expr),* $(,)?)) => {{
        #[cfg(target_arch = "x86_64")]
        #[allow(unsafe_code)]
        let result = if $isa.has_avx2() {
            // SAFETY: all that the function asks for is AVX2 and F16C, which the CPU has.
            unsafe { avx2::$name($($argument),*) }
        } else {
            portable::$name($($argument),*)
        };
        #[cfg(not(target_arch = "x86_64"))]
        let result = {
            let _ = $isa;
            portable::$name($($argument),*)
        };
        result
    }};
}
pub(super) use twins;
