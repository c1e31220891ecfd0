//! The block shuffle, as arithmetic. Saved states depend on it, so golden vectors pin it.
//!
//! An epoch's records, permuted in blocks, form one stream. It is cut into windows of whole steps,
//! and each window into one stretch for each lane, within which the records are permuted again.

use infeed_augment::{Key, Rng};

use super::Permutation;
use crate::BlockShuffle;

/// Where `index` goes when `0..len` is permuted in blocks of `block`.
pub(super) fn permute(key: Key, len: u64, block: u64, index: u64) -> u64 {
    if block == 1 {
        return Permutation::new(key, len).at(index);
    }
    let blocks = len / block;
    let moved = match index / block {
        number if number < blocks => {
            Permutation::new(key, blocks).at(number) * block + index % block
        }
        _ => index,
    };
    // Turning the whole list moves the blocks' edges, and the short block that ends the stream.
    (moved + key.named("turn").rng().below(len)) % len
}

/// How the slots of the batches draw on the stream.
#[derive(Clone, Copy, Debug)]
pub(super) struct Lanes {
    pub(super) block: u64,
    pub(super) steps_per_window: u64,
    batch_size: u64,
    slots_per_lane: u64,
}

impl Lanes {
    pub(super) fn new(shuffle: BlockShuffle, batch_size: usize) -> Self {
        Self {
            block: shuffle.block,
            steps_per_window: shuffle.window.div_ceil(batch_size as u64),
            batch_size: batch_size as u64,
            slots_per_lane: (batch_size / shuffle.lane_count(batch_size)) as u64,
        }
    }

    /// The place in the stream of the sample at `index`, in an epoch that delivers `len`.
    pub(super) fn place(&self, key: Key, len: u64, index: u64) -> u64 {
        let Self { batch_size, slots_per_lane: share, .. } = *self;
        let window_len = self.steps_per_window * batch_size;
        let (window, within) = (index / window_len, index % window_len);
        let (step, slot) = (within / batch_size, within % batch_size);
        let lane = slot / share;
        // The last window may be short, and its last batch padded from some lane on.
        let held = window_len.min(len - window * window_len);
        let lane_start =
            |lane: u64| lane * share * (held / batch_size) + (held % batch_size).min(lane * share);
        let stretch = lane_start(lane + 1) - lane_start(lane);
        let mixed =
            Permutation::new(key.with(window).with(lane), stretch).at(step * share + slot % share);
        window * window_len + lane_start(lane) + mixed
    }

    /// Any sample in the window and the lane of the one at `index`, and so in the blocks at hand.
    pub(super) fn neighbour(&self, len: u64, index: u64, rng: &mut Rng) -> u64 {
        let Self { batch_size, slots_per_lane: share, steps_per_window, .. } = *self;
        let window_len = steps_per_window * batch_size;
        let start = index / window_len * window_len;
        let steps = steps_per_window.min((len - start).div_ceil(batch_size));
        let lane_start = index % batch_size / share * share;
        let other = start + rng.below(steps) * batch_size + lane_start + rng.below(share);
        if other < len { other } else { index }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn epoch(seed: u64, len: u64, shuffle: BlockShuffle, batch_size: usize) -> Vec<u64> {
        let (key, lanes) = (Key::new(seed), Lanes::new(shuffle, batch_size));
        (0..len).map(|index| permute(key, len, lanes.block, lanes.place(key, len, index))).collect()
    }

    #[test]
    fn it_is_one_to_one_for_any_sizes() {
        let mut rng = Key::new(0).rng();
        for seed in 0..300 {
            let mut draw = |most| 1 + rng.below(most);
            let (len, lanes) = (draw(200), draw(5) as usize);
            let shuffle = BlockShuffle::new().block(draw(9)).window(draw(60)).lanes(lanes);
            let mut seen = epoch(seed, len, shuffle, lanes * draw(4) as usize);
            seen.sort_unstable();
            assert!(seen.into_iter().eq(0..len), "{len} {shuffle:?}");
        }
    }

    #[test]
    fn golden_vector() {
        let shuffle = BlockShuffle::new().block(3).window(12).lanes(2);
        assert_eq!(
            epoch(0, 17, shuffle, 4),
            [16, 15, 9, 6, 12, 13, 4, 10, 0, 14, 11, 5, 3, 2, 8, 7, 1]
        );
    }
}
