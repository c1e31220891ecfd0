//! A macroblock's coefficients to the differences from its prediction.
//!
//! Each coefficient of all the blocks lies together, so plain loops transform them side by side.

use std::array::from_fn;

use super::shuffle::transposed;

/// Sixteen of luma, four of each chroma plane, one that may hold luma's means, and padding.
pub(super) const BLOCKS: usize = 32;
pub(super) const CHROMA: usize = 16;
pub(super) const MEANS: usize = 24;

/// The row-major index of each coefficient, in the order of coding.
const ZIGZAG: [usize; 16] = [0, 1, 4, 8, 5, 2, 3, 6, 9, 12, 13, 10, 7, 11, 14, 15];

/// By position in that order and by block, a running total to which each coefficient adds twice its
/// size, and one if it is negative. Zeros follow a block's last token.
pub(super) type Coded = [[u16; BLOCKS]; 16];

/// By block and row-major position.
pub(super) type Residuals = [[i16; 16]; BLOCKS];

/// The quantisation steps of each block's DC and AC coefficients.
#[derive(Clone, Copy)]
pub(super) struct Steps([[i16; BLOCKS]; 2]);

impl Steps {
    pub(super) fn new(luma: [i16; 2], chroma: [i16; 2], means: [i16; 2]) -> Self {
        Self(from_fn(|class| {
            from_fn(|block| match block {
                ..CHROMA => luma[class],
                CHROMA..MEANS => chroma[class],
                _ => means[class],
            })
        }))
    }
}

/// The values of any real image fit 16 bits all the way. Those of a damaged one may wrap.
#[inline(always)]
pub(super) fn residuals(coded: &Coded, steps: &Steps, has_means: bool) -> Residuals {
    let mut values = [[0i16; BLOCKS]; 16];
    let mut before = &[0; BLOCKS];
    for (position, totals) in ZIGZAG.into_iter().zip(coded) {
        for block in 0..BLOCKS {
            let coded = totals[block].saturating_sub(before[block]);
            let (size, sign) = ((coded / 2) as i16, -((coded % 2) as i16));
            values[position][block] =
                ((size ^ sign) - sign).wrapping_mul(steps.0[position.min(1)][block]);
        }
        before = totals;
    }
    if has_means {
        let means = inverse_hadamard(from_fn(|position| values[position][MEANS].into()));
        values[0][..CHROMA].copy_from_slice(&means);
    }
    for column in 0..4 {
        transform(&mut values, [0, 4, 8, 12].map(|row| row + column), 0, 0);
    }
    for row in [0, 4, 8, 12] {
        transform(&mut values, [0, 1, 2, 3].map(|column| row + column), 4, 3);
    }
    bytemuck::cast(transposed::<i16, { 16 * BLOCKS }>(bytemuck::cast(values), 16))
}

/// One line of the inverse DCT, in every block.
#[inline(always)]
fn transform(values: &mut [[i16; BLOCKS]; 16], line: [usize; 4], bias: i16, shift: u32) {
    // The square root of 2 times the cosine and the sine of a sixteenth of a turn, each less one.
    let times =
        |value: i16, excess: i32| value.wrapping_add(((i32::from(value) * excess) >> 16) as i16);
    let (cosine, sine) = (20_091, -30_068);
    let ([a, b, c, d], mut out) = (line.map(|position| values[position]), [[0; BLOCKS]; 4]);
    for block in 0..BLOCKS {
        let (a, b, c, d) = (a[block].wrapping_add(bias), b[block], c[block], d[block]);
        let outer = (a.wrapping_add(c), times(b, cosine).wrapping_add(times(d, sine)));
        let inner = (a.wrapping_sub(c), times(b, sine).wrapping_sub(times(d, cosine)));
        out[0][block] = outer.0.wrapping_add(outer.1) >> shift;
        out[1][block] = inner.0.wrapping_add(inner.1) >> shift;
        out[2][block] = inner.0.wrapping_sub(inner.1) >> shift;
        out[3][block] = outer.0.wrapping_sub(outer.1) >> shift;
    }
    for (position, out) in line.into_iter().zip(out) {
        values[position] = out;
    }
}

#[inline(always)]
fn inverse_hadamard(block: [i32; 16]) -> [i16; 16] {
    let line =
        |[a, b, c, d]: [i32; 4]| [a + b + c + d, a + b - c - d, a - b - c + d, a - b + c - d];
    let columns: [_; 4] = from_fn(|x| line(from_fn(|y| block[4 * y + x])));
    let rows: [_; 4] = from_fn(|y| line(from_fn(|x| columns[x][y])));
    from_fn(|at| ((rows[at / 4][at % 4] + 3) >> 3) as i16)
}
