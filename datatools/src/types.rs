//! Telling masks from pictures where the input does not say which are which.

use std::collections::BTreeSet;

use infeed_catalog::annotations::with_usual_types;
use infeed_codec::{Decoder, Format, Options, Request};
use infeed_engine::Result;
use infeed_formats::{Example, FeatureType, FeatureTypes, Schema, ShardSet};
use infeed_tensor::Rect;

use crate::records::{split_damage, with_payload};

/// A lossless image with one of these in its feature's name holds labels.
const MASK_WORDS: [&str; 5] = ["mask", "seg", "annotation", "label", "panoptic"];
/// So does one beside a colour picture of its size, if it has no more values than this.
const MOST_LABELS: usize = 32;
/// The samples that are looked at.
pub const SAMPLED: usize = 8;

/// The types of a dataset's features.
#[derive(Default)]
pub struct Typed {
    /// Masks, boxes and points.
    pub types: FeatureTypes,
    /// The masks that only their pixels gave away.
    pub guessed: Vec<String>,
    /// The masks that hold nothing but 0 and 255.
    pub black_and_white: Vec<String>,
}

impl Typed {
    /// Adds to the `declared` types what some of the dataset's records show.
    pub fn of(
        declared: FeatureTypes,
        features: &[String],
        images: &[String],
        payloads: &[Vec<u8>],
    ) -> Self {
        let mut typed = Self { types: with_usual_types(declared, features), ..Self::default() };
        let examples: Vec<_> =
            payloads.iter().filter_map(|payload| Example::recognise(payload)).collect();
        for name in images {
            let files = || {
                examples
                    .iter()
                    .filter_map(|example| Some((example, example.get(name)?.bytes().next()?)))
            };
            let is_lossless = files().next().is_some()
                && files().all(|(_, bytes)| Format::of(bytes) != Some(Format::Jpeg));
            let is_named = MASK_WORDS.iter().any(|word| name.to_lowercase().contains(word));
            let declared = typed.types.get(name).copied();
            let may_be_mask = declared
                .map_or(is_lossless && (is_named || images.len() > 1), |it| {
                    it == FeatureType::Mask
                });
            if !may_be_mask {
                continue;
            }
            let labels: Option<Vec<_>> = files().map(|(_, bytes)| labels_in(bytes)).collect();
            let is_beside_picture =
                || files().all(|(example, bytes)| has_picture(example, name, images, bytes));
            if declared.is_none() && !is_named {
                if labels.is_none() || !is_beside_picture() {
                    continue;
                }
                typed.guessed.push(name.clone());
            }
            typed.types.insert(name.clone(), FeatureType::Mask);
            let values: BTreeSet<_> =
                labels.into_iter().flatten().flatten().filter(|&it| it != 0).collect();
            typed.black_and_white.extend(values.into_iter().eq([255]).then(|| name.clone()));
        }
        typed
    }

    /// From evenly spread records.
    pub fn of_shards(
        set: &ShardSet,
        schema: &Schema,
        features: &[String],
        images: &[String],
    ) -> Result<Self> {
        let (count, mut payloads) = (set.len().min(SAMPLED as u64), Vec::new());
        for id in (0..count).map(|at| at * set.len() / count).filter(|_| !images.is_empty()) {
            payloads.extend(split_damage(with_payload(set, id, <[u8]>::to_vec))?.ok());
        }
        Ok(Self::of(stated_types(schema), features, images, &payloads))
    }

    pub fn is_mask(&self, feature: &str) -> bool {
        self.types.get(feature) == Some(&FeatureType::Mask)
    }
}

/// A schema's types. Parquet calls every column of images a picture, which says nothing of masks.
pub fn stated_types(schema: &Schema) -> FeatureTypes {
    let mut types = schema.types.clone();
    types.retain(|_, kind| *kind != FeatureType::Image || schema.image_column.is_none());
    types
}

/// The values of an image of one 8-bit channel, if they are few.
fn labels_in(bytes: &[u8]) -> Option<BTreeSet<u8>> {
    let mut decoder = Decoder::new();
    let image =
        decoder.open(bytes, Options { channels: 1, labels: true, ..Options::default() }).ok()?;
    let whole = Request::new(Rect::whole(image.size()));
    let pixels = (image.stored_channels() == 1 && image.dtype().size() == 1)
        .then(|| image.decode(&whole).ok())??
        .pixels;
    let mut is_there = [false; 256];
    pixels.rows().flatten().for_each(|&label| is_there[usize::from(label)] = true);
    Some((0..=255).filter(|&label| is_there[usize::from(label)]).collect::<BTreeSet<_>>())
        .filter(|it| it.len() <= MOST_LABELS)
}

/// Whether another feature holds a colour image or a JPEG with as many pixels.
fn has_picture(example: &Example, name: &str, images: &[String], mask: &[u8]) -> bool {
    let look = |bytes: &[u8]| {
        let mut decoder = Decoder::new();
        let image = decoder.open(bytes, Options::default()).ok()?;
        Some((image.size().area(), image.stored_channels() >= 3 || image.format() == Format::Jpeg))
    };
    let others = images
        .iter()
        .filter(|&other| other != name)
        .filter_map(|other| example.get(other)?.bytes().next());
    others.filter_map(look).any(|other| look(mask).is_some_and(|(area, _)| other == (area, true)))
}
