//! What the AVX2 kernels share.
//!
//! Their inner loops avoid `map`, `fold` and `from_fn`: those are compiled without AVX2, so
//! the compiler does not reliably inline closures into them that use it.

use std::arch::x86_64::*;

/// How a shuffle asks for a zero.
pub const ZERO: usize = 0x80;

/// A constant shuffle, the same in both lanes, in which byte `i` comes from the given byte.
#[macro_export]
macro_rules! shuffle {
    (|$i:ident| $source:expr) => {
        bytemuck::cast::<[u8; 32], __m256i>(
            const {
                let (mut bytes, mut $i) = ([0; 32], 0);
                while $i < 16 {
                    bytes[$i] = $source as u8;
                    bytes[16 + $i] = bytes[$i];
                    $i += 1;
                }
                bytes
            },
        )
    };
}
pub use shuffle;

/// Transposes the two squares of `N` by `N` elements that lie in the low and in the high lanes.
///
/// # Safety
///
/// The CPU must have AVX2, so only kernels can call this without `unsafe`.
#[inline]
#[target_feature(enable = "avx2")]
pub fn transpose_lanes<const N: usize>(mut rows: [__m256i; N]) -> [__m256i; N] {
    // Each perfect shuffle moves one bit of an element's index from the row to the column.
    for _ in 0..N.ilog2() {
        let old = rows;
        for i in 0..N / 2 {
            let (a, b) = (old[i], old[i + N / 2]);
            (rows[2 * i], rows[2 * i + 1]) = match N {
                16 => (_mm256_unpacklo_epi8(a, b), _mm256_unpackhi_epi8(a, b)),
                8 => (_mm256_unpacklo_epi16(a, b), _mm256_unpackhi_epi16(a, b)),
                4 => (_mm256_unpacklo_epi32(a, b), _mm256_unpackhi_epi32(a, b)),
                _ => (_mm256_unpacklo_epi64(a, b), _mm256_unpackhi_epi64(a, b)),
            };
        }
    }
    rows
}
