//! The IDCTs as matrices: libjpeg's integer ones multiplied out, and the exact one.
//!
//! libjpeg rounds only at the end of each pass, so any order of the sums gives its results. Sums
//! wrap, and the first pass saturates to 16 bits, which no encoder's output comes near.

/// The weight of each frequency in each sample of a line's first half. The second half mirrors
/// it, with the odd frequencies negated.
pub(super) const fn weights(size: usize) -> &'static [[i32; 8]] {
    match size {
        8 => &[
            [8192, 11363, 10703, 9633, 8192, 6437, 4433, 2260],
            [8192, 9633, 4433, -2259, -8192, -11362, -10704, -6436],
            [8192, 6437, -4433, -11362, -8192, 2261, 10704, 9633],
            [8192, 2260, -10703, -6436, 8192, 9633, -4433, -11363],
        ],
        4 => &[
            [16384, 20995, 15137, 7373, 0, -4926, -6270, -4176],
            [16384, 8697, -15137, -17799, 0, 11893, 6270, -1730],
        ],
        _ => &[[32768, 29692, 0, -10426, 0, 6967, 0, -5906]],
    }
}

/// How a pass scales its sums down.
#[derive(Clone, Copy)]
pub(super) struct Descale {
    pub(super) bias: i32,
    pub(super) shift: i32,
}

impl Descale {
    /// The pass down the columns keeps two bits of fraction.
    pub(super) const fn columns(size: usize) -> Self {
        let shift = weights(size)[0][0].ilog2() as i32 - 2;
        Self { bias: 1 << (shift - 1), shift }
    }

    /// The pass along the rows drops those, divides by 8, and centres the samples on 128.
    pub(super) const fn rows(size: usize) -> Self {
        let shift = weights(size)[0][0].ilog2() as i32 + 5;
        Self { bias: (1 << (shift - 1)) + (128 << shift), shift }
    }
}

/// cos(kπ/16) / 2. They are written out because `cos` differs from platform to platform.
const HALF_COSINES: [f32; 9] = [
    0.5,
    0.490_392_63,
    0.461_939_75,
    0.415_734_8,
    0.353_553_38,
    0.277_785_12,
    0.191_341_71,
    0.097_545_16,
    0.0,
];

/// The weight of each frequency (outer) in each sample (inner) of the orthonormal inverse DCT.
pub(super) const FLOAT_BASIS: [[f32; 8]; 8] = {
    let (mut basis, mut index) = ([[HALF_COSINES[4]; 8]; 8], 8);
    while index < 64 {
        let angle = (2 * (index % 8) + 1) * (index / 8) % 32;
        let angle = if angle > 16 { 32 - angle } else { angle };
        basis[index / 8][index % 8] =
            if angle > 8 { -HALF_COSINES[16 - angle] } else { HALF_COSINES[angle] };
        index += 1;
    }
    basis
};
