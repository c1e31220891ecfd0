//! Keyed random numbers. Saved states depend on these bits, so golden vectors pin them.
//!
//! Nothing draws from a shared generator: each use derives its own [`Key`] from the seed and from
//! where it stands (epoch, position, field, op), so no order of execution can change a draw.

/// The increment of SplitMix64: 2^64 over the golden ratio.
const GAMMA: u64 = 0x9e37_79b9_7f4a_7c15;

/// SplitMix64's finaliser, a bijection in which every input bit affects every output bit.
const fn mix(mut bits: u64) -> u64 {
    bits = (bits ^ (bits >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    bits = (bits ^ (bits >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    bits ^ (bits >> 31)
}

/// A hash of a seed and a path of numbers and names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Key(u64);

impl Key {
    /// The root key of a seed.
    pub const fn new(seed: u64) -> Self {
        Self(mix(seed.wrapping_add(GAMMA)))
    }

    /// The child key for a number.
    #[must_use]
    pub const fn with(self, number: u64) -> Self {
        Self(mix(self.0.wrapping_mul(GAMMA) ^ mix(number.wrapping_add(GAMMA))))
    }

    /// The child key for a name, or for any other bytes.
    #[must_use]
    pub fn named(self, name: impl AsRef<[u8]>) -> Self {
        let name = name.as_ref();
        name.chunks(8).fold(self.with(name.len() as u64), |key, chunk| {
            let mut word = [0; 8];
            word[..chunk.len()].copy_from_slice(chunk);
            key.with(u64::from_le_bytes(word))
        })
    }

    /// The hash itself.
    pub const fn bits(self) -> u64 {
        self.0
    }

    /// A stream of draws.
    pub const fn rng(self) -> Rng {
        Rng(self.0)
    }
}

/// A reproducible stream of random numbers (SplitMix64).
#[derive(Clone, Debug)]
pub struct Rng(u64);

impl Rng {
    /// 64 random bits.
    pub fn bits(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(GAMMA);
        mix(self.0)
    }

    /// An integer in `0..bound`, or 0 if `bound` is 0. The bias is below `bound / 2^64`.
    pub fn below(&mut self, bound: u64) -> u64 {
        ((u128::from(self.bits()) * u128::from(bound)) >> 64) as u64
    }

    /// An integer in `0..=most`.
    pub(crate) fn up_to(&mut self, most: usize) -> usize {
        self.below(most as u64 + 1) as usize
    }

    /// A normally distributed number (Box and Muller's method).
    pub fn normal(&mut self, mean: f64, std: f64) -> f64 {
        let radius = (-2.0 * libm::log(1.0 - self.uniform(0.0, 1.0))).sqrt();
        mean + std * radius * libm::cos(self.uniform(0.0, std::f64::consts::TAU))
    }

    /// A number from the symmetric distribution Beta(alpha, alpha).
    pub(crate) fn beta(&mut self, alpha: f64) -> f64 {
        // In logarithms, because gamma variates underflow when alpha is small.
        let [first, second] = [(); 2].map(|()| {
            libm::log(self.gamma(alpha + 1.0))
                + libm::log(1.0 - self.uniform(0.0, 1.0)) / alpha.max(1e-30)
        });
        1.0 / (1.0 + libm::exp(second - first))
    }

    /// A gamma variate of a shape of at least 1 (Marsaglia and Tsang's method).
    fn gamma(&mut self, shape: f64) -> f64 {
        let base = shape - 1.0 / 3.0;
        loop {
            let z = self.normal(0.0, 1.0);
            let root = 1.0 + z / (9.0 * base).sqrt();
            let cube = root * root * root;
            let threshold = 0.5 * z * z + base * (1.0 - cube + libm::log(cube));
            if cube > 0.0 && libm::log(self.uniform(0.0, 1.0)) < threshold {
                return base * cube;
            }
        }
    }

    /// A number in `[low, high)`.
    pub fn uniform(&mut self, low: f64, high: f64) -> f64 {
        let unit = (self.bits() >> 11) as f64 / (1u64 << 53) as f64;
        low + (high - low) * unit
    }

    /// True with probability `p`.
    pub fn chance(&mut self, p: f64) -> bool {
        self.uniform(0.0, 1.0) < p
    }
}
