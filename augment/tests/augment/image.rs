//! Test images, and running ops on them.

use infeed_augment::{Chain, Input, Key, Layout, Op, Plan, Scratch};
use infeed_tensor::{Buffer, DType, Pixels, Size};

/// A list of ops of different types.
macro_rules! ops {
    ($($op:expr),* $(,)?) => { [$(infeed_augment::Op::from($op)),*] };
}
pub(crate) use ops;

/// A packed image, channels last.
#[derive(Clone, Debug, PartialEq)]
pub struct Image {
    pub size: Size,
    pub channels: usize,
    pub dtype: DType,
    pub bytes: Vec<u8>,
}

impl Image {
    pub fn from_fn(shape: [usize; 3], mut value: impl FnMut(usize, usize, usize) -> u8) -> Self {
        let [height, width, channels] = shape;
        let bytes = (0..height * width * channels)
            .map(|i| value(i / channels / width, i / channels % width, i % channels))
            .collect();
        Self { size: Size::new(height, width), channels, dtype: DType::UInt8, bytes }
    }

    /// The hardest image for anything that interpolates.
    pub fn noise(shape: [usize; 3], seed: u64) -> Self {
        let mut rng = Key::new(seed).rng();
        Self::from_fn(shape, |_, _, _| rng.bits() as u8)
    }

    /// Each pixel holds its row, its column and 255.
    pub fn coordinates(height: usize, width: usize) -> Self {
        Self::from_fn([height, width, 3], |y, x, c| [y as u8, x as u8, 255][c])
    }

    pub fn shape(&self) -> [usize; 3] {
        [self.size.height, self.size.width, self.channels]
    }

    pub fn pixels(&self) -> Pixels<'_> {
        Pixels::packed(&self.bytes, self.dtype, self.size, self.channels)
    }

    /// A pixel's bytes.
    pub fn at(&self, y: usize, x: usize) -> &[u8] {
        let pixel = self.pixels().pixel_len();
        &self.pixels().row(y)[x * pixel..][..pixel]
    }

    pub fn floats(&self) -> Vec<f32> {
        self.bytes.as_chunks().0.iter().map(|&bytes| f32::from_ne_bytes(bytes)).collect()
    }

    pub fn to(&self, dtype: DType) -> Self {
        self.run(&[], 0, Some(dtype), Layout::ChannelsLast).0
    }

    /// The result in the image's own type.
    pub fn apply(&self, ops: &[Op], seed: u64) -> Self {
        self.apply_with_plan(ops, seed).0
    }

    pub fn apply_with_plan(&self, ops: &[Op], seed: u64) -> (Self, Plan) {
        self.run(ops, seed, Some(self.dtype), Layout::ChannelsLast)
    }

    pub fn run(&self, ops: &[Op], seed: u64, dtype: Option<DType>, layout: Layout) -> (Self, Plan) {
        let input = Input { size: Some(self.size), channels: self.channels };
        let chain = Chain::new(ops, input, dtype, layout).unwrap();
        (self.through(&chain, seed, layout), plan_for(&chain, self.size, seed))
    }

    pub fn through(&self, chain: &Chain, seed: u64, layout: Layout) -> Self {
        let [height, width, channels] = match (chain.shape(), layout) {
            (shape, Layout::ChannelsLast) => shape,
            ([c, h, w], Layout::ChannelsFirst) => [h, w, c],
        };
        let len = height * width * channels * chain.dtype().size();
        let bytes = self.execute(&plan_for(chain, self.size, seed), len);
        Self { size: Size::new(height, width), channels, dtype: chain.dtype(), bytes }
    }

    /// Runs a plan in vector code on a view, and in portable code on an unaligned copy of just the
    /// region, over different stale bytes. The two must agree, within the memory promised.
    pub fn execute(&self, plan: &Plan, len: usize) -> Vec<u8> {
        let view = self.pixels().crop(plan.region());
        let copy = [&[0], &view.to_vec()[..]].concat();
        let copy = Pixels::packed(&copy[1..], self.dtype, view.size(), self.channels);
        let [vector, portable] = [(view, Scratch::new(), 0), (copy, Scratch::portable(), 0xa5)]
            .map(|(region, mut scratch, stale)| {
                let mut out = Buffer::zeroed(len).unwrap();
                out.fill(stale);
                plan.run(region, &mut scratch, &mut out, &mut |_| {}).unwrap();
                assert_eq!(scratch.held_bytes(), plan.memory_needed(self.dtype));
                let first = out.to_vec();
                plan.run(region, &mut scratch, &mut out, &mut |_| {}).unwrap();
                assert!(first == *out, "a used scratch gives other bytes: {plan:?}");
                first
            });
        assert!(vector == portable, "vector and portable code differ: {plan:?}");
        vector
    }

    /// The largest difference between two images of bytes.
    pub fn distance(&self, other: &Self) -> u8 {
        assert_eq!(self.shape(), other.shape());
        self.bytes.iter().zip(&other.bytes).map(|(a, b)| a.abs_diff(*b)).max().unwrap()
    }
}

pub fn plan_for(chain: &Chain, size: Size, seed: u64) -> Plan {
    let mut plan = Plan::default();
    chain.plan(size, Key::new(seed), &mut plan).unwrap();
    plan
}

/// A chain for RGB images of any size.
pub fn open_chain(ops: &[Op]) -> Chain {
    Chain::new(ops, Input { size: None, channels: 3 }, None, Layout::ChannelsLast).unwrap()
}

/// The first drawn parameter of that name.
pub fn drawn(plan: &Plan, name: &str) -> f64 {
    let mut values = plan.parameters().into_iter().flat_map(|op| op.values);
    values.find(|value| value.0 == name).unwrap().1
}

/// The same cases on every run.
pub fn seeded(cases: u32) -> proptest::test_runner::Config {
    proptest::test_runner::Config {
        cases,
        rng_seed: proptest::test_runner::RngSeed::Fixed(0),
        failure_persistence: None,
        ..Default::default()
    }
}
