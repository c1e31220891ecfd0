//! The filters on eight rows at once.
//!
//! A pixel waits for its left neighbour, so one row keeps a vector almost empty. Here each row has
//! a lane, and runs one pixel behind the row above, which is then just far enough ahead.

use std::arch::x86_64::*;

use bytemuck::cast;
use infeed_simd::x86::{ZERO, shuffle, transpose_lanes};
use infeed_simd::{load, store};

use super::{AVERAGE, BAND, Layout, PAETH, SUB, UP};

/// The pixels of a row in one load.
const GROUP: usize = 4;

#[target_feature(enable = "avx2")]
pub(super) fn unfilter<const CHANNELS: usize>(layout: Layout, lines: &[u8], out: &mut [u8]) {
    let Layout { size, line_len, .. } = layout;
    let stride = layout.stride();
    let spread = shuffle!(|i| if i % 4 < CHANNELS { i / 4 * CHANNELS + i % 4 } else { ZERO });
    let gather =
        shuffle!(|i| if i < 4 * CHANNELS { i / CHANNELS * 4 + i % CHANNELS } else { ZERO });
    for top in (0..size.height).step_by(BAND) {
        let lines = &lines[top * line_len..];
        let (above, out) = out[top * stride..].split_at_mut(stride);
        let mut band = Band::new(std::array::from_fn(|row| lines[row * line_len]));
        for x in (0..size.width + BAND - 1).step_by(GROUP) {
            let at = x * CHANNELS;
            let line = |row: usize| load(&lines[1 + at + row * (line_len - CHANNELS)..]);
            let mut rows = [_mm256_setzero_si256(); GROUP];
            for (row, pixels) in rows.iter_mut().enumerate() {
                *pixels = _mm256_shuffle_epi8(_mm256_set_m128i(line(row + 4), line(row)), spread);
            }
            let mut steps = transpose_lanes(rows);
            let above: [u8; 16] = load(&above[at..]);
            for (step, pixels) in steps.iter_mut().enumerate() {
                *pixels = band.step(*pixels, load(&above[step * CHANNELS..]));
            }
            for (row, pixels) in transpose_lanes(steps).into_iter().enumerate() {
                let [upper, lower]: [__m128i; 2] = cast(_mm256_shuffle_epi8(pixels, gather));
                store(&mut out[at + row * (stride - CHANNELS)..], upper);
                store(&mut out[at + (row + 4) * (stride - CHANNELS)..], lower);
            }
        }
    }
}

/// One pixel of each row, in four bytes.
struct Band {
    /// Which rows use each neighbour. Sub, Up and None are Paeth with the others at zero.
    uses_left: __m256i,
    uses_up: __m256i,
    uses_corner: __m256i,
    averages: __m256i,
    columns: __m256i,
    left: __m256i,
    corner: __m256i,
}

impl Band {
    #[inline]
    #[target_feature(enable = "avx2")]
    fn new(filters: [u8; BAND]) -> Self {
        let filters = _mm256_cvtepu8_epi32(_mm_cvtsi64_si128(i64::from_le_bytes(filters)));
        let is = |filter: u8| _mm256_cmpeq_epi32(filters, _mm256_set1_epi32(filter.into()));
        Self {
            uses_left: _mm256_or_si256(is(SUB), is(PAETH)),
            uses_up: _mm256_or_si256(is(UP), is(PAETH)),
            uses_corner: is(PAETH),
            averages: is(AVERAGE),
            columns: _mm256_setr_epi32(0, -1, -2, -3, -4, -5, -6, -7),
            left: _mm256_setzero_si256(),
            corner: _mm256_setzero_si256(),
        }
    }

    /// The next pixel of each row, given its filtered bytes and the pixel above the first row's.
    #[inline]
    #[target_feature(enable = "avx2")]
    fn step(&mut self, filtered: __m256i, above: i32) -> __m256i {
        let left = self.left;
        let carried =
            _mm256_inserti128_si256::<1>(_mm256_set1_epi32(above), _mm256_castsi256_si128(left));
        let up = _mm256_alignr_epi8::<12>(left, carried);
        // Rows that have not begun stay at zero, which is what lies left of the image.
        let filtered = _mm256_andnot_si256(_mm256_srai_epi32::<31>(self.columns), filtered);
        self.columns = _mm256_add_epi32(self.columns, _mm256_set1_epi32(1));

        let rounding = _mm256_and_si256(_mm256_xor_si256(left, up), _mm256_set1_epi8(1));
        let average = _mm256_sub_epi8(_mm256_avg_epu8(left, up), rounding);
        let sum = _mm256_add_epi8(filtered, _mm256_and_si256(average, self.averages));
        let nearest = paeth(
            _mm256_and_si256(left, self.uses_left),
            _mm256_and_si256(up, self.uses_up),
            _mm256_and_si256(self.corner, self.uses_corner),
        );
        (self.left, self.corner) = (_mm256_add_epi8(sum, nearest), up);
        self.left
    }
}

/// As the portable twin's, with differences that stop at zero.
#[inline]
#[target_feature(enable = "avx2")]
fn paeth(left: __m256i, up: __m256i, corner: __m256i) -> __m256i {
    let (low, high) = (_mm256_min_epu8(left, up), _mm256_max_epu8(left, up));
    let (below, above) = (_mm256_subs_epu8(corner, low), _mm256_subs_epu8(high, corner));
    let at_most_half = |a, b| _mm256_cmpeq_epi8(_mm256_min_epu8(a, _mm256_subs_epu8(b, a)), a);
    let unless_high = _mm256_blendv_epi8(corner, low, at_most_half(above, below));
    _mm256_blendv_epi8(unless_high, high, at_most_half(below, above))
}
