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
