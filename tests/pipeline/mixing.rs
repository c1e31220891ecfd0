//! MixUp and CutMix.

use image::{GrayImage, ImageFormat};
use infeed::{
    DType, ErrorKind, Float, Image, Int, Layout, Mask, Mix, MixPartner, MixWeight, Pipeline,
    PipelineBuilder, RecordIndex,
};

use crate::support::*;

/// Record n is white if n is odd and black otherwise, and that is its class and its mask.
fn black_and_white(records: usize) -> Shards {
    Shards::new(&[records], |n| {
        let flat = |level: u8| GrayImage::from_pixel(16, 12, [level * (n % 2) as u8].into());
        png_record(flat(255))
            .ints("label", [n as i64 % 2])
            .bytes("mask", [encode(flat(1), ImageFormat::Png)])
    })
}

fn images(shards: &Shards, mix: Mix) -> PipelineBuilder {
    let image =
        Image::new("image").shape([12, 16, 3]).dtype(DType::Float32).layout(Layout::ChannelsFirst);
    Pipeline::builder(shards.dataset()).field("image", image).mix(mix).batch_size(8)
}

fn means(values: Vec<f32>) -> Vec<f32> {
    values
        .chunks(values.len() / 8)
        .map(|slot| slot.iter().sum::<f32>() / slot.len() as f32)
        .collect()
}

#[test]
fn soft_labels_equal_the_share_of_each_image() {
    let shards = black_and_white(64);
    let builder = images(&shards, Mix::new().mixup_alpha(1.0).cutmix_alpha(1.0))
        .field("soft", Int::new("label").one_hot(2).smoothing(0.2))
        .field("target", Float::new("label").mixed(true))
        .field("hard", Int::new("label"));
    let mut mixed = 0;
    for batch in run(builder).unwrap() {
        assert_eq!(values::<i64>(&batch, "hard"), [0, 1, 0, 1, 0, 1, 0, 1]);
        for (slot, white) in means(values(&batch, "image")).into_iter().enumerate() {
            assert!((values::<f32>(&batch, "target")[slot] - white).abs() < 1e-4);
            assert!(
                (values::<f32>(&batch, "soft")[2 * slot + 1] - (0.1 + 0.8 * white)).abs() < 1e-4
            );
            mixed += usize::from(0.01 < white && white < 0.99);
        }
    }
    assert!(mixed > 48, "{mixed}");
}

#[test]
fn a_mask_is_cut_with_its_image() {
    let shards = black_and_white(8);
    let with_mask =
        |mix| images(&shards, mix).field("mask", Mask::new("mask", "image").dtype(DType::Float32));
    let batch = &run(with_mask(Mix::new().cutmix_alpha(1.0))).unwrap()[0];
    let (image, mask) = (values::<f32>(batch, "image"), values::<f32>(batch, "mask"));
    assert!(image.chunks(192).step_by(3).eq(mask.chunks(192)));
    assert!(means(mask).iter().any(|&share| 0.0 < share && share < 1.0));
    assert_refused(
        with_mask(Mix::new().mixup_alpha(1.0)).build(),
        ErrorKind::Spec,
        &["field \"mask\"", "CutMix"],
    );
}

#[test]
fn the_result_is_the_same_on_any_number_of_hosts_and_padding_stays_out() {
    let shards = black_and_white(21);
    let builder = images(&shards, Mix::new().mixup_alpha(0.8).group_size(4))
        .field("label", Int::new("label").one_hot(2));
    let pipeline = builder.epochs(2).build().unwrap();
    assert_eq!(
        load_on_hosts(&pipeline, 2, &quietly().threads(7)),
        load_on_hosts(&pipeline, 1, &quietly().threads(1))
    );
    assert_eq!(
        values::<f32>(&pipeline.batch_at(2).unwrap(), "label")[8..],
        [1.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0]
    );
    assert_refused(
        pipeline.load_with(quietly().host(0, 4)),
        ErrorKind::Spec,
        &["mixing group of 4"],
    );
}

#[test]
fn mixing_without_a_label_to_follow_is_refused() {
    let shards = black_and_white(8);
    let builder = images(&shards, Mix::new().mixup_alpha(1.0)).field("label", Int::new("label"));
    assert_refused(builder.build(), ErrorKind::Spec, &["mix", "one_hot"]);
}

#[test]
fn each_sample_says_with_which_other_it_was_mixed() {
    let shards = black_and_white(8);
    let builder =
        images(&shards, Mix::new().mixup_alpha(1.0)).field("label", Int::new("label").one_hot(2));
    let pipeline = builder.build().unwrap();
    let labels = values::<f32>(&pipeline.batch_at(0).unwrap(), "label");
    for sample in pipeline.samples_at(0).unwrap() {
        let drawn = |name| sample.parameters.iter().find(|p| p.name == name).unwrap().value;
        assert_eq!(drawn("partner") as usize, sample.slot ^ 1);
        assert!(
            (drawn("weight") - f64::from(labels[2 * sample.slot + sample.slot % 2])).abs() < 1e-6
        );
    }
}

#[test]
fn partners_and_weights_explain_the_pixels_on_any_number_of_hosts() {
    let shards = black_and_white(30);
    let pipeline = images(&shards, Mix::new().mixup_alpha(1.0).cutmix_alpha(1.0).group_size(4))
        .field("index", RecordIndex::new().of(shards.dataset().samples_per_epoch(9)))
        .field("partner", MixPartner::new("index"))
        .field("weight", MixWeight::new())
        .build()
        .unwrap();
    assert_eq!(Pipeline::from_toml(&pipeline.to_toml().unwrap()).unwrap(), pipeline);
    for batch in load(&pipeline, quietly()) {
        let (own, partners) = (values::<i64>(&batch, "index"), values::<i64>(&batch, "partner"));
        assert_eq!(own, batch.ids());
        let weights = values::<f32>(&batch, "weight");
        for (slot, white) in means(values(&batch, "image")).into_iter().enumerate() {
            let share = |index: i64, weight: f32| f32::from(index % 2 == 1) * weight;
            let weight = weights[slot];
            let expected = share(own[slot], weight) + share(partners[slot], 1.0 - weight);
            assert!((white - expected).abs() < 1e-4, "{white} in slot {slot}, not {expected}");
        }
    }
    assert!(load_on_hosts(&pipeline, 2, &quietly()) == load_on_hosts(&pipeline, 1, &quietly()));
}
