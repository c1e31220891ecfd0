//! The loops that have a vector version. Each gives the same bytes as its portable twin.

#[cfg(target_arch = "x86_64")]
mod avx2;
#[cfg(target_arch = "x86_64")]
mod avx512;
mod basis;
#[cfg(target_arch = "aarch64")]
mod neon;
mod portable;

use infeed_simd::{Isa, twins};

use super::block::BlockPair;
use super::entropy::BlockRow;

/// Kernels work in steps of this many samples, so rows need as much room after their end.
pub(super) const STEP: usize = 32;

/// The kernels of one instruction set.
#[derive(Clone, Copy, Debug)]
pub(super) struct Kernels(pub(super) Isa);

/// What is added before the division by 16, for the left and the right sample of a couple.
pub(super) type Rounding = [u8; 2];

impl Kernels {
    /// Copies bytes, turning `FF 00` into `FF`, and returns how many it read and wrote.
    ///
    /// It stops before any other `FF`, once it has written `wanted` bytes, or near the end of
    /// either slice. It may overwrite the bytes of `out` that follow.
    #[inline]
    pub(super) fn unstuff(self, stuffed: &[u8], out: &mut [u8], wanted: usize) -> (usize, usize) {
        twins!(with avx512 and neon, self.0, unstuff(stuffed, out, wanted))
    }

    /// Dequantises blocks and transforms each into `N` by `N` samples, for `N` of 8, 4 or 2.
    #[inline]
    pub(super) fn inverse_dct<const N: usize>(
        self,
        blocks: BlockRow,
        steps: &BlockPair,
        out: &mut [u8],
        stride: usize,
    ) {
        twins!(with avx512 and neon, self.0, inverse_dct::<N>(blocks, steps, out, stride));
    }

    /// Dequantises and transforms a row-major block with no rounding to integers, centred on 128.
    #[inline]
    pub(super) fn float_inverse_dct(self, block: &[i16; 64], steps: &[f32; 64]) -> [[f32; 8]; 8] {
        twins!(self.0, float_inverse_dct(block, steps))
    }

    /// Doubles the width of a row that lies a quarter of the way from `near` to `far`.
    ///
    /// Both start one sample to the left of `out`, whose length is a multiple of [`STEP`].
    #[inline]
    pub(super) fn upsample(self, near: &[u8], far: &[u8], rounding: Rounding, out: &mut [u8]) {
        twins!(with avx512 and neon, self.0, upsample(near, far, rounding, out));
    }

    /// Converts and interleaves rows, whose length is a multiple of [`STEP`]. Each step's pixels
    /// start `spacing` bytes after those of the one before.
    #[inline]
    pub(super) fn ycbcr_to_rgb(self, rows: [&[u8]; 3], out: &mut [u8], spacing: usize) {
        twins!(with avx512 and neon, self.0, ycbcr_to_rgb(rows, out, spacing));
    }
}

#[cfg(test)]
mod tests {
    use std::fmt::Debug;

    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    /// The decoder's tests see only the fastest kernels, and only what encoders write.
    fn assert_all_agree<T: Debug + PartialEq>(run: impl Fn(Kernels) -> T) {
        let expected = run(Kernels(Isa::Portable));
        Isa::available().for_each(|isa| assert_eq!(run(Kernels(isa)), expected, "{isa:?}"));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(0), ..Default::default() })]

        #[test]
        fn any_blocks_transform_alike(
            values in vec(any::<i16>(), 6 * BlockPair::LEN),
            (count, skips_first, shift) in (1..=5usize, any::<bool>(), 0..12),
        ) {
            let pair = |values: &[i16; BlockPair::LEN]| BlockPair(values.map(|it| it >> shift));
            let pairs: Vec<_> = values.as_chunks().0.iter().map(pair).collect();
            let steps = BlockPair::splat(&pairs[5].block(0).map(|it| it as u16 % 4));
            let blocks =
                BlockRow { component: 0, row: 0, column: 0, pairs: &pairs[..count], skips_first };
            assert_all_agree(|kernels| {
                let mut out = [[0; 8 * 90]; 3];
                kernels.inverse_dct::<8>(blocks, &steps, &mut out[0], 90);
                kernels.inverse_dct::<4>(blocks, &steps, &mut out[1], 90);
                kernels.inverse_dct::<2>(blocks, &steps, &mut out[2], 90);
                out
            });
        }

        #[test]
        fn any_rows_upsample_and_convert_alike(
            samples in vec(any::<u8>(), 3 * 5 * STEP),
            (steps, gap) in (1..=5usize, 0..40usize),
        ) {
            let rows = [0, 1, 2].map(|row| &samples[row * 5 * STEP..][..steps * STEP]);
            assert_all_agree(|kernels| {
                let (mut line, mut pixels) = (vec![0; steps * STEP], vec![0; 5 * (3 * STEP + gap)]);
                kernels.upsample(rows[0], rows[1], [8, 7], &mut line);
                kernels.ycbcr_to_rgb(rows, &mut pixels, 3 * STEP + gap);
                (line, pixels)
            });
        }

        #[test]
        fn unstuffing_gives_the_bytes_before_a_marker(
            plain in vec(prop_oneof![Just(0xFF), Just(0), any::<u8>()], 0..400),
        ) {
            let stuff = |bytes: &[u8]| -> Vec<u8> {
                bytes.iter().flat_map(|&it| if it == 0xFF { vec![it, 0] } else { vec![it] }).collect()
            };
            let stuffed = [&stuff(&plain)[..], &[0xFF, 0xD9], &[0; 70]].concat();
            for isa in Isa::available() {
                let mut out = vec![0; stuffed.len()];
                let (read, written) = Kernels(isa).unstuff(&stuffed, &mut out, usize::MAX);
                prop_assert_eq!((read, &out[..written]), (stuffed.len() - 72, &plain[..]));
            }
        }
    }
}
