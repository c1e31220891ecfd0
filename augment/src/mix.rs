//! MixUp and CutMix.
//!
//! A batch is cut into groups of a fixed size, and within each the first sample is paired with the
//! last, the second with the last but one, and so on. The two of a pair trade pixels in place.

use infeed_tensor::{DType, Rect, Size};
use serde::{Deserialize, Serialize};

use crate::error::{Result, ensure};
use crate::kernels::mix;
use crate::{Key, Layout, Rng, Scratch};

/// MixUp, CutMix or both: pairs of samples share their pixels, and their labels in proportion.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Mix {
    mixup_alpha: f64,
    cutmix_alpha: f64,
    p: f64,
    switch_p: f64,
    group_size: usize,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    per_batch: bool,
}

impl Default for Mix {
    fn default() -> Self {
        Self {
            mixup_alpha: 0.0,
            cutmix_alpha: 0.0,
            p: 1.0,
            switch_p: 0.5,
            group_size: 2,
            per_batch: false,
        }
    }
}

impl Mix {
    /// Mixes nothing until it is given an alpha.
    pub fn new() -> Self {
        Self::default()
    }

    /// Blends whole images, with weights drawn from Beta(alpha, alpha). 0 turns it off.
    #[must_use]
    pub fn mixup_alpha(self, mixup_alpha: f64) -> Self {
        Self { mixup_alpha, ..self }
    }

    /// Swaps a box, whose share of the area is drawn from Beta(alpha, alpha). 0 turns it off.
    #[must_use]
    pub fn cutmix_alpha(self, cutmix_alpha: f64) -> Self {
        Self { cutmix_alpha, ..self }
    }

    /// The probability that a pair is mixed at all, 1 by default.
    #[must_use]
    pub fn p(self, p: f64) -> Self {
        Self { p, ..self }
    }

    /// The probability of CutMix when both are on, 0.5 by default.
    #[must_use]
    pub fn switch_p(self, switch_p: f64) -> Self {
        Self { switch_p, ..self }
    }

    /// The number of neighbouring samples within which pairs are formed: even, and 2 by default.
    /// It must divide each host's part of the batch.
    #[must_use]
    pub fn group_size(self, group_size: usize) -> Self {
        Self { group_size, ..self }
    }

    /// Draws once for the whole batch, so that all pairs on all hosts get the same kind of mix,
    /// weight and box. Off by default.
    #[must_use]
    pub fn per_batch(self, per_batch: bool) -> Self {
        Self { per_batch, ..self }
    }
}

/// A [`Mix`] whose arguments have been checked.
#[derive(Clone, Copy, Debug)]
pub struct Mixer(Mix);

impl Mixer {
    /// Refuses arguments that are out of range.
    pub fn new(mix: Mix) -> Result<Self> {
        let Mix { mixup_alpha, cutmix_alpha, p, switch_p, group_size, .. } = mix;
        for (name, alpha) in [("mixup_alpha", mixup_alpha), ("cutmix_alpha", cutmix_alpha)] {
            ensure!((0.0..=1e6).contains(&alpha), "{name} is {alpha}, but must be from 0 to 1e6");
        }
        ensure!(
            mixup_alpha + cutmix_alpha > 0.0,
            "nothing would be mixed; set mixup_alpha, cutmix_alpha or both"
        );
        for (name, p) in [("p", p), ("switch_p", switch_p)] {
            ensure!((0.0..=1.0).contains(&p), "{name} is {p}, but a probability is from 0 to 1");
        }
        ensure!(
            group_size > 0 && group_size.is_multiple_of(2),
            "group_size is {group_size}, but samples mix in pairs; make it even"
        );
        Ok(Self(mix))
    }

    /// The samples in a group.
    pub fn group_size(&self) -> usize {
        self.0.group_size
    }

    /// Whether every group of a batch is to get the same key.
    pub fn is_per_batch(&self) -> bool {
        self.0.per_batch
    }

    /// Whether some pairs are blended, which suits neither masks nor other labels of pixels.
    pub fn blends(&self) -> bool {
        self.0.mixup_alpha > 0.0
    }

    /// Draws the pairs of the group whose key is `key`, for images of `size`.
    pub fn pairs(&self, size: Size, key: Key) -> impl Iterator<Item = Pair> + use<> {
        let Mix { mixup_alpha, cutmix_alpha, p, switch_p, group_size, per_batch } = self.0;
        (0..group_size / 2).map(move |first| {
            let mut rng = key.with(if per_batch { 0 } else { first as u64 }).rng();
            let (weight, cut) = if !rng.chance(p) {
                (1.0, None)
            } else if mixup_alpha == 0.0 || (cutmix_alpha > 0.0 && rng.chance(switch_p)) {
                let cut = draw_cut(size, rng.beta(cutmix_alpha), &mut rng);
                (1.0 - cut.size().area() as f64 / size.area() as f64, Some(cut))
            } else {
                (rng.beta(mixup_alpha), None)
            };
            Pair { slots: [first, group_size - 1 - first], weight: weight as f32, cut, size }
        })
    }
}

/// A box around a random pixel that would leave `kept` of the area, if the edges did not clip it.
fn draw_cut(size: Size, kept: f64, rng: &mut Rng) -> Rect {
    let [(top, height), (left, width)] = [size.height, size.width].map(|side| {
        let (centre, half) =
            (rng.up_to(side - 1), (0.5 * (1.0 - kept).sqrt() * side as f64) as usize);
        let start = centre.saturating_sub(half);
        (start, (centre + half).min(side) - start)
    });
    Rect { top, left, height, width }
}

/// Two samples that mix.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Pair {
    /// Their places in the group, in order.
    pub slots: [usize; 2],
    /// The share of itself that each keeps.
    pub weight: f32,
    /// The box that they swap, under CutMix.
    pub cut: Option<Rect>,
    size: Size,
}

impl Pair {
    /// Mixes two finished samples, of the size that the pair was drawn for and any number of
    /// channels. A cut suits any type, so masks can follow it. A blend needs a type of pixels.
    pub fn mix(&self, samples: [&mut [u8]; 2], dtype: DType, layout: Layout, scratch: &Scratch) {
        let [first, second] = samples;
        assert_eq!(first.len(), second.len(), "both samples must come from one field");
        match self.cut {
            Some(cut) => {
                let pixel = match layout {
                    Layout::ChannelsLast => first.len() / self.size.area(),
                    Layout::ChannelsFirst => dtype.size(),
                };
                mix::swap(first, second, self.size, pixel, cut);
            }
            None if self.weight == 1.0 => {}
            None => mix::blend(scratch.isa, first, second, dtype, self.weight),
        }
    }
}
