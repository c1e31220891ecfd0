//! Samples to quantised coefficients.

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

type Row = [f32; 8];

/// The weight of each sample, by row, in each frequency, by column.
const BASIS: [Row; 8] = {
    // Half the cosines of 0 to 8 sixteenths of a half turn.
    let halves = [
        0.5,
        0.490_392_64,
        0.461_939_77,
        0.415_734_8,
        0.353_553_38,
        0.277_785_12,
        0.191_341_71,
        0.097_545_16,
        0.0,
    ];
    let (mut basis, mut at) = ([[halves[4]; 8]; 8], 0);
    while at < 64 {
        let (sample, frequency) = (at / 8, at % 8);
        let angle = (2 * sample + 1) * frequency % 32;
        let angle = if angle > 16 { 32 - angle } else { angle };
        if frequency > 0 {
            basis[sample][frequency] = if angle > 8 { -halves[16 - angle] } else { halves[angle] };
        }
        at += 1;
    }
    basis
};

/// Adding this leaves a small float, rounded, in the low bits of the sum.
const ROUNDER: f32 = (3 << 22) as f32;

pub(super) struct Quantiser {
    /// In row-major order.
    pub(super) steps: [u8; 64],
    reciprocals: [f32; 64],
}

impl Quantiser {
    /// Scales the usual steps as libjpeg does, so that a quality means what people are used to.
    pub(super) fn new(slot: usize, quality: u8) -> Self {
        let quality = u32::from(quality);
        let percent = if quality < 50 { 5000 / quality } else { 200 - 2 * quality };
        let scale = |step: u8| ((u32::from(step) * percent + 50) / 100).clamp(1, 255) as u8;
        let steps = USUAL_STEPS[slot].map(scale);
        Self { steps, reciprocals: steps.map(|step| 1.0 / f32::from(step)) }
    }

    /// Both passes are sums of whole rows, which needs no transposing.
    #[inline(always)]
    pub(super) fn transform(&self, samples: &[f32], stride: usize) -> [i32; 64] {
        let (mut rows, mut frequencies) = ([[0.0; 8]; 8], [[0.0; 8]; 8]);
        for (y, row) in rows.iter_mut().enumerate() {
            *row =
                weighted_sum(&BASIS, samples[y * stride..].first_chunk().expect("a whole block"));
        }
        for (frequency, row) in frequencies.iter_mut().enumerate() {
            *row = weighted_sum(&rows, &BASIS.map(|weights| weights[frequency]));
        }
        let mut block = [0; 64];
        for ((out, value), reciprocal) in
            block.iter_mut().zip(frequencies.as_flattened()).zip(&self.reciprocals)
        {
            *out = (value * reciprocal + ROUNDER).to_bits() as i32 - ROUNDER.to_bits() as i32;
        }
        block
    }
}

#[inline(always)]
fn weighted_sum(rows: &[Row; 8], weights: &Row) -> Row {
    let mut sum = [0.0; 8];
    for (column, sum) in sum.iter_mut().enumerate() {
        let pair =
            |at: usize| rows[at][column] * weights[at] + rows[at + 1][column] * weights[at + 1];
        *sum = (pair(0) + pair(2)) + (pair(4) + pair(6));
    }
    sum
}
