//! What `Image` and `RawImage` fields share: a chain of ops, and one or more features of pixels.

use infeed_augment::{Canvases, Chain, Collage, Facts, Input, Key, Layout, Op, Scratch};
use infeed_tensor::{DType, Pixels, Size};

use super::boxes::{BoxReader, number_list, numbers_of};
use super::{Sample, Turn};
use crate::records::Features;
use crate::spec::ensure;
use crate::stats::{Stage, Stopwatch};
use crate::{Error, Result};

/// The size that the least memory cap allows for when the spec states none.
const USUAL_PHOTO: Size = Size::new(512, 512);
const MOST_SCALE: usize = 64;

pub(super) struct PixelField {
    /// One, or several whose channels are stacked.
    pub(super) features: Vec<String>,
    pub(super) stated_size: Option<Size>,
    /// What its own ops get. The channels are those of all the features.
    pub(super) input: Input,
    pub(super) layout: Layout,
    pub(super) chain: Chain,
    pub(super) views: Option<usize>,
    /// If it follows another image, how many times as large it is.
    pub(super) scale: Option<usize>,
    /// The boxes that its ops look at.
    pub(super) guide: Option<BoxReader>,
    pub(super) is_ycbcr: bool,
    /// Whether its files are turned by their EXIF tags.
    pub(super) is_upright: bool,
}

/// How a field stands to others.
pub(super) struct Relations<'a> {
    pub(super) views: Option<usize>,
    pub(super) leader: Option<&'a PixelField>,
    pub(super) scale: Option<usize>,
}

/// What was drawn for the image that is being read.
#[derive(Default)]
pub(super) struct Plans {
    /// Of each of the slot's records.
    facts: Vec<Facts>,
    /// That of the last image that follows no other, kept for the fields that follow it.
    pub(super) lead: Collage,
    /// That of the last image or mask that follows one.
    pub(super) follower: Collage,
}

impl PixelField {
    pub(super) fn new(
        features: &[String],
        stored: Input,
        ops: &[Op],
        (dtype, layout): (Option<DType>, Layout),
        Relations { views, leader, scale }: Relations,
    ) -> Result<Self> {
        let (stated_size, channels) = (stored.size, stored.channels);
        ensure(!features.is_empty(), "it needs the name of a feature")?;
        super::validation::check_shape(&[stated_size.map_or(1, Size::area), channels])?;
        ensure(
            channels.is_multiple_of(features.len()),
            format_args!(
                "{} stacked features cannot give {channels} channels in equal shares",
                features.len()
            ),
        )?;
        ensure(views != Some(0), "views must be at least 1")?;
        ensure(
            leader.is_none() || views.is_none(),
            "it has the views of the image that it follows; leave views out",
        )?;
        ensure(
            leader.is_some() || scale.is_none(),
            "scale is for an image that follows another; set follows",
        )?;
        let (views, factor) = (leader.map_or(views, |leader| leader.views), scale.unwrap_or(1));
        ensure(
            (1..=MOST_SCALE).contains(&factor),
            format_args!("scale must be from 1 to {MOST_SCALE}"),
        )?;
        let followed = leader.map(|leader| enlarged(leader.output_size(), factor));
        let input = Input { size: followed.or(stated_size), channels };
        let chain = Chain::new(ops, input, dtype, layout).map_err(Error::spec)?;
        for &(op, count) in &chain.needs().views {
            ensure(
                views.unwrap_or(1).is_multiple_of(count),
                format_args!("{op} makes {count} views; set views={count}, or a multiple of it"),
            )?;
        }
        ensure(
            leader.is_none() || (chain.most_records() == 1 && chain.needs().boxes.is_none()),
            "Mosaic, MixUp and RandomIoUCrop belong to the image that it follows; move them there",
        )?;
        leader.map_or(Ok(()), |leader| leader.check_can_lead(factor > 1))?;
        let (features, scale) = (features.into(), leader.map(|_| factor));
        Ok(Self {
            features,
            stated_size,
            input,
            layout,
            chain,
            views,
            scale,
            guide: None,
            is_ycbcr: false,
            is_upright: false,
        })
    }

    /// Tries its geometry on a follower, so that a fault of the spec is not blamed on a record.
    fn check_can_lead(&self, is_enlarged: bool) -> Result<()> {
        const DRAWS: u64 = 16;
        let scale = 1 + usize::from(is_enlarged);
        let input = Input { size: Some(enlarged(self.output_size(), scale)), ..self.input };
        let plain = Chain::new(&[], input, None, self.layout).map_err(Error::spec)?;
        let facts = vec![
            Facts::of_size(self.stated_size.unwrap_or(USUAL_PHOTO));
            self.chain.most_records()
        ];
        let Plans { lead, follower, .. } = &mut Plans::default();
        for key in (0..DRAWS).map(Key::new) {
            let facts = &facts[..self.chain.records(key)];
            if self.chain.arrange(facts, 0, key, lead).is_ok() {
                plain.arrange_after((lead, scale), facts, 0, key, follower).map_err(Error::spec)?;
            }
        }
        Ok(())
    }

    /// The channels that each feature gives.
    pub(super) fn channels_each(&self) -> usize {
        self.input.channels / self.features.len()
    }

    pub(super) fn output_size(&self) -> Size {
        match (self.layout, self.chain.shape()) {
            (Layout::ChannelsFirst, [_, height, width]) | (_, [height, width, _]) => {
                Size::new(height, width)
            }
        }
    }

    pub(super) fn bytes_of(&self, size: Size, dtype: DType) -> usize {
        size.area().saturating_mul(self.input.channels * dtype.size())
    }

    /// The scratch for a sample whose source is held `copies` times. Only an estimate: the real
    /// need is known from each sample's header and plan.
    pub(super) fn least_scratch(&self, dtype: DType, copies: usize) -> usize {
        const TABLES: usize = 1 << 20;
        let size = self.stated_size.unwrap_or(USUAL_PHOTO);
        let for_each_record = copies * self.bytes_of(size, dtype) + TABLES;
        self.chain.most_records() * for_each_record + self.most_for_ops(size, dtype)
    }

    /// Scratch that suffices for the ops on an image of this size: twice the most of many draws.
    pub(super) fn most_for_ops(&self, size: Size, dtype: DType) -> usize {
        let usual = match self.input.size.filter(|_| self.scale.is_some()) {
            None => self.chain.usual_memory(size, dtype),
            // The leader's geometry may copy the image before and after it is sampled.
            Some(followed) => {
                let copies = self.bytes_of(size, dtype) + self.bytes_of(followed, dtype);
                copies.saturating_add(self.chain.usual_memory(followed, dtype))
            }
        };
        usual.saturating_mul(2)
    }

    /// Checks the features that its ops read.
    pub(super) fn check_op_features(&self, features: &Features) -> Result<()> {
        self.chain
            .needs()
            .features
            .iter()
            .try_for_each(|name| number_list(features, name).map(drop))
    }

    /// How many of the slot's records it reads in a turn.
    pub(super) fn records(&self, turn: Turn, plans: &Plans) -> usize {
        if self.scale.is_some() { plans.lead.records() } else { self.chain.records(turn.key) }
    }

    /// Notes what the ops need to know of a record, whose image has this size and type.
    pub(super) fn note(
        &self,
        sample: &Sample,
        size: Size,
        dtype: DType,
        plans: &mut Plans,
    ) -> Result<()> {
        if let Some(stated) = self.stated_size.filter(|&stated| stated != size) {
            return Err(Error::data(format!(
                "the image is {size} but shape says {stated}; drop shape and add an op that fixes \
                 the size, such as Resize"
            )));
        }
        if let Some(scale) = self.scale {
            let followed = plans.lead.source_size(sample.part);
            if size != enlarged(followed, scale) {
                return Err(Error::data(format!(
                    "the image is {size} and the one that it follows is {followed}, but scale is \
                     {scale}; store it at exactly that many times the size, or correct scale"
                )));
            }
        }
        plans.facts.resize_with(plans.facts.len().max(sample.part + 1), Facts::default);
        let facts = &mut plans.facts[sample.part];
        (facts.size, facts.is_deep) = (size, dtype != DType::UInt8);
        facts.is_unscaled = self.is_ycbcr;
        facts.features.clear();
        for name in &self.chain.needs().features {
            let numbers = numbers_of(number_list(&sample.features, name)?);
            facts.features.push((name.clone(), numbers.collect()));
        }
        facts.boxes.clear();
        if let Some(guide) = &self.guide {
            for corners in guide.stored(&sample.features, size, &mut Vec::new())? {
                facts.boxes.push(corners?);
            }
        }
        Ok(())
    }

    /// Draws the plans for so many records, which must have been noted. An error sets `part` to the
    /// one that is to blame.
    pub(super) fn arrange(
        &self,
        records: usize,
        Turn { key, view, .. }: Turn,
        Plans { facts, lead, follower }: &mut Plans,
        part: &mut usize,
    ) -> Result<()> {
        let facts = &facts[..records];
        let arranged = match self.scale {
            None => self.chain.arrange(facts, view, key, lead),
            Some(scale) => self.chain.arrange_after((lead, scale), facts, view, key, follower),
        };
        arranged.inspect_err(|error| *part = error.record()).map_err(Error::data)
    }

    /// What was last arranged for it.
    pub(super) fn collage<'a>(&self, plans: &'a mut Plans) -> &'a mut Collage {
        if self.scale.is_some() { &mut plans.follower } else { &mut plans.lead }
    }
}

fn enlarged(size: Size, scale: usize) -> Size {
    Size::new(size.height * scale, size.width * scale)
}

/// Runs a collage on the region of one of its records, with a lap for each pass.
pub(super) fn run(
    collage: &Collage,
    region: (usize, Pixels),
    (scratch, canvases): (&mut Scratch, &mut Canvases),
    stopwatch: &mut Stopwatch,
    out: &mut [u8],
) -> Result<()> {
    stopwatch.lap(Stage::Decode);
    collage
        .run(region, scratch, canvases, out, &mut |pass| stopwatch.lap(Stage::Op(pass)))
        .map_err(|error| Error::of_pixels(&error, error.is_out_of_memory()))
}
