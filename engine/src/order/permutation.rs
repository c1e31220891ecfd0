//! A shuffle that needs no buffer. Saved states depend on it, so golden vectors pin it.

use infeed_augment::Key;

/// Pairs of Feistel rounds. Four rounds suffice for wide halves; narrow ones need more.
const DOUBLE_ROUNDS: u64 = 4;

/// Tiny Feistel networks favour some orders, so short lists borrow a network of this width.
const MIN_BITS: u32 = 8;

/// A keyed one-to-one map of `0..len` onto itself, evaluated one index at a time.
///
/// A Feistel network permutes the next power of two, and is applied again until the result is in
/// range ("cycle walking"), which takes fewer than two tries on average.
#[derive(Clone, Copy, Debug)]
pub struct Permutation {
    key: Key,
    len: u64,
}

impl Permutation {
    /// The permutation of `0..len` that belongs to `key`.
    pub fn new(key: Key, len: u64) -> Self {
        Self { key, len }
    }

    /// Where `index` goes. Panics unless it is below `len`.
    pub fn at(&self, mut index: u64) -> u64 {
        assert!(index < self.len, "the index must be within the permutation");
        let bits = (u64::BITS - (self.len - 1).leading_zeros()).max(MIN_BITS);
        let low_bits = bits / 2;
        let (low_mask, high_mask) = ((1 << low_bits) - 1, (1 << (bits - low_bits)) - 1);
        loop {
            let (mut high, mut low) = (index >> low_bits, index & low_mask);
            for round in 0..DOUBLE_ROUNDS {
                high ^= self.key.with((2 * round) << 32 | low).bits() & high_mask;
                low ^= self.key.with((2 * round + 1) << 32 | high).bits() & low_mask;
            }
            index = high << low_bits | low;
            if index < self.len {
                return index;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shuffled(seed: u64, len: u64) -> Vec<u64> {
        let permutation = Permutation::new(Key::new(seed), len);
        (0..len).map(|index| permutation.at(index)).collect()
    }

    #[test]
    fn it_is_one_to_one_around_powers_of_two() {
        for len in (1..=14).flat_map(|bits| [(1 << bits) - 1, 1 << bits, (1 << bits) + 1]) {
            let mut seen = shuffled(len, len);
            seen.sort_unstable();
            assert!(seen.into_iter().eq(0..len), "{len}");
        }
    }

    #[test]
    fn golden_vectors() {
        assert_eq!(shuffled(0, 10), [1, 2, 7, 0, 9, 5, 3, 4, 8, 6]);
        let huge = Permutation::new(Key::new(7), u64::MAX);
        assert_eq!(
            [huge.at(0), huge.at(1 << 40)],
            [12_733_175_821_897_927_765, 7_963_927_509_136_666_838]
        );
    }

    #[test]
    fn every_order_of_four_is_equally_likely() {
        let mut counts = std::collections::HashMap::new();
        for seed in 0..24_000 {
            *counts.entry(shuffled(seed, 4)).or_insert(0.0) += 1.0;
        }
        let chi_squared: f64 = counts.values().map(|n| (n - 1000.0) * (n - 1000.0) / 1000.0).sum();
        assert_eq!(counts.len(), 24);
        assert!(chi_squared < 50.0, "{chi_squared} with 23 degrees of freedom");
    }

    #[test]
    fn neighbours_land_far_apart() {
        let order = shuffled(1, 100_000);
        let gaps: u64 = order.windows(2).map(|pair| pair[0].abs_diff(pair[1])).sum();
        let mean_gap = gaps as f64 / 1e5 / 1e5;
        assert!((mean_gap - 1.0 / 3.0).abs() < 0.005, "{mean_gap}");
    }
}
