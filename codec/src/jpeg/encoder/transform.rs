//! Samples to quantised coefficients, for eight neighbouring blocks at once.
//!
//! A vector holds the same coefficient of each block, so nothing is transposed or shuffled.

use std::array::from_fn;

use crate::jpeg::block::ZIGZAG;

/// The blocks in a [`Group`].
pub(super) const GROUP: usize = 8;

/// The steps of ITU-T T.81, annex K, for luma and chroma. They are quality 50.
#[rustfmt::skip]
const USUAL_STEPS: [[u8; 64]; 2] = [
    [
        16, 11, 10, 16,  24,  40,  51,  61,    12, 12, 14, 19,  26,  58,  60,  55,
        14, 13, 16, 24,  40,  57,  69,  56,    14, 17, 22, 29,  51,  87,  80,  62,
        18, 22, 37, 56,  68, 109, 103,  77,    24, 35, 55, 64,  81, 104, 113,  92,
        49, 64, 78, 87, 103, 121, 120, 101,    72, 92, 95, 98, 112, 100, 103,  99,
    ],
    [
        17, 18, 24, 47,  99,  99,  99,  99,    18, 21, 26, 66,  99,  99,  99,  99,
        24, 26, 56, 99,  99,  99,  99,  99,    47, 66, 99, 99,  99,  99,  99,  99,
        99, 99, 99, 99,  99,  99,  99,  99,    99, 99, 99, 99,  99,  99,  99,  99,
        99, 99, 99, 99,  99,  99,  99,  99,    99, 99, 99, 99,  99,  99,  99,  99,
    ],
];

/// What [`butterflies`] leaves each frequency multiplied by: √2 cos(kπ/16), and 1 for the first.
const GAINS: [f32; 8] =
    [1.0, 1.387_039_9, 1.306_563, 1.175_875_5, 1.0, 0.785_694_96, 0.541_196_1, 0.275_899_38];

/// Adding this leaves a small float, rounded, in the low bits of the sum.
const ROUNDER: f32 = (3 << 22) as f32;

/// The coefficients of neighbouring blocks, in the order of coding.
#[repr(C, align(32))]
pub(super) struct Group {
    pub(super) dc: [i32; GROUP],
    /// As [`size_and_bits`]. The first is the DC again, and is not read.
    pub(super) ac: [[u32; GROUP]; 64],
    /// A bit for each coefficient that is not zero, in a low and a high half.
    nonzero: [[u32; GROUP]; 2],
}

impl Group {
    pub(super) const EMPTY: Self =
        Self { dc: [0; GROUP], ac: [[0; GROUP]; 64], nonzero: [[0; GROUP]; 2] };

    /// A bit for each AC coefficient of a block that is not zero.
    #[inline(always)]
    pub(super) fn nonzero(&self, block: usize) -> u64 {
        u64::from(self.nonzero[1][block]) << 32 | u64::from(self.nonzero[0][block] & !1)
    }
}

/// The number of bits that a value is coded in, and those bits in the upper half.
#[inline(always)]
pub(super) fn size_and_bits(value: i32) -> u32 {
    let size = (((value.abs() as f32).to_bits() >> 23) as i32 - 126).max(0);
    (((value + (value >> 31)) & ((1 << size) - 1)) << 16 | size) as u32
}

pub(super) struct Quantiser {
    /// In the order of coding.
    pub(super) steps: [u8; 64],
    factors: [f32; 64],
}

impl Quantiser {
    /// Scales the usual steps as libjpeg does, so that a quality means what people are used to.
    pub(super) fn new(slot: usize, quality: u8) -> Self {
        let quality = u32::from(quality);
        let percent = if quality < 50 { 5000 / quality } else { 200 - 2 * quality };
        let scale = |step: u8| ((u32::from(step) * percent + 50) / 100).clamp(1, 255) as u8;
        let steps = ZIGZAG.map(|at| scale(USUAL_STEPS[slot][at]));
        let gain = |at: usize| 8.0 * GAINS[at / 8] * GAINS[at % 8];
        let factors = from_fn(|nth| 1.0 / (f32::from(steps[nth]) * gain(ZIGZAG[nth])));
        Self { steps, factors }
    }

    /// Transforms the blocks at the start of eight rows that lie `stride` apart.
    #[inline(always)]
    pub(super) fn transform(&self, samples: &[u8], stride: usize, out: &mut Group) {
        let mut values = [[0.0; GROUP]; 64];
        for (y, row) in values.as_chunks_mut::<8>().0.iter_mut().enumerate() {
            let words: [[u32; 2]; GROUP] =
                bytemuck::pod_read_unaligned(&samples[y * stride..][..8 * GROUP]);
            for (block, halves) in words.into_iter().enumerate() {
                let sample = |x: usize| (u32::from_le(halves[x / 4]) >> (x % 4 * 8) & 255) as i32;
                let frequencies = butterflies(from_fn(|x| (sample(x) - 128) as f32));
                (0..8).for_each(|x| row[x][block] = frequencies[x]);
            }
        }
        for x in 0..8 {
            #[allow(clippy::needless_range_loop, reason = "it indexes each of eight rows")]
            for block in 0..GROUP {
                let frequencies = butterflies(from_fn(|y| values[8 * y + x][block]));
                (0..8).for_each(|y| values[8 * y + x][block] = frequencies[y]);
            }
        }

        let round = |value: f32| (value + ROUNDER).to_bits() as i32 - ROUNDER.to_bits() as i32;
        out.dc = from_fn(|block| round(values[0][block] * self.factors[0]));
        for half in 0..2 {
            let mut nonzero = [0; GROUP];
            for nth in (32 * half..32 * half + 32).rev() {
                let values = &values[ZIGZAG[nth] % 64];
                for block in 0..GROUP {
                    let value = round(values[block] * self.factors[nth]);
                    out.ac[nth][block] = size_and_bits(value);
                    nonzero[block] = 2 * nonzero[block] + u32::from(value != 0);
                }
            }
            out.nonzero[half] = nonzero;
        }
    }
}

/// The scaled DCT of Arai, Agui and Nakajima, which needs five products.
#[inline(always)]
fn butterflies(line: [f32; 8]) -> [f32; 8] {
    const HALF_ROOT: f32 = std::f32::consts::FRAC_1_SQRT_2;
    let [s0, s1, s2, s3] = from_fn(|at| line[at] + line[7 - at]);
    let [d0, d1, d2, d3] = from_fn(|at| line[at] - line[7 - at]);

    let (outer, inner, slope) = (s0 + s3, s1 + s2, s0 - s3);
    let turned = (s1 - s2 + slope) * HALF_ROOT;

    let (near, middle, far) = (d3 + d2, (d2 + d1) * HALF_ROOT, d1 + d0);
    let shared = (near - far) * 0.382_683_43;
    let (near, far) = (near * GAINS[6] + shared, far * GAINS[2] + shared);
    let (above, below) = (d0 + middle, d0 - middle);
    [
        outer + inner,
        above + far,
        slope + turned,
        below - near,
        outer - inner,
        below + near,
        slope - turned,
        above - far,
    ]
}
