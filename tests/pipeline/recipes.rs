//! The specs in `examples/specs`, on generated data of the form that each describes.

use std::io::Write;

use image::{GrayImage, ImageFormat};
use infeed::{Batch, DType, ExampleBuilder, Pipeline, RecordWriter};

use crate::support::*;

/// Writes each file's records, and loads the first batch of 4 from the spec.
fn first_batch(spec: &str, files: &[(&str, Vec<ExampleBuilder>)]) -> Batch {
    let folder = tempfile::tempdir().unwrap();
    let mut text = std::fs::read_to_string(format!("examples/specs/{spec}.toml")).unwrap();
    for (file, records) in files {
        let mut writer = RecordWriter::new(Vec::new());
        records.iter().for_each(|record| writer.write(&record.encode()).unwrap());
        let mut bytes = writer.finish().unwrap();
        if spec == "cells" {
            let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
            gzip.write_all(&bytes).unwrap();
            bytes = gzip.finish().unwrap();
        }
        let path = folder.path().join(file);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, bytes).unwrap();
        let top = file.split('/').next().unwrap();
        text = text.replace(&format!("\"{top}/"), &format!("\"{}/{top}/", folder.path().display()));
    }
    let pipeline = Pipeline::from_toml(&text).unwrap().to_builder().batch_size(4).build().unwrap();
    let batch = pipeline.batch_at(0).unwrap();
    assert_eq!(batch.valid(), [true; 4]);
    assert!(infeed::preview(&pipeline, &batch, 2).unwrap().starts_with(b"\x89PNG"));
    batch
}

fn jpeg(height: usize, width: usize) -> Vec<u8> {
    encode(textured(height, width, 0), ImageFormat::Jpeg)
}

fn records(count: i64, record: impl Fn(i64) -> ExampleBuilder) -> Vec<ExampleBuilder> {
    (0..count).map(record).collect()
}

fn form<'a>(batch: &'a Batch, field: &str) -> (DType, &'a [usize]) {
    batch.array(field).map(|tensor| (tensor.dtype(), &tensor.shape()[1..])).unwrap()
}

fn assert_labels_sum_to_one(batch: &Batch, classes: usize) {
    for row in values::<f32>(batch, "label").chunks(classes) {
        assert!((row.iter().sum::<f32>() - 1.0).abs() < 1e-4);
    }
}

#[test]
fn imagenet() {
    let photo = jpeg(150, 200);
    let record = |n| {
        ExampleBuilder::new().bytes("image/encoded", [&photo]).ints("image/class/label", [1000 - n])
    };
    let batch = first_batch("imagenet", &[("imagenet/train-00000-of-00001", records(4, record))]);
    assert_eq!(form(&batch, "image"), (DType::UInt8, &[224, 224, 3][..]));
    assert_labels_sum_to_one(&batch, 1000);
}

#[test]
fn cells() {
    let pixels = textured(512, 1024, 0).into_raw();
    let record = |n| ExampleBuilder::new().bytes("image", [&pixels]).ints("sirna", [n]);
    let batch = first_batch("cells", &[("cells/train/001.tfrecord", records(4, record))]);
    assert_eq!(form(&batch, "image"), (DType::BFloat16, &[384, 384, 6][..]));
    assert_labels_sum_to_one(&batch, 1139);
}

#[test]
fn melanoma() {
    let photo = jpeg(384, 384);
    let record = |n: i64, target| {
        let record = ExampleBuilder::new()
            .bytes("image", [&photo])
            .bytes("image_name", [format!("ISIC_{n}")]);
        record.ints("target", [target]).ints("patient_id", [n / 2])
    };
    let batch = first_batch(
        "melanoma",
        &[
            ("melanoma/train00-20.tfrec", records(20, |n| record(n, 0).ints("age_approx", [45]))),
            (
                "melanoma/malignant00-10.tfrec",
                records(10, |n| record(n, 1).floats("age_approx", [60.0])),
            ),
        ],
    );
    assert_eq!(form(&batch, "image"), (DType::UInt8, &[384, 384, 3][..]));
    let ages = values::<f32>(&batch, "target").into_iter().map(|target| 45.0 + 15.0 * target);
    assert!(ages.eq(values::<f32>(&batch, "age")));
}

#[test]
fn flowers() {
    let photo = jpeg(192, 192);
    let record = |n: i64| ExampleBuilder::new().bytes("image", [&photo]).ints("id", [n]);
    let files = [
        ("flowers/train/00.tfrec", records(10, |n| record(n).ints("class", [n % 2]))),
        ("flowers/extra/00.tfrec", records(3, |n| record(n).ints("label", [n]))),
    ];
    assert_labels_sum_to_one(&first_batch("flowers", &files), 104);
}

#[test]
fn molecules() {
    // The uint8 tensor [1, 7, 2], serialised.
    let tokens = b"\x08\x04\x12\x04\x12\x02\x08\x03\x22\x03\x01\x07\x02";
    let tall = GrayImage::from_pixel(50, 200, [55].into());
    let drawing = encode(tall, ImageFormat::Png);
    let record = |_| ExampleBuilder::new().bytes("image", [&drawing]).bytes("InChI", [tokens]);
    let batch = first_batch("molecules", &[("molecules/00.tfrec", records(4, record))]);
    assert_eq!(values::<i32>(&batch, "tokens")[..4], [1, 7, 2, 0]);
    // Turned, it spans the width and leaves bars above and below.
    let image = values::<u8>(&batch, "image");
    assert_eq!((image[0], image[128 * 448], image[129 * 448 - 1]), (0, 200, 200));
}

#[test]
fn steganalysis() {
    let photo = jpeg(512, 512);
    let record = |n| {
        ExampleBuilder::new()
            .bytes("image", [&photo])
            .bytes("name", [format!("{}.jpg", n / 4)])
            .ints("label", [n % 4])
    };
    let batch = first_batch("steganalysis", &[("alaska/00.tfrec", records(20, record))]);
    assert_eq!(form(&batch, "image"), (DType::Float32, &[512, 512, 3][..]));
    assert!(values::<f32>(&batch, "image").iter().any(|value| (value * 255.0).fract().abs() > 0.1));
}
