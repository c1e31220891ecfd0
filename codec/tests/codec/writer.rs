//! Writes JPEGs from random coefficients, to reach what real encoders rarely produce.

use infeed_tensor::Size;

use crate::support::Random;

/// How large coefficients get.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Content {
    /// DC only.
    Flat,
    /// Small enough that samples stay near their range.
    Tame,
    /// Up to 15 bits in every position.
    Wild,
}

#[derive(Clone, Copy, Debug)]
pub struct Recipe {
    pub size: Size,
    pub luma: Size,
    pub components: usize,
    pub restart_interval: usize,
    pub content: Content,
    pub seed: u64,
}

pub struct Written {
    pub file: Vec<u8>,
    /// Where the frame header and the coded data start.
    pub frame: usize,
    pub scan: usize,
    /// By component, block row and block column. Blocks are row-major.
    pub blocks: Vec<Vec<Vec<[i16; 64]>>>,
    pub tables: Vec<[u16; 64]>,
}

impl Recipe {
    pub const PHOTO: Self = Self {
        size: Size::new(100, 150),
        luma: Size::new(2, 2),
        components: 3,
        restart_interval: 0,
        content: Content::Tame,
        seed: 1,
    };

    pub fn random(random: &mut Random) -> Self {
        let (components, limit) = (random.pick(&[1, 3, 3, 3]), random.pick(&[6, 40, 200]));
        let most = if components == 1 { 1 } else { 2 };
        Self {
            size: Size::new(1 + random.below(limit), 1 + random.below(limit)),
            luma: Size::new(1 + random.below(most), 1 + random.below(most)),
            components,
            restart_interval: random.pick(&[0, 0, 0, 1, 3, 10]),
            content: random.pick(&[Content::Flat, Content::Tame, Content::Tame, Content::Wild]),
            seed: random.below(1 << 30) as u64,
        }
    }

    pub fn sampling(&self, component: usize) -> Size {
        if component == 0 { self.luma } else { Size::new(1, 1) }
    }

    pub fn write(&self) -> Written {
        let (random, order) = (&mut Random(self.seed), zigzag());
        let mut out = Bits::after(vec![0xFF, 0xD8]);
        let [height, width, interval] = [self.size.height, self.size.width, self.restart_interval]
            .map(|n| (n as u16).to_be_bytes());
        let mut frame = [&[8][..], &height, &width, &[self.components as u8]].concat();
        let (mut scan, mut codes, mut tables) = (vec![self.components as u8], vec![], vec![]);
        for component in 0..self.components {
            let (id, sampling) = (component as u8, self.sampling(component));
            let limit = if self.content == Content::Wild { 65_535 } else { 6 };
            let table: [u16; 64] = std::array::from_fn(|_| 1 + random.below(limit) as u16);
            let steps = order.iter().flat_map(|&at| table[at].to_be_bytes());
            out.segment(0xDB, &[0x10 | id].into_iter().chain(steps).collect::<Vec<_>>());
            tables.push(table);
            codes.push([
                out.huffman_table(id, 16, random),
                out.huffman_table(0x10 | id, 256, random),
            ]);
            frame.extend([id + 1, (sampling.width << 4 | sampling.height) as u8, id]);
            scan.extend([id + 1, id * 0x11]);
        }
        let frame_start = out.file.len();
        out.segment(0xC1, &frame);
        out.segment(0xDD, &interval);
        out.segment(0xDA, &[&scan[..], &[0, 63, 0]].concat());

        let scan = out.file.len();
        let rows = self.size.height.div_ceil(8 * self.luma.height);
        let columns = self.size.width.div_ceil(8 * self.luma.width);
        let mut blocks: Vec<_> =
            (0..self.components).map(|c| vec![vec![]; rows * self.sampling(c).height]).collect();
        let mut last = [0; 3];
        for mcu in 0..rows * columns {
            if mcu > 0 && mcu.is_multiple_of(self.restart_interval) {
                out.marker(0xD0 + ((mcu / self.restart_interval - 1) % 8) as u8);
                last = [0; 3];
            }
            for component in 0..self.components {
                let sampling = self.sampling(component);
                for within in 0..sampling.area() {
                    let mut coded = self.coefficients(random);
                    let mut block = [0; 64];
                    order.iter().zip(coded).for_each(|(&at, value)| block[at] = value);
                    blocks[component][mcu / columns * sampling.height + within / sampling.width]
                        .push(block);
                    coded[0] -= std::mem::replace(&mut last[component], block[0]);
                    out.block(&coded, &codes[component]);
                }
            }
        }
        out.marker(0xD9);
        Written { file: out.file, frame: frame_start, scan, blocks, tables }
    }

    fn coefficients(&self, random: &mut Random) -> [i16; 64] {
        let (len, bits) = match self.content {
            Content::Flat => (1, 1),
            Content::Tame => (random.pick(&[1, 5, 20, 64]), 5),
            Content::Wild => (random.pick(&[1, 30, 64]), 15),
        };
        let rarity = random.pick(&[1, 2, 20]);
        std::array::from_fn(|at| {
            let limit = 1 << (1 + random.below(bits)).min(if at == 0 { 14 } else { 15 });
            let value = random.below(limit) as i16 * random.pick(&[-1, 1]);
            if at < len && random.below(rarity) == 0 { value } else { 0 }
        })
    }
}

pub fn zigzag() -> Vec<usize> {
    let mut order: Vec<usize> = (0..64).collect();
    order.sort_by_key(|at| {
        (at / 8 + at % 8, if (at / 8 + at % 8) % 2 == 1 { at / 8 } else { at % 8 })
    });
    order
}

/// The code and its length for each symbol.
pub type Codes = Vec<(u64, usize)>;

pub struct Bits {
    pub file: Vec<u8>,
    pending: u64,
    count: usize,
}

impl Bits {
    pub fn after(file: Vec<u8>) -> Self {
        Self { file, pending: 0, count: 0 }
    }

    pub fn put(&mut self, (bits, count): (u64, usize)) {
        (self.pending, self.count) = (self.pending << count | bits, self.count + count);
        while self.count >= 8 {
            self.count -= 8;
            let byte = (self.pending >> self.count) as u8;
            self.file.extend(&[byte, 0][..1 + usize::from(byte == 0xFF)]);
        }
    }

    pub fn marker(&mut self, marker: u8) {
        let padding = (8 - self.count) % 8;
        self.put(((1 << padding) - 1, padding));
        self.file.extend([0xFF, marker]);
    }

    pub fn segment(&mut self, marker: u8, body: &[u8]) {
        self.marker(marker);
        self.file.extend((body.len() as u16 + 2).to_be_bytes());
        self.file.extend(body);
    }

    /// Gives the symbols random lengths from 1 to 16, small ones mostly the short codes.
    pub fn huffman_table(&mut self, place: u8, symbols: usize, random: &mut Random) -> Codes {
        let mut order: Vec<usize> = (0..symbols).collect();
        order.sort_by_cached_key(|symbol| symbol % 16 + symbol / 16 + random.below(4));
        let (mut codes, mut counts) = (vec![(0, 0); symbols], [0; 16]);
        let (mut len, mut used) = (1, 0);
        for (index, &symbol) in order.iter().enumerate() {
            len = 16.min(len + usize::from(random.below(4) == 0));
            while used + (1 << (16 - len)) + (symbols - index) > 1 << 16 {
                len += 1;
            }
            codes[symbol] = ((used >> (16 - len)) as u64, len);
            used += 1 << (16 - len);
            counts[len - 1] += 1;
        }
        let order: Vec<u8> = order.into_iter().map(|symbol| symbol as u8).collect();
        self.segment(0xC4, &[&[place][..], &counts, &order].concat());
        codes
    }

    fn block(&mut self, values: &[i16; 64], [dc, ac]: &[Codes; 2]) {
        self.coefficient(dc, 0, values[0]);
        let mut run = 0;
        for &value in &values[1..] {
            run += 1;
            if value != 0 {
                (0..(run - 1) / 16).for_each(|_| self.put(ac[0xF0]));
                self.coefficient(ac, (run - 1) % 16, value);
                run = 0;
            }
        }
        if run > 0 {
            self.put(ac[0]);
        }
    }

    pub fn coefficient(&mut self, codes: &Codes, run: usize, value: i16) {
        let size = (16 - value.unsigned_abs().leading_zeros()) as usize;
        self.put(codes[run << 4 | size]);
        self.put(((i64::from(value) - i64::from(value < 0)) as u64 & ((1 << size) - 1), size));
    }
}
