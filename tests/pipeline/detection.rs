//! Boxes, instance masks, keypoints and paired images stay on their objects, through mosaics too.

use image::{GrayImage, ImageFormat, RgbImage};
use infeed::ops::{self, Interpolation::Nearest};
use infeed::{Batch, Boxes, Bytes, ExampleBuilder, Image, Int, Keypoints, Mask, Op, Pipeline};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::support::*;

const RECORDS: usize = 6;
const SIDE: usize = 64;
const ROWS: usize = 32;
/// The red of whatever lies outside an image, and the label there.
const OUTSIDE: i32 = 255;

/// Left, top, right and bottom of each of a record's objects, which do not touch.
fn objects(record: usize) -> Vec<[u32; 4]> {
    let at = record as u32;
    let all = [[2 + at, 3, 24 + at, 25], [34, 4 + at, 56, 30], [10, 34, 40 + at, 54]];
    all[..(record + 1) % 4].to_vec()
}

/// Each object has a number of its own, which is its label and the red of its pixels. Its
/// keypoints lie on its left, its right and its top.
fn scene(record: usize) -> ExampleBuilder {
    let (objects, (width, height)) = (objects(record), (60 + record as u32, 62 - record as u32));
    let numbers: Vec<_> = (0..objects.len()).map(|index| (10 * record + index + 1) as u8).collect();
    let number_at = |x, y| {
        let inside = objects
            .iter()
            .position(|it| (it[0]..it[2]).contains(&x) && (it[1]..it[3]).contains(&y));
        inside.map_or(0, |index| numbers[index])
    };
    let picture = |scale: u32| {
        let colour = |x, y| [number_at(x / scale, y / scale), 0, 0].into();
        encode(RgbImage::from_fn(width * scale, height * scale, colour), ImageFormat::Png)
    };
    let grey = |label: &dyn Fn(u8) -> u8| {
        encode(
            GrayImage::from_fn(width, height, |x, y| [label(number_at(x, y))].into()),
            ImageFormat::Png,
        )
    };
    let points = objects.iter().flat_map(|&[x0, y0, x1, y1]| {
        [x0 + 6, y1 - 6, 2, x1 - 6, y1 - 6, 2, x0.midpoint(x1), y0 + 6, 1]
    });
    ExampleBuilder::new()
        .bytes("image", [picture(1)])
        .bytes("double", [picture(2)])
        .bytes("mask", [grey(&|number| number)])
        .bytes("masks", numbers.iter().map(|&own| grey(&|number| (number == own).into())))
        .bytes("names", numbers.iter().map(u8::to_string))
        .ints("labels", numbers.iter().map(|&number| i64::from(number)))
        .ints("boxes", objects.as_flattened().iter().map(|&at| i64::from(at)))
        .ints("points", points.map(i64::from))
}

fn detection(shards: &Shards, ops: Vec<Op>) -> infeed::PipelineBuilder {
    Pipeline::builder(shards.dataset())
        .field("image", Image::new("image").ops(ops))
        .field("boxes", Boxes::new(["boxes"], "image", ROWS).normalized(false))
        .field("labels", Int::new("labels").follows("boxes"))
        .field("names", Bytes::new("names").follows("boxes"))
        .field("masks", Mask::new("masks", "boxes"))
        .field(
            "points",
            Keypoints::new(["points"], "boxes", 3).normalized(false).flip_pairs([[0, 1]]),
        )
        .batch_size(RECORDS)
}

/// None of them magnifies by much, which keeps the rounding to whole pixels small.
fn geometric_op() -> impl Strategy<Value = Op> {
    let affine = ops::RandomAffine::new(180).translate(0.1, 0.1).scale(0.8, 1.2).shear(10);
    prop::sample::select(vec![
        ops::RandomHorizontalFlip::new().into(),
        ops::RandomDihedral::new().into(),
        ops::RandomIoUCrop::new().min_scale(0.6).into(),
        ops::RandomZoomOut::new().side_range(1.0, 1.3).fill(OUTSIDE).into(),
        ops::RandomCrop::new((70, 56)).pad_if_needed(true).fill(OUTSIDE).into(),
        ops::ScaleJitter::new(64).scale_range(0.9, 1.1).interpolation(Nearest).into(),
        ops::InceptionCrop::new(60).scale(0.7, 1.0).interpolation(Nearest).into(),
        ops::RandomRotation::new(40).expand(true).interpolation(Nearest).fill(OUTSIDE).into(),
        affine.interpolation(Nearest).fill(OUTSIDE).into(),
    ])
}

fn last_crop() -> Op {
    ops::RandomCrop::new(SIDE).pad_if_needed(true).fill(OUTSIDE).into()
}

fn slot_of<T: infeed::Element>(batch: &Batch, field: &str, slot: usize) -> Vec<T> {
    let all = values::<T>(batch, field);
    all.chunks(all.len() / RECORDS).nth(slot).unwrap().to_vec()
}

fn centre(pixel: usize) -> [f32; 2] {
    [(pixel % SIDE) as f32 + 0.5, (pixel / SIDE) as f32 + 0.5]
}

/// Checks a slot's rows against the pixels, and returns the instance masks laid over each other.
fn check_objects(batch: &Batch, slot: usize, reds: &[u8]) -> Vec<u8> {
    const SLACK: f32 = 3.0;
    let (boxes, labels) =
        (slot_of::<f32>(batch, "boxes", slot), slot_of::<i64>(batch, "labels", slot));
    let (masks, points) =
        (slot_of::<u8>(batch, "masks", slot), slot_of::<f32>(batch, "points", slot));
    let mut covered = vec![0; SIDE * SIDE];
    for (row, &label) in labels.iter().enumerate() {
        let (corners, mask) = (&boxes[4 * row..][..4], &masks[row * SIDE * SIDE..][..SIDE * SIDE]);
        let (points, name) = (
            points[9 * row..][..9].as_chunks().0,
            &batch.bytes("names").unwrap()[slot * ROWS + row],
        );
        let pixels: Vec<_> = (0..mask.len()).filter(|&pixel| mask[pixel] == 1).collect();
        if label == -1 {
            assert!(
                corners == [0.0; 4]
                    && pixels.is_empty()
                    && points == [[0.0; 3]; 3]
                    && name.is_empty()
            );
            continue;
        }
        assert_eq!(name, label.to_string().as_bytes());
        let is_in_box = |at: [f32; 2], slack: f32| {
            (0..2)
                .all(|axis| (corners[axis] - slack..=corners[axis + 2] + slack).contains(&at[axis]))
        };
        for &pixel in &pixels {
            assert_eq!(i64::from(reds[pixel]), label, "the mask covers something else");
            assert!(is_in_box(centre(pixel), SLACK), "the mask leaves its box");
            covered[pixel] = label as u8;
        }
        for (&[x, y, visibility], stored) in points.iter().zip([2.0, 2.0, 1.0]) {
            let is_near =
                |&pixel: &usize| (centre(pixel)[0] - x).hypot(centre(pixel)[1] - y) <= SLACK;
            match visibility {
                0.0 => assert_eq!([x, y], [0.0; 2]),
                _ => assert!(
                    visibility == stored && is_in_box([x, y], 0.01) && pixels.iter().any(is_near)
                ),
            }
        }
        if let [[ax, ay, 2.0], [bx, by, 2.0], [cx, cy, 1.0]] = *points {
            assert!((bx - ax) * (cy - ay) < (by - ay) * (cx - ax), "left and right are swapped");
        }
    }
    covered
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 96, rng_seed: RngSeed::Fixed(0), failure_persistence: None, ..ProptestConfig::default()
    })]

    #[test]
    fn targets_stay_on_their_objects_through_a_mosaic_and_any_geometry(
        before in prop::collection::vec(geometric_op(), 0..3),
        after in prop::collection::vec(geometric_op(), 0..3),
        mosaic in prop::option::weighted(0.7, 70..130usize), seed in 0..1000u64,
    ) {
        let mosaic = mosaic.map(|side| ops::Mosaic::new(side).p(0.8).fill(OUTSIDE).into());
        let ops: Vec<Op> = before.into_iter().chain(mosaic).chain(after).chain([last_crop()]).collect();
        let drops_boxes = ops.iter().any(|op| op.name() == "RandomIoUCrop");
        let shards = Shards::new(&[RECORDS], scene);
        let pipeline = detection(&shards, ops)
            .field("mask", Mask::new("mask", "image"))
            .field("twin", Image::new("image").follows("image"))
            .field("double", Image::new("double").follows("image").scale(2));
        let batch = pipeline.seed(seed).build().unwrap().batch_at(0).unwrap();
        for slot in 0..RECORDS {
            let image = slot_of::<u8>(&batch, "image", slot);
            let reds: Vec<u8> = image.iter().step_by(3).copied().collect();
            prop_assert!(slot_of::<u8>(&batch, "mask", slot) == reds);
            prop_assert!(slot_of::<u8>(&batch, "twin", slot) == image);
            let double = slot_of::<u8>(&batch, "double", slot);
            let doubled = |pixel: usize| double[(pixel / SIDE * 4 * SIDE + pixel % SIDE * 2) * 3];
            let alike = (0..reds.len()).filter(|&pixel| doubled(pixel) == reds[pixel]).count();
            prop_assert!(alike > reds.len() * 9 / 10);

            let covered = check_objects(&batch, slot, &reds);
            let is_missed = |&(&red, &label): &(&u8, &u8)| red != label && i32::from(red) != OUTSIDE;
            // Rounding may show a sliver of an object whose box is just out of sight.
            prop_assert!(drops_boxes || reds.iter().zip(&covered).filter(is_missed).count() < 30);
        }
    }
}

#[test]
fn an_upright_box_fits_its_mask_exactly_in_a_mosaic() {
    let shards = Shards::new(&[RECORDS], scene);
    let ops = vec![ops::RandomDihedral::new().into(), ops::Mosaic::new(100).into(), last_crop()];
    let batch = detection(&shards, ops).build().unwrap().batch_at(0).unwrap();
    let (boxes, masks) = (values::<f32>(&batch, "boxes"), values::<u8>(&batch, "masks"));
    assert!(
        values::<i64>(&batch, "labels").iter().filter(|&&label| label > 0).count() > 2 * RECORDS
    );
    for (&[x0, y0, x1, y1], mask) in boxes.as_chunks().0.iter().zip(masks.chunks(SIDE * SIDE)) {
        let is_inside = |[x, y]: [f32; 2]| (x0..x1).contains(&x) && (y0..y1).contains(&y);
        assert!((0..mask.len()).all(|pixel| (mask[pixel] == 1) == is_inside(centre(pixel))));
    }
}

#[test]
fn mixup_blends_two_records_and_keeps_the_objects_of_both() {
    let shards = Shards::new(&[RECORDS], scene);
    let pad = Op::from(ops::CenterCrop::new(SIDE));
    let alone = detection(&shards, vec![pad.clone()]).build().unwrap().batch_at(0).unwrap();
    let pipeline =
        detection(&shards, vec![pad, ops::MixUp::new().alpha(2.0).into()]).build().unwrap();
    let mixed = pipeline.batch_at(0).unwrap();
    for sample in pipeline.samples_at(0).unwrap() {
        let drawn = |name| sample.parameters.iter().find(|it| it.name == name).unwrap().value;
        let (slot, weight, records) =
            (sample.slot, drawn("weight"), [sample.slot, drawn("id") as usize]);
        let [own, other] = records.map(|record| slot_of::<u8>(&alone, "image", record));
        for ((&got, own), other) in slot_of::<u8>(&mixed, "image", slot).iter().zip(own).zip(other)
        {
            let expected = weight * f64::from(own) + (1.0 - weight) * f64::from(other);
            assert!((f64::from(got) - expected).abs() <= 0.501);
        }
        for field in ["boxes", "labels", "masks", "points"] {
            let rows = |batch: &Batch, slot: usize, count: usize| {
                let all = batch.array(field).unwrap().as_bytes();
                let len = all.len() / RECORDS / ROWS;
                all[slot * ROWS * len..][..count * len].to_vec()
            };
            let expected =
                records.map(|record| rows(&alone, record, objects(record).len())).concat();
            let count = records.iter().map(|&record| objects(record).len()).sum();
            assert!(rows(&mixed, slot, count) == expected, "{field}");
        }
    }
}
