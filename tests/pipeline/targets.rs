//! Masks and boxes stay on their image.

use image::{GrayImage, ImageFormat, RgbImage};
use infeed::{
    Batch, BoxFormat, Boxes, Bytes, DType, ErrorKind, ExampleBuilder, Float, Image, Int, Mask, Op,
    Pipeline, PipelineBuilder, ops,
};

use crate::support::*;

/// Top, left, bottom and right of two objects, whose labels are 1 and 2.
const OBJECTS: [[u32; 4]; 2] = [[4, 6, 14, 20], [22, 30, 36, 52]];

fn label_at(x: u32, y: u32) -> u8 {
    let inside = |[top, left, bottom, right]: &[u32; 4]| {
        (*top..*bottom).contains(&y) && (*left..*right).contains(&x)
    };
    OBJECTS.iter().position(inside).map_or(0, |index| index as u8 + 1)
}

/// A 40x60 scene whose red channel is a hundred times the label.
fn scene() -> ExampleBuilder {
    let mask = GrayImage::from_fn(60, 40, |x, y| [label_at(x, y)].into());
    png_record(RgbImage::from_fn(60, 40, |x, y| [100 * label_at(x, y), 0, 0].into()))
        .bytes("raw", [mask.as_raw().clone()])
        .bytes("mask", [encode(mask, ImageFormat::Png)])
        .ints("boxes", OBJECTS.as_flattened().iter().map(|&edge| edge.into()))
        .ints("class", [1, 2])
        .bytes("name", ["near", "far"])
}

fn boxes(count: usize) -> Boxes {
    Boxes::new(["boxes"], "image", count).format(BoxFormat::Yxyx).normalized(false)
}

/// Followers are listed before their leaders, which must not matter.
fn detection(shards: &Shards, ops: Vec<Op>, boxes: Boxes) -> PipelineBuilder {
    Pipeline::builder(shards.dataset())
        .field("class", Int::new("class").follows("boxes"))
        .field("name", Bytes::new("name").follows("boxes"))
        .field("boxes", boxes)
        .field("mask", Mask::new("mask", "image"))
        .field("raw", Mask::new("raw", "image").raw(true).dtype(DType::Int32).ignore(-1))
        .field("image", Image::new("image").shape([40, 60, 3]).ops(ops))
        .batch_size(1)
}

fn first(builder: PipelineBuilder) -> infeed::Result<Batch> {
    builder.build()?.batch_at(0)
}

#[test]
fn a_box_is_clipped_and_one_out_of_view_takes_its_labels_with_it() {
    let shards = Shards::of(&[scene()]);
    let crop = || vec![ops::CenterCrop::new((8, 8)).into()];
    let batch = first(detection(&shards, crop(), boxes(2))).unwrap();
    assert!(batch.arrays().map(|(name, _)| name).eq(["class", "boxes", "mask", "raw", "image"]));
    assert_eq!(values::<f32>(&batch, "boxes"), [4.0, 6.0, 8.0, 8.0, 0.0, 0.0, 0.0, 0.0]);
    assert_eq!(values::<i64>(&batch, "class"), [2, -1]);
    assert_eq!(batch.bytes("name").unwrap(), [&b"far"[..], b""]);
    let strict = first(detection(&shards, crop(), boxes(2).min_visible(0.5))).unwrap();
    assert_eq!(values::<i64>(&strict, "class"), [-1, -1]);
}

#[test]
fn more_boxes_than_the_count_are_an_error_unless_truncated() {
    let shards = Shards::of(&[scene()]);
    assert_refused(
        first(detection(&shards, vec![], boxes(1))),
        ErrorKind::Data,
        &["record 0", "count=1", "truncate"],
    );
    let batch = first(detection(&shards, vec![], boxes(1).truncate(true))).unwrap();
    assert_eq!(
        (values::<f32>(&batch, "boxes"), values::<i64>(&batch, "class")),
        (vec![6.0, 4.0, 20.0, 14.0], vec![1])
    );
}

#[test]
fn four_normalised_lists_give_the_same_boxes() {
    let edge = |i: usize, side: f32| OBJECTS.map(|object| object[i] as f32 / side);
    let record = scene()
        .floats("t", edge(0, 40.0))
        .floats("l", edge(1, 60.0))
        .floats("b", edge(2, 40.0))
        .floats("r", edge(3, 60.0));
    let shards = Shards::of(&[record]);
    let read = |boxes| values::<f32>(&first(detection(&shards, vec![], boxes)).unwrap(), "boxes");
    let (lists, flat) = (read(Boxes::new(["l", "t", "r", "b"], "image", 2)), read(boxes(2)));
    assert!(lists.iter().zip(flat).all(|(a, b)| (a - b).abs() < 1e-4));
    let pixels = boxes(2).normalized(true);
    assert_refused(
        first(detection(&shards, vec![], pixels)),
        ErrorKind::Data,
        &["box 0", "normalized=false"],
    );
}

#[test]
fn image_masks_and_boxes_agree_after_random_geometry() {
    let shards = Shards::of(&[scene()]);
    let ops = vec![
        ops::Pad::new(5).into(),
        ops::RandomCrop::new(36).into(),
        ops::RandomDihedral::new().into(),
    ];
    for batch in run(detection(&shards, ops, boxes(2)).epochs(40)).unwrap() {
        let (image, mask, raw) = (
            values::<u8>(&batch, "image"),
            values::<u8>(&batch, "mask"),
            values::<i32>(&batch, "raw"),
        );
        let (boxes, classes) = (values::<f32>(&batch, "boxes"), values::<i64>(&batch, "class"));
        for (pixel, &label) in mask.iter().enumerate() {
            let (x, y) = ((pixel % 36) as f32 + 0.5, (pixel / 36) as f32 + 0.5);
            let around = boxes.chunks(4).position(|b| b[0] < x && x < b[2] && b[1] < y && y < b[3]);
            let object = if label == 255 { 0 } else { label };
            assert_eq!(around.map_or(0, |row| classes[row]), i64::from(object));
            assert_eq!((image[3 * pixel], raw[pixel]), (100 * object, i32::from(label as i8)));
        }
    }
}

#[test]
fn followers_need_the_right_kind_of_leader() {
    let shards = Shards::of(&[scene()]);
    let with =
        |field: infeed::Field| detection(&shards, vec![], boxes(2)).field("extra", field).build();
    assert_refused(
        with(Mask::new("mask", "picture").into()),
        ErrorKind::Spec,
        &["field \"extra\"", "\"picture\""],
    );
    assert_refused(
        with(Mask::new("mask", "extra").into()),
        ErrorKind::Spec,
        &["field \"extra\"", "follows"],
    );
    assert_refused(
        with(Boxes::new(["box"], "boxes", 1).into()),
        ErrorKind::Spec,
        &["must follow an Image"],
    );
    assert_refused(
        with(Int::new("class").follows("image").into()),
        ErrorKind::Spec,
        &["only Boxes"],
    );
    let colour = with(Mask::new("image", "image").into()).unwrap().batch_at(0);
    assert_refused(colour, ErrorKind::Data, &["channels=3"]);
}

/// The pieces are black or white on a chequered board, so a box that slips changes its brightness.
#[test]
#[ignore = "needs ../shared/data"]
fn boxes_stay_on_real_chess_pieces() {
    let edges = ["xmin", "ymin", "xmax", "ymax"].map(|edge| format!("image/object/bbox/{edge}"));
    let batch = |ops: Vec<Op>| {
        let builder =
            Pipeline::builder(infeed::tfrecord(["../shared/data/tfrecords/roboflow-chess"]))
                .field("image", Image::new("image/encoded").channels(1).ops(ops))
                .field("boxes", Boxes::new(edges.clone(), "image", 40).min_visible(0.999))
                .field("left", Float::new(&edges[0]).follows("boxes"))
                .field("top", Float::new(&edges[1]).follows("boxes"));
        first(builder.batch_size(16)).unwrap()
    };
    let plain = batch(vec![ops::Resize::new((400, 400)).into()]);
    let moved = batch(vec![
        ops::RandomResizedCrop::new(400).scale(0.4, 1.0).into(),
        ops::RandomDihedral::new().into(),
    ]);
    let pieces = |batch: &Batch| {
        let (pixels, boxes) = (values::<u8>(batch, "image"), values::<f32>(batch, "boxes"));
        let (lefts, tops) = (values::<f32>(batch, "left"), values::<f32>(batch, "top"));
        let rows = boxes.chunks(4).enumerate().filter(|(_, corners)| corners[2] > corners[0]);
        let brightness = rows.map(|(row, corners)| {
            let [x0, y0, x1, y1] = [0, 1, 2, 3].map(|i| corners[i].round() as usize);
            let inside = (y0..y1).flat_map(|y| &pixels[(row / 40 * 400 + y) * 400..][x0..x1]);
            let mean =
                inside.map(|&level| f32::from(level)).sum::<f32>() / ((y1 - y0) * (x1 - x0)) as f32;
            ((row / 40, lefts[row].to_bits(), tops[row].to_bits()), mean)
        });
        brightness.collect::<std::collections::HashMap<_, _>>()
    };
    let (before, after) = (pieces(&plain), pieces(&moved));
    assert!(after.len() > 50, "{}", after.len());
    for (piece, brightness) in after {
        assert!((before[&piece] - brightness).abs() < 6.0, "{piece:?}");
    }
}

#[test]
fn a_default_label_goes_only_to_the_boxes_that_exist() {
    let shards = Shards::of(&[scene()]);
    let labels = Int::new("absent").follows("boxes").default(7);
    let batch = first(detection(&shards, vec![], boxes(3)).field("labels", labels)).unwrap();
    assert_eq!(values::<i64>(&batch, "labels"), [7, 7, -1]);
}
