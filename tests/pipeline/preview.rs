//! Contact sheets.

use image::{GrayImage, ImageFormat, RgbImage};
use infeed::{Boxes, ErrorKind, Image, Layout, Mask, Pipeline, PipelineBuilder, ops};

use crate::support::*;

const BLUE: [u8; 3] = [0, 0, 255];

fn blue_squares() -> Shards {
    let mask = GrayImage::from_fn(160, 160, |x, _| [u8::from(x >= 120)].into());
    let record = png_record(RgbImage::from_pixel(160, 160, BLUE.into()))
        .bytes("mask", [encode(mask, ImageFormat::Png)])
        .floats("boxes", [0.25, 0.25, 0.5, 0.5])
        .ints("label", [7]);
    Shards::of(&[record.clone(), record.clone(), record])
}

fn count(builder: PipelineBuilder, samples: usize, test: impl Fn([u8; 3]) -> bool) -> usize {
    let pipeline = builder.build().unwrap();
    let png = infeed::preview(&pipeline, &pipeline.batch_at(0).unwrap(), samples).unwrap();
    image::load_from_memory(&png).unwrap().to_rgb8().pixels().filter(|pixel| test(pixel.0)).count()
}

#[test]
fn valid_samples_are_drawn_in_their_own_colours_whatever_their_form() {
    let shards = blue_squares();
    let image = Image::new("image").shape([160, 160, 3]);
    let normalised = image.clone().op(ops::Normalize::new(0.5, 0.25)).layout(Layout::ChannelsFirst);
    for image in [image, normalised] {
        let builder = labels(shards.dataset(), 8).field("image", image);
        assert_eq!(count(builder.clone(), 16, |pixel| pixel == BLUE), 3 * 160 * 160);
        assert_eq!(count(builder, 2, |pixel| pixel == BLUE), 2 * 160 * 160);
    }
}

#[test]
fn masks_are_tinted_and_boxes_outlined() {
    let shards = blue_squares();
    let builder = Pipeline::builder(shards.dataset())
        .field("image", Image::new("image").shape([160, 160, 3]))
        .batch_size(1);
    let covered = |builder| 160 * 160 - count(builder, 1, |pixel| pixel == BLUE);
    assert_eq!(covered(builder.clone().field("mask", Mask::new("mask", "image"))), 40 * 160);
    assert_eq!(
        covered(builder.field("boxes", Boxes::new(["boxes"], "image", 3))),
        40 * 40 - 36 * 36
    );
}

#[test]
fn a_batch_without_images_is_refused() {
    let shards = Shards::numbered(&[1]);
    let pipeline = labels(shards.dataset(), 1).build().unwrap();
    assert_refused(
        infeed::preview(&pipeline, &pipeline.batch_at(0).unwrap(), 1),
        ErrorKind::Spec,
        &["no Image"],
    );
}
