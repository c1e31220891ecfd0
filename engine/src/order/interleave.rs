//! Several sequences as one, each in its own order and spread evenly over the whole.

use infeed_augment::Key;

use super::Permutation;

/// Under a shuffle, items change places within stretches of this many.
const STRETCH: u64 = 64;

pub(super) struct Interleaving {
    /// Where each sequence would start if they were joined, and then their total.
    starts: Vec<u64>,
}

impl Interleaving {
    pub(super) fn new(lens: impl Iterator<Item = u64>) -> Self {
        let mut starts = vec![0];
        lens.for_each(|len| starts.push(starts[starts.len() - 1] + len));
        Self { starts }
    }

    pub(super) fn len(&self) -> u64 {
        self.starts[self.starts.len() - 1]
    }

    pub(super) fn len_of(&self, sequence: usize) -> u64 {
        self.starts[sequence + 1] - self.starts[sequence]
    }

    /// The sequence of the item at `index`, and its place in that.
    pub(super) fn at(&self, mut index: u64, shuffle: Option<Key>) -> (usize, u64) {
        let (mut first, mut end) = (0, self.starts.len() - 1);
        if let Some(key) = shuffle.filter(|_| end > 1) {
            let start = index / STRETCH * STRETCH;
            let len = STRETCH.min(self.len() - start);
            index =
                start + Permutation::new(key.named("stretch").with(start), len).at(index - start);
        }
        // The items of one half of the sequences are dealt among the other's as a line among pixels.
        while end - first > 1 {
            let middle = first.midpoint(end);
            let [left, all] = [middle, end].map(|it| self.starts[it] - self.starts[first]);
            let phase = shuffle.map_or(all - 1, |key| key.with(middle as u64).rng().below(all));
            let left_before = |index: u64| {
                ((u128::from(index) * u128::from(left) + u128::from(phase)) / u128::from(all))
                    as u64
            };
            let before = left_before(index);
            if left_before(index + 1) > before {
                (end, index) = (middle, before);
            } else {
                (first, index) = (middle, index - before);
            }
        }
        (first, index)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_item_comes_once_and_near_its_share_of_the_way() {
        let mut rng = Key::new(0).rng();
        for case in 0..200 {
            let lens: Vec<_> = (0..=rng.below(9)).map(|_| rng.below(3) * rng.below(200)).collect();
            let all = Interleaving::new(lens.iter().copied());
            let shuffle = (case % 2 == 0).then(|| Key::new(case));
            let mut items: Vec<_> = (0..all.len()).map(|index| all.at(index, shuffle)).collect();
            for (index, &(sequence, place)) in items.iter().enumerate() {
                let slack = 4 + shuffle.map_or(0, |_| STRETCH);
                assert!(place.abs_diff(index as u64 * lens[sequence] / all.len()) <= slack);
            }
            items.sort_unstable();
            let each = |(sequence, &len)| (0..len).map(move |place| (sequence, place));
            assert!(items.into_iter().eq(lens.iter().enumerate().flat_map(each)), "{lens:?}");
        }
    }
}
