//! A row of units as planes of luma and half-size chroma.

use infeed_tensor::Pixels;

pub(super) struct Strip {
    /// Whole groups of chroma blocks; the last column and row of the image fill up the rest.
    width: usize,
    planes: [Vec<u8>; 3],
    /// One row's red, green and blue.
    colours: [Vec<u8>; 3],
    /// Their sums over squares of four pixels.
    sums: [Vec<u16>; 3],
}

impl Strip {
    pub(super) fn new(width: usize) -> Self {
        Self {
            width,
            planes: [16, 4, 4].map(|rows| vec![0; rows * width]),
            colours: [(); 3].map(|()| vec![0; width]),
            sums: [(); 3].map(|()| vec![0; width / 2]),
        }
    }

    /// The samples from a block's corner on, and the distance between their rows.
    #[inline(always)]
    pub(super) fn block(&self, component: usize, top: usize, left: usize) -> (&[u8], usize) {
        let stride = if component == 0 { self.width } else { self.width / 2 };
        (&self.planes[component][top * stride + left..], stride)
    }

    #[inline(always)]
    pub(super) fn fill(&mut self, pixels: Pixels, top: usize) {
        let row = |y: usize| pixels.row((top + y).min(pixels.size().height - 1));
        if pixels.channels() == 1 {
            for (y, luma) in self.planes[0].chunks_exact_mut(self.width).take(8).enumerate() {
                luma[..pixels.size().width].copy_from_slice(row(y));
                extend_last(luma, pixels.size().width);
            }
            return;
        }
        for y in 0..16 {
            self.add_row(y, row(y).as_chunks().0);
            if y % 2 == 1 {
                self.finish_chroma(y / 2);
            }
        }
    }

    #[inline(always)]
    fn add_row(&mut self, y: usize, row: &[[u8; 3]]) {
        let [red, green, blue] = &mut self.colours;
        for (((r, g), b), pixel) in
            red.iter_mut().zip(green.iter_mut()).zip(blue.iter_mut()).zip(row)
        {
            [*r, *g, *b] = *pixel;
        }
        for (colour, sums) in self.colours.iter_mut().zip(&mut self.sums) {
            extend_last(colour, row.len());
            for (sum, &pair) in sums.iter_mut().zip(colour.as_chunks().0) {
                let pair = u16::from_le_bytes(pair);
                *sum += (pair & 0xFF) + (pair >> 8);
            }
        }
        let [red, green, blue] = &self.colours;
        let luma = &mut self.planes[0][y * self.width..][..self.width];
        for (((luma, &r), &g), &b) in luma.iter_mut().zip(red).zip(green).zip(blue) {
            *luma = weigh([r.into(), g.into(), b.into()], [9798, 19_235, 3735], 15, 0);
        }
    }

    #[inline(always)]
    fn finish_chroma(&mut self, y: usize) {
        const WEIGHTS: [[i16; 3]; 2] = [[-5529, -10_855, 16_384], [16_384, -13_720, -2664]];
        let [red, green, blue] = &self.sums;
        for (plane, weights) in self.planes[1..].iter_mut().zip(WEIGHTS) {
            let chroma = &mut plane[y * red.len()..][..red.len()];
            for (((chroma, &r), &g), &b) in chroma.iter_mut().zip(red).zip(green).zip(blue) {
                *chroma = weigh([r as i16, g as i16, b as i16], weights, 17, 128);
            }
        }
        self.sums.iter_mut().for_each(|sums| sums.fill(0));
    }
}

/// A weighted sum with `fraction` bits of fraction. Halves round down, which keeps the chroma of
/// pure red and blue within a byte.
#[inline(always)]
fn weigh(colours: [i16; 3], weights: [i16; 3], fraction: u32, centre: i32) -> u8 {
    let term = |at: usize| i32::from(colours[at]) * i32::from(weights[at]);
    let bias = (centre << fraction) + (1 << (fraction - 1)) - 1;
    ((term(0) + term(1) + term(2) + bias) >> fraction) as u8
}

#[inline(always)]
fn extend_last(row: &mut [u8], filled: usize) {
    let last = row[filled - 1];
    row[filled..].fill(last);
}
