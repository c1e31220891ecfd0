//! What `Image` and `RawImage` fields share: a chain of ops, and one or more features of pixels.

use infeed_augment::{Chain, Input, Key, Layout, Op, Plan, Scratch};
use infeed_tensor::{DType, Pixels, Size};

use crate::records::Features;
use crate::spec::ensure;
use crate::stats::{Stage, Stopwatch};
use crate::{Error, Result};

/// The size that the least memory cap allows for when the spec states none.
const USUAL_PHOTO: Size = Size::new(512, 512);

pub(super) struct PixelField {
    /// One, or several whose channels are stacked.
    pub(super) features: Vec<String>,
    pub(super) stated_size: Option<Size>,
    /// Over all the features.
    pub(super) channels: usize,
    pub(super) layout: Layout,
    pub(super) chain: Chain,
}

impl PixelField {
    pub(super) fn new(
        features: &[String],
        input: Input,
        ops: &[Op],
        dtype: Option<DType>,
        layout: Layout,
    ) -> Result<Self> {
        let (stated_size, channels) = (input.size, input.channels);
        ensure(!features.is_empty(), "it needs the name of a feature")?;
        super::check_shape(&[stated_size.map_or(1, Size::area), channels])?;
        ensure(
            channels.is_multiple_of(features.len()),
            format_args!(
                "{} stacked features cannot give {channels} channels in equal shares",
                features.len()
            ),
        )?;
        let chain = Chain::new(ops, input, dtype, layout).map_err(Error::spec)?;
        Ok(Self { features: features.into(), stated_size, channels, layout, chain })
    }

    /// The channels that each feature gives.
    pub(super) fn channels_each(&self) -> usize {
        self.channels / self.features.len()
    }

    pub(super) fn output_size(&self) -> Size {
        match (self.layout, self.chain.shape()) {
            (Layout::ChannelsFirst, [_, height, width]) | (_, [height, width, _]) => {
                Size::new(height, width)
            }
        }
    }

    pub(super) fn bytes_of(&self, size: Size, dtype: DType) -> usize {
        size.area().saturating_mul(self.channels * dtype.size())
    }

    /// The scratch for a sample whose source is held `copies` times. Only an estimate: the real
    /// need is known from each sample's header and plan.
    pub(super) fn least_scratch(&self, dtype: DType, copies: usize) -> usize {
        const TABLES: usize = 1 << 20;
        let size = self.stated_size.unwrap_or(USUAL_PHOTO);
        copies * self.bytes_of(size, dtype) + self.most_for_ops(size, dtype) + TABLES
    }

    /// Scratch that suffices for the ops on an image of this size: twice the most of many draws.
    pub(super) fn most_for_ops(&self, size: Size, dtype: DType) -> usize {
        let mut plan = Plan::default();
        let needs = (0..16).filter_map(|seed| {
            self.chain
                .plan(size, Key::new(seed), &mut plan)
                .ok()
                .map(|()| plan.memory_needed(dtype))
        });
        needs.max().unwrap_or(0).saturating_mul(2)
    }

    pub(super) fn check_features(&self, features: &Features) -> Result<()> {
        self.features.iter().try_for_each(|name| features.only_bytes(name).map(drop))
    }
}

/// Runs a plan into a slot, with a lap for each pass.
pub(super) fn run(
    plan: &Plan,
    region: Pixels,
    scratch: &mut Scratch,
    stopwatch: &mut Stopwatch,
    out: &mut [u8],
) -> Result<()> {
    plan.run(region, scratch, out, &mut |pass| stopwatch.lap(Stage::Op(pass)))
        .map_err(|error| Error::of_pixels(&error, error.is_out_of_memory()))
}
